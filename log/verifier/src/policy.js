// Keys and the policy (3.1, 3.2), and the quorum (3.5).

/** @import { Bytes } from './bytes.js' */
/** @import { Earlier, End } from './history.js' */
import { MiB, fromBase64, fromRaw, isUTF8, rawToText, toHex, toRaw } from './bytes.js';
import { Failure, Refusal, refuseUnless } from './errors.js';
import { sha256 } from './sha256.js';

/**
 * Names and origins are raw strings.
 * @typedef {{name: string, id: string, type: number, key: Bytes}} Key
 * @typedef {{name: string, key: Key}} Witness
 * @typedef {{name: string, threshold: number, members: (Witness | Group)[]}} Group
 */

/**
 * A policy, or today's policy with what a history adds to it (11.1).
 * @typedef {object} Policy
 * @property {Map<string, Key[]>} logs the live ones, by origin
 * @property {Witness[]} witnesses
 * @property {Witness | Group | null} quorum
 * @property {Earlier[]} earlier from the newest to the oldest
 * @property {Map<string, End>} ends the logs that have ended, by origin
 */

export const policyLimit = MiB;
/** The first byte of a key: Ed25519 for a log, Ed25519 for a witness, and ML-DSA-44 for a witness. */
export const keyTypes = { log: 1, witness: 4, mldsa: 6 };

/** @param {string} raw */
export const isKeyName = (raw) => isUTF8(fromRaw(raw)) && /^[^+\p{White_Space}]+$/u.test(rawToText(raw));

/**
 * @param {string} name
 * @param {number} type
 * @param {Bytes} key
 */
export const keyID = (name, type, key) => toHex(sha256(fromRaw(name + '\n'), Uint8Array.of(type), key).subarray(0, 4));

/**
 * Reads a verifier key, which has to be of one of these types.
 * @param {string} vkey
 * @param {number[]} types
 * @returns {Key}
 */
function parseKey(vkey, types) {
  const [, name, id, encoded] = /^([^+]*)\+([0-9a-fA-F]{8})\+(.*)$/s.exec(vkey) ?? [];
  const bytes = name && isKeyName(name) && fromBase64(encoded);
  refuseUnless(bytes, 'the key is not of the form NAME+ID+KEY');
  const type = bytes[0];
  const key = bytes.slice(1);
  refuseUnless(types.includes(type), 'the key is not of a type that this kind of line takes');
  refuseUnless(key.length === (type === keyTypes.mldsa ? 1312 : 32), 'the key has the wrong length');
  refuseUnless(id.toLowerCase() === keyID(name, type, key), 'the key does not match its id; copy it again');
  return { name, id: id.toLowerCase(), type, key };
}

/**
 * Reads a group's threshold.
 * @param {string} text
 * @param {number} members how many the group has
 * @returns {number} 0 if the text is no threshold
 */
function parseThreshold(text, members) {
  if (text === 'any') return 1;
  if (text === 'all') return members;
  return /^[0-9]+$/.test(text) ? Number(text) : 0;
}

/**
 * Whether there are so many fields, and perhaps a URL after them. A comment cannot stand in for the URL.
 * @param {string[]} fields
 * @param {number} wanted
 */
function hasFieldsThenURL(fields, wanted) {
  return fields.length === wanted || (fields.length === wanted + 1 && !fields[wanted].startsWith('#'));
}

/**
 * Builds a policy from its lines. A line that is wrong throws a Refusal, to which the caller adds the line's number.
 */
export class PolicyBuilder {
  /** @type {Policy} */
  policy = { logs: new Map(), witnesses: [], quorum: null, earlier: [], ends: new Map() };
  hasQuorumLine = false;
  /** @type {Map<string, Witness | Group>} */
  #byName = new Map();
  /** @type {Set<string>} the keys and members so far, none of which may come twice */
  #seen = new Set();
  #groups = 0;

  /** @param {string[]} line its fields */
  addLine([word, ...fields]) {
    if (word === 'log' && hasFieldsThenURL(fields, 1)) {
      this.#addLog(fields[0]);
    } else if (word === 'witness' && hasFieldsThenURL(fields, 2)) {
      this.#addWitness(fields[0], fields[1]);
    } else if (word === 'group' && fields.length >= 3) {
      this.#addGroup(fields[0], fields[1], fields.slice(2));
    } else if (word === 'quorum' && fields.length === 1) {
      this.#setQuorum(fields[0]);
    } else {
      throw new Refusal(
        'it is not "log VKEY [URL]", "witness NAME VKEY [URL]", "group NAME K MEMBER…" or "quorum NAME"',
      );
    }

    const withinLimits = this.policy.logs.size <= 256 && this.policy.witnesses.length <= 64 && this.#groups <= 256;
    refuseUnless(withinLimits, 'the limits are 256 logs, 64 witnesses and 256 groups');
  }

  /** @param {string} vkey */
  #addLog(vkey) {
    const key = parseKey(vkey, [keyTypes.log]);
    this.#requireNew('log ' + toRaw(key.key), 'another log line has this key');
    const keys = this.policy.logs.get(key.name) ?? [];
    keys.push(key);
    this.policy.logs.set(key.name, keys);
  }

  /**
   * @param {string} name
   * @param {string} vkey
   */
  #addWitness(name, vkey) {
    const witness = { name, key: parseKey(vkey, [keyTypes.witness, keyTypes.mldsa]) };
    this.#requireNew('witness ' + toRaw(witness.key.key), 'another witness has this key');
    this.#define(witness);
    this.policy.witnesses.push(witness);
  }

  /**
   * @param {string} name
   * @param {string} thresholdText
   * @param {string[]} members
   */
  #addGroup(name, thresholdText, members) {
    const threshold = parseThreshold(thresholdText, members.length);
    refuseUnless(
      threshold >= 1 && threshold <= members.length,
      `the threshold is not "any", "all" or from 1 to ${members.length}`,
    );
    for (const member of members) this.#requireNew('member ' + member, `"${rawToText(member)}" is a member twice`);
    this.#define({ name, threshold, members: members.map((member) => this.#find(member)) });
    this.#groups++;
  }

  /** @param {string} name */
  #setQuorum(name) {
    refuseUnless(!this.hasQuorumLine, 'there is a quorum line already');
    this.hasQuorumLine = true;
    this.policy.quorum = name === 'none' ? null : this.#find(name);
  }

  /**
   * @param {string} what
   * @param {string} message
   */
  #requireNew(what, message) {
    refuseUnless(!this.#seen.has(what), message);
    this.#seen.add(what);
  }

  /** @param {Witness | Group} entry */
  #define(entry) {
    refuseUnless(
      entry.name !== 'none' && !this.#byName.has(entry.name),
      `the name "${rawToText(entry.name)}" is taken`,
    );
    this.#byName.set(entry.name, entry);
  }

  /** @param {string} name */
  #find(name) {
    const entry = this.#byName.get(name);
    refuseUnless(entry, `"${rawToText(name)}" is not defined on an earlier line`);
    return entry;
  }
}

/** @param {string} line */
function withoutLineEnd(line) {
  let end = line.length;
  while (line[end - 1] === '\r') end--;
  return line.slice(0, end);
}

/**
 * Returns a line's fields, or none if the line is ignored.
 * @param {string} line
 */
export function fieldsOf(line) {
  const fields = withoutLineEnd(line).split(/[ \t]/).filter(Boolean);
  return fields[0]?.startsWith('#') ? [] : fields;
}

/**
 * Gives a function the fields of each line that is not ignored. Whatever is wrong becomes a Refusal with the line's number.
 * @param {string[]} lines
 * @param {(fields: string[]) => void} take
 */
export function forEachLine(lines, take) {
  for (const [i, line] of lines.entries()) {
    try {
      refuseUnless(!/[^\t -~\x80-\xff]/.test(withoutLineEnd(line)), 'it has a control character');
      const fields = fieldsOf(line);
      if (fields.length > 0) take(fields);
    } catch (error) {
      const isFaultOfLine = error instanceof Refusal || error instanceof Failure;
      throw isFaultOfLine ? new Refusal(`Line ${i + 1} of the policy: ${error.message}.`) : error;
    }
  }
}

/**
 * Returns the origins of the live logs, and then of those that have ended.
 * @param {Policy} policy
 */
export const originsOf = ({ logs, ends }) => [...logs.keys(), ...ends.keys()];

export const earliestFirst = 1;
export const latestFirst = -1;

/**
 * Returns the time of a witness or a group, or null if it is not satisfied. A group that needs k members has
 * the kth of their times. For example, "any" of the times 10, 20 and 40 is 10 with the earliest first, and 40
 * with the latest first.
 * @param {Witness | Group} entry
 * @param {Map<Witness, number>} times of the witnesses that cosigned
 * @param {1 | -1} order earliestFirst or latestFirst
 * @returns {number | null}
 */
export function quorumTime(entry, times, order) {
  if ('key' in entry) return times.get(entry) ?? null;
  const memberTimes = entry.members.flatMap((member) => quorumTime(member, times, order) ?? []);
  memberTimes.sort((a, b) => order * (a - b));
  return memberTimes[entry.threshold - 1] ?? null;
}

/**
 * Whether two sets of witnesses with no member in common can each satisfy an entry.
 * @param {Witness | Group} entry
 * @returns {boolean}
 */
function canSplit(entry) {
  if ('key' in entry) return false;
  // Each member can count for one of the two sets, and a member that can itself split for both.
  const votes = entry.members.length + entry.members.filter(canSplit).length;
  return votes >= 2 * entry.threshold;
}

/** @param {Policy} policy */
function quorumWarnings({ quorum }) {
  if (!quorum) return ['The policy says "quorum none", so it takes the log at its word and no time is witnessed.'];
  const warning =
    "Two separate sets of the policy's witnesses can each make its quorum, " +
    'so a log could show two histories though no witness lies.';
  return canSplit(quorum) ? [warning] : [];
}

/** @param {Policy} policy */
export function policyWarnings(policy) {
  const warnings = quorumWarnings(policy);
  for (const earlier of policy.earlier) {
    warnings.push(...quorumWarnings(earlier.policy).map((warning) => `Earlier policy ${earlier.number} is weak. ${warning}`));
  }
  for (const [origin, { unconfirmed }] of policy.ends) {
    if (!unconfirmed) continue;
    warnings.push(
      `No quorum of witnesses confirmed where the log ${rawToText(origin)} ended. ` +
        'If the history was made from a copy of the log that stopped early, whatever was anchored after that goes unchecked.',
    );
  }
  return warnings;
}
