// Checkpoints, their signatures and their two times (3.3 to 3.5).

/** @import { Bytes } from './bytes.js' */
/** @import { Key, Policy, Witness } from './policy.js' */
import { KiB, fromBase64, fromRaw, isUTF8, join, rawToText, toHex, uint64, view } from './bytes.js';
import { proved, trusted, wellFormed } from './errors.js';
import { Cursor, exactHash, exactNumber } from './exact.js';
import { isKeyName, keyTypes, valueOf } from './policy.js';
import { verifyEd25519, verifyMLDSA } from './signatures.js';
import { formatTime } from './time.js';

/**
 * @typedef {{origin: string, size: bigint, root: Bytes, raw: string}} Checkpoint not yet authenticated
 * @typedef {{name: string, key: string, time: string}} Cosigner
 * @typedef {{cosigned: Map<Witness, number>, hasQuorum: boolean, time: number | null}} Opened
 */

export const signatureStart = '\xe2\x80\x94 ';
const lastTime = 253402300799n;

/** @param {string} raw @returns {Checkpoint} */
export function parseCheckpoint(raw) {
  wellFormed(raw.length <= 256 * KiB, 'its checkpoint is over the limit of 256 KiB');
  const cursor = new Cursor(raw);
  const origin = cursor.line();
  wellFormed(origin, 'its checkpoint has no origin');
  return { origin, size: exactNumber(cursor.line()), root: exactHash(cursor.line()), raw };
}

/** Splits a signed note, keeping the first signature of each name and key id. @param {string} raw */
function parseNote(raw) {
  const notNote = 'the checkpoint is not a signed note';
  const split = raw.lastIndexOf('\n\n');
  proved(isUTF8(fromRaw(raw)) && !/[^\n -\xff]/.test(raw) && raw.endsWith('\n') && split >= 0 && split === raw.indexOf('\n\n'), notNote);
  const lines = raw.slice(split + 2).split('\n').slice(0, -1);
  proved(lines.length >= 1 && lines.length <= 100, notNote);
  /** @type {Map<string, Bytes>} */
  const signatures = new Map();
  for (const line of lines) {
    const [name, encoded = '', ...more] = line.slice(signatureStart.length).split(' ');
    const bytes = fromBase64(encoded);
    proved(line.startsWith(signatureStart) && isKeyName(name) && more.length === 0 && bytes && bytes.length >= 5, notNote);
    const owner = `${name}+${toHex(bytes.subarray(0, 4))}`;
    if (!signatures.has(owner)) signatures.set(owner, bytes.subarray(4));
  }
  return { text: raw.slice(0, split + 1), signatures };
}

/** @param {string} raw */
const counted = (raw) => String.fromCharCode(raw.length) + raw;

/** @param {Key} key @param {Bytes} signature @param {string} text @param {Checkpoint} checkpoint */
async function signs({ name, type, key }, signature, text, { origin, size, root }) {
  if (type === keyTypes.log) return verifyEd25519(key, signature, fromRaw(text));
  if (signature.length < 8) return false;
  const time = view(signature).getBigUint64(0);
  if (type === keyTypes.witness) return verifyEd25519(key, signature.subarray(8), fromRaw(`cosignature/v1\ntime ${time}\n${text}`));
  if (name.length > 255 || origin.length > 255) return false;
  return verifyMLDSA(key, signature.subarray(8), join(['subtree/v1\n\0', counted(name), uint64(time), counted(origin), uint64(0n), uint64(size), root]));
}

/** @param {Checkpoint} checkpoint @param {Policy} policy @returns {Promise<Opened>} */
export async function openCheckpoint(checkpoint, policy) {
  const logKeys = policy.logs.get(checkpoint.origin);
  trusted(logKeys, `the policy has no log "${rawToText(checkpoint.origin)}"`);
  const { text, signatures } = parseNote(checkpoint.raw);
  const signatureOf = (/** @type {Key} */ key) => signatures.get(`${key.name}+${key.id}`);
  await Promise.all([...logKeys, ...policy.witnesses.map((witness) => witness.key)].map(async (key) => {
    const signature = signatureOf(key);
    proved(!signature || (await signs(key, signature, text, checkpoint)), `the signature of ${rawToText(key.name)} on the checkpoint is false`);
  }));
  trusted(logKeys.some(signatureOf), "the checkpoint is not signed by the policy's key for its log");

  /** @type {Map<Witness, number>} */
  const cosigned = new Map();
  for (const witness of policy.witnesses) {
    const signature = signatureOf(witness.key);
    const time = signature ? view(signature).getBigUint64(0) : 0n;
    if (time >= 1n && time <= lastTime) cosigned.set(witness, Number(time));
  }
  const time = policy.quorum && valueOf(policy.quorum, cosigned, 1);
  return { cosigned, time, hasQuorum: !policy.quorum || time !== null };
}

/** @param {Opened} opened */
export function cosigners({ cosigned }) {
  return Array.from(cosigned, ([{ name, key }, time]) => ({ name: rawToText(name), key: rawToText(key.name), time: formatTime(time) }));
}

/** @param {Opened} opened */
export function requireQuorum(opened) {
  const names = cosigners(opened).map(({ name }) => name).join(', ');
  trusted(opened.hasQuorum, `the checkpoint lacks the policy's quorum: it is cosigned by ${names || 'none of its witnesses'}`);
  return opened;
}

/** @param {Opened} opened @param {Policy} policy @param {number} now in seconds */
export function asOfTime(opened, policy, now) {
  trusted(policy.quorum, 'the policy says "quorum none", so nothing shows how fresh it is');
  const time = valueOf(policy.quorum, new Map([...opened.cosigned].filter(([, t]) => t <= now + 60)), -1);
  trusted(time !== null, "its cosignatures are dated in the future; check this computer's clock");
  return Math.min(time, Math.floor(now));
}
