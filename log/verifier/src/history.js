// Reads a history of policies (11.1). What it counts for is in pins.js.

/** @import { Bytes } from './bytes.js' */
/** @import { Checkpoint, Opened } from './checkpoint.js' */
/** @import { Policy } from './policy.js' */
import { MiB, equal, ordinaryText, rawToText, toRaw } from './bytes.js';
import { openCheckpoint, parseCheckpoint, requireQuorum } from './checkpoint.js';
import { Failure, Refusal, attempt, refuseUnless } from './errors.js';
import { exactBase64, exactHash, exactHex, exactNumber } from './exact.js';
import { PolicyBuilder, fieldsOf, forEachLine, policyLimit } from './policy.js';
import { formatTime } from './time.js';

/**
 * A policy that has been replaced.
 * @typedef {object} Earlier
 * @property {number} number from 1 for the oldest
 * @property {Policy} policy
 * @property {number} replaced in seconds
 * @property {Map<string, Pin>} pins by origin
 */

/** @typedef {{size: bigint, root: Bytes}} Pin a log's tree when a policy was replaced */

/**
 * The last word of a log that has ended.
 * @typedef {object} End
 * @property {bigint} index of the last epoch
 * @property {Bytes} hash that epoch's leaf hash
 * @property {Opened} last the last checkpoint, under the policy in which the log ends
 * @property {Map<string, {index: bigint, leaf: Bytes}>} late the late statements, by id
 * @property {boolean} unconfirmed
 */

/** @typedef {Omit<End, 'last'> & {checkpoint: Checkpoint}} EndLine an end whose checkpoint is not yet verified */

export const historyLimit = 16 * MiB;
const header = 'anchorlog/history/v1';
const mostEarlier = 64;

/** @param {string[]} fields those after the word "earlier" */
function parseReplaced(fields) {
  const seconds = Date.parse(fields[0]) / 1000;
  // A Date turns a day that does not exist into another, which is then spelled differently.
  const isTime = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/.test(fields[0]) && !Number.isNaN(seconds) && formatTime(seconds) === fields[0];
  refuseUnless(isTime && fields.length === 1, 'it is not "earlier TIME", with a time such as 2026-03-02T14:05:00Z');
  return seconds;
}

/** Builds one part of a history from its lines: a policy, with its pins and ends. */
class Part {
  builder = new PolicyBuilder();
  /** @type {Map<string, Pin>} */
  pins = new Map();
  /** @type {Map<string, EndLine>} */
  ends = new Map();

  /** @param {number | null} replaced null for today's policy */
  constructor(replaced) {
    this.replaced = replaced;
  }

  /** @param {string} origin */
  hasLog(origin) {
    return this.builder.policy.logs.has(origin);
  }

  /** @param {string[]} line its fields */
  addLine(line) {
    const [word, ...fields] = line;
    if (word === 'pin') this.#addPin(fields);
    else if (word === 'end') this.#addEnd(fields);
    else if (word === 'late') this.#addLate(fields);
    else this.builder.addLine(line);
  }

  /** @param {string[]} fields */
  #addPin(fields) {
    const [origin, size, root] = fields;
    refuseUnless(fields.length === 3, 'it is not "pin ORIGIN SIZE ROOT"');
    refuseUnless(this.replaced !== null, 'only an earlier policy has pins');
    refuseUnless(this.hasLog(origin), 'no log line of its policy, before this line, has that origin');
    refuseUnless(!this.pins.has(origin), 'that log has a pin already');
    this.pins.set(origin, { size: exactNumber(size), root: exactHash(root) });
  }

  /** @param {string[]} fields */
  #addEnd(fields) {
    const [origin, index, hash, checkpoint, remark] = fields;
    const unconfirmed = remark === 'unconfirmed';
    refuseUnless(fields.length === (unconfirmed ? 5 : 4), 'it is not "end ORIGIN INDEX HASH CHECKPOINT [unconfirmed]"');
    refuseUnless(!this.ends.has(origin), 'that log has an end already');
    this.ends.set(origin, {
      index: this.#indexWithinPin(origin, index),
      hash: exactHash(hash),
      checkpoint: parseCheckpoint(toRaw(exactBase64(checkpoint))),
      late: new Map(),
      unconfirmed,
    });
  }

  /** @param {string[]} fields */
  #addLate(fields) {
    const [origin, id, index, statement] = fields;
    refuseUnless(fields.length === 4, 'it is not "late ORIGIN ID INDEX STATEMENT"');
    const late = this.ends.get(origin)?.late;
    refuseUnless(late, 'no end line of its policy, before this line, has that origin');
    refuseUnless(!late.has(id), 'that install has a late statement already');
    late.set(exactHex(id), { index: this.#indexWithinPin(origin, index), leaf: exactBase64(statement) });
  }

  /**
   * @param {string} origin
   * @param {string} text
   */
  #indexWithinPin(origin, text) {
    const pin = this.pins.get(origin);
    refuseUnless(pin, 'no pin line of its policy, before this line, has that origin');
    const index = exactNumber(text);
    refuseUnless(index < pin.size, "its index is not below the pin's size");
    return index;
  }
}

/**
 * Requires of an earlier policy that each log is pinned, and that none is dropped unseen or comes back.
 * @param {Part} part
 * @param {Part[]} newer those before it in the file
 * @param {number} number
 */
function checkLogs(part, newer, number) {
  for (const origin of part.builder.policy.logs.keys()) {
    const log = `The log "${rawToText(origin)}" of earlier policy ${number}`;
    refuseUnless(part.pins.has(origin), `${log} has no pin line.`);
    if (part.ends.has(origin)) {
      refuseUnless(!newer.some((other) => other.hasLog(origin)), `${log} has ended, and a newer policy has it again.`);
    } else {
      refuseUnless(
        newer[newer.length - 1].hasLog(origin),
        `${log} is not in the next newer policy and has no end line, so what was anchored there would go unchecked. ` +
          'Get the whole file again.',
      );
    }
  }
}

/**
 * Verifies an ended log's last checkpoint, or throws a Refusal.
 * @param {string} origin
 * @param {EndLine} line
 * @param {Earlier} earlier the policy in which the log ends
 * @returns {Promise<End>}
 */
async function openEnd(origin, { checkpoint, ...end }, earlier) {
  const subject = `In the policy, the last checkpoint of "${rawToText(origin)}"`;
  const last = await attempt(async () => requireQuorum(await openCheckpoint(checkpoint, earlier.policy)));
  if (last instanceof Failure) throw new Refusal(`${subject} does not hold: ${last.message}.`);
  const pin = earlier.pins.get(origin);
  const isPin = checkpoint.origin === origin && checkpoint.size === pin?.size && equal(checkpoint.root, pin.root);
  refuseUnless(isPin, `${subject} is not its pin.`);
  return { ...end, last: { ...last, under: earlier } };
}

/**
 * Cuts a file into its parts. A policy that is no history has one.
 * @param {string[]} lines
 * @param {boolean} isHistory
 */
function readParts(lines, isHistory) {
  const parts = isHistory ? [] : [new Part(null)];
  forEachLine(lines, (fields) => {
    const part = parts.at(-1);
    if (!part) {
      parts.push(new Part(null));
    } else if (!isHistory) {
      part.builder.addLine(fields);
    } else if (fields[0] === 'earlier') {
      refuseUnless(parts.length <= mostEarlier, `the limit is ${mostEarlier} earlier policies`);
      parts.push(new Part(parseReplaced(fields.slice(1))));
    } else {
      part.addLine(fields);
    }
  });
  return parts;
}

/**
 * Reads a policy or a history, or throws a Refusal.
 * @param {Bytes} bytes
 * @returns {Promise<Policy>}
 */
export async function readPolicy(bytes) {
  refuseUnless(bytes.length <= historyLimit, 'The policy is over the limit of 16 MiB that even a history has. Is it the right file?');
  const lines = toRaw(ordinaryText(bytes)).split('\n');
  const firstLine = lines.find((line) => fieldsOf(line).length > 0) ?? '';
  const isHistory = fieldsOf(firstLine).join(' ') === header;
  refuseUnless(isHistory || bytes.length <= policyLimit, 'The policy is over the limit of 1 MiB. Is it the right file?');

  const parts = readParts(lines, isHistory);
  refuseUnless(parts[0].builder.hasQuorumLine, 'The policy has no quorum line.');
  const history = parts[0].builder.policy;
  for (const [i, part] of parts.entries()) {
    if (part.replaced === null) continue;
    const number = parts.length - i;
    refuseUnless(part.builder.hasQuorumLine, `Earlier policy ${number} has no quorum line.`);
    checkLogs(part, parts.slice(0, i), number);
    const earlier = { number, policy: part.builder.policy, replaced: part.replaced, pins: part.pins };
    history.earlier.push(earlier);
    for (const [origin, line] of part.ends) history.ends.set(origin, await openEnd(origin, line, earlier));
  }
  return history;
}
