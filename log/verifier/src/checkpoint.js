// Checkpoints, their signatures and their two times (3.3 to 3.5).

/** @import { Bytes } from './bytes.js' */
/** @import { Earlier } from './history.js' */
/** @import { Key, Policy, Witness } from './policy.js' */
import { KiB, fromBase64, fromRaw, isUTF8, join, rawToText, toHex, uint64, view } from './bytes.js';
import { falseUnless, malformedUnless, untrustedUnless } from './errors.js';
import { Cursor, exactHash, exactNumber } from './exact.js';
import { earliestFirst, isKeyName, keyTypes, latestFirst, quorumTime } from './policy.js';
import { verifyEd25519, verifyMLDSA } from './signatures.js';
import { formatTime } from './time.js';

/**
 * @typedef {{origin: string, size: bigint, root: Bytes, raw: string}} Checkpoint not yet authenticated
 * @typedef {{name: string, key: string, time: string}} Cosigner
 */

/**
 * What the signatures on a checkpoint show.
 * @typedef {object} Opened
 * @property {Map<Witness, number>} cosigned the time of each witness's cosignature
 * @property {boolean} hasQuorum
 * @property {number | null} time by which a quorum had cosigned; null without one, and under "quorum none"
 * @property {Earlier} [under] the earlier policy that all this is by, unless it is by today's (11.2)
 */

/** An em dash in UTF-8, and a space. */
export const signatureStart = '\xe2\x80\x94 ';
/** The last second of the year 9999. A cosignature with a later time does not count. */
const lastTime = 253402300799n;

/**
 * @param {string} raw
 * @returns {Checkpoint}
 */
export function parseCheckpoint(raw) {
  malformedUnless(raw.length <= 256 * KiB, 'its checkpoint is over the limit of 256 KiB');
  const cursor = new Cursor(raw);
  const origin = cursor.line();
  malformedUnless(origin, 'its checkpoint has no origin');
  return { origin, size: exactNumber(cursor.line()), root: exactHash(cursor.line()), raw };
}

/**
 * Splits a signed note into its text and its signatures, keeping the first signature of each name and key id.
 * @param {string} raw
 */
function parseNote(raw) {
  const notNote = 'the checkpoint is not a signed note';
  const split = raw.lastIndexOf('\n\n');
  const isText = isUTF8(fromRaw(raw)) && !/[^\n -\xff]/.test(raw) && raw.endsWith('\n');
  const hasOneEmptyLine = split >= 0 && split === raw.indexOf('\n\n');
  falseUnless(isText && hasOneEmptyLine, notNote);
  const lines = raw
    .slice(split + 2)
    .split('\n')
    .slice(0, -1);
  falseUnless(lines.length >= 1 && lines.length <= 100, notNote);

  /** @type {Map<string, Bytes>} by "NAME+ID" */
  const signatures = new Map();
  for (const line of lines) {
    const [name, encoded = '', ...more] = line.slice(signatureStart.length).split(' ');
    falseUnless(line.startsWith(signatureStart) && isKeyName(name) && more.length === 0, notNote);
    // The first four bytes are the key's id.
    const bytes = fromBase64(encoded);
    falseUnless(bytes && bytes.length >= 5, notNote);
    const owner = `${name}+${toHex(bytes.subarray(0, 4))}`;
    if (!signatures.has(owner)) signatures.set(owner, bytes.subarray(4));
  }
  return { text: raw.slice(0, split + 1), signatures };
}

/**
 * Returns the latest time in a checkpoint's cosignatures, if it has any (7.7). Nothing is verified, so it can date no record.
 * @param {Checkpoint} checkpoint
 */
export function statedTimeOf({ raw }) {
  // In base64, an Ed25519 cosignature and an ML-DSA one have these lengths.
  const lengths = [104, 3244];
  let latest = 0n;
  for (const line of raw.split('\n')) {
    const encoded = line.slice(line.lastIndexOf(' ') + 1);
    if (!line.startsWith(signatureStart) || !lengths.includes(encoded.length)) continue;
    const start = fromBase64(encoded.slice(0, 16));
    // A pin line has a key id of zero.
    if (start?.length !== 12 || view(start).getUint32(0) === 0) continue;
    const time = view(start).getBigUint64(4);
    if (time > latest && time <= lastTime) latest = time;
  }
  return latest > 0n ? Number(latest) : undefined;
}

/** @param {string} raw */
const withLength = (raw) => String.fromCharCode(raw.length) + raw;

/**
 * Whether a signature on a checkpoint is true. Each type of key signs a message of its own (3.4).
 * @param {Key} key
 * @param {Bytes} signature without the key's id
 * @param {string} text
 * @param {Checkpoint} checkpoint
 */
async function verifySignature({ name, type, key }, signature, text, { origin, size, root }) {
  if (type === keyTypes.log) return verifyEd25519(key, signature, fromRaw(text));

  // A cosignature starts with its time.
  if (signature.length < 8) return false;
  const time = view(signature).getBigUint64(0);
  const afterTime = signature.subarray(8);
  if (type === keyTypes.witness) return verifyEd25519(key, afterTime, fromRaw(`cosignature/v1\ntime ${time}\n${text}`));

  if (name.length > 255 || origin.length > 255) return false;
  const message = join([
    'subtree/v1\n\0',
    withLength(name),
    uint64(time),
    withLength(origin),
    uint64(0n),
    uint64(size),
    root,
  ]);
  return verifyMLDSA(key, afterTime, message);
}

/**
 * Verifies each signature by a key of the policy, and requires the log's. The caller decides whether it needs a quorum.
 * @param {Checkpoint} checkpoint
 * @param {Policy} policy of which only today's counts
 * @param {number} [until] in seconds. A later cosignature is left out.
 * @returns {Promise<Opened>}
 */
export async function openCheckpoint(checkpoint, policy, until = Infinity) {
  const logKeys = policy.logs.get(checkpoint.origin);
  untrustedUnless(logKeys, `the policy has no log "${rawToText(checkpoint.origin)}"`);
  const { text, signatures } = parseNote(checkpoint.raw);
  const signatureOf = (/** @type {Key} */ key) => signatures.get(`${key.name}+${key.id}`);
  const knownKeys = [...logKeys, ...policy.witnesses.map((witness) => witness.key)];
  // The browser checks the signatures side by side. They are judged in order, so that the same one is always named.
  const passed = await Promise.all(
    knownKeys.map((key) => {
      const signature = signatureOf(key);
      return !signature || verifySignature(key, signature, text, checkpoint);
    }),
  );
  for (const [i, key] of knownKeys.entries()) {
    falseUnless(passed[i], `the signature of ${rawToText(key.name)} on the checkpoint is false`);
  }
  untrustedUnless(logKeys.some(signatureOf), "the checkpoint is not signed by the policy's key for its log");

  /** @type {Map<Witness, number>} */
  const cosigned = new Map();
  for (const witness of policy.witnesses) {
    const signature = signatureOf(witness.key);
    const time = signature ? view(signature).getBigUint64(0) : 0n;
    if (time >= 1n && time <= lastTime && time <= until) cosigned.set(witness, Number(time));
  }
  const time = policy.quorum && quorumTime(policy.quorum, cosigned, earliestFirst);
  return { cosigned, time, hasQuorum: !policy.quorum || time !== null };
}

/**
 * Lists the cosignatures for a report.
 * @param {Opened} opened
 */
export function cosigners({ cosigned }) {
  return Array.from(cosigned, ([{ name, key }, time]) => ({
    name: rawToText(name),
    key: rawToText(key.name),
    time: formatTime(time),
  }));
}

/** @param {Opened} opened */
export function requireQuorum(opened) {
  const names = cosigners(opened)
    .map(({ name }) => name)
    .join(', ');
  untrustedUnless(
    opened.hasQuorum,
    `the checkpoint lacks the policy's quorum: it is cosigned by ${names || 'none of its witnesses'}`,
  );
  return opened;
}

/**
 * Returns the checkpoint's as-of time: the latest time such that a quorum cosigned it then or later.
 * A cosignature that is more than a minute ahead of our clock is left out.
 * @param {Opened} opened
 * @param {Policy} policy
 * @param {number} now in seconds
 */
export function asOfTime(opened, policy, now) {
  const { quorum } = opened.under?.policy ?? policy;
  untrustedUnless(quorum, 'the policy says "quorum none", so nothing shows how fresh it is');
  const notInFuture = new Map([...opened.cosigned].filter(([, time]) => time <= now + 60));
  const time = quorumTime(quorum, notInFuture, latestFirst);
  untrustedUnless(time !== null, "its cosignatures are dated in the future; check this computer's clock");
  return Math.min(time, Math.floor(now));
}
