// Opens a checkpoint under a history, whose earlier policies count only for what lies within their pins (11.2).

/** @import { Bytes } from './bytes.js' */
/** @import { Checkpoint, Opened } from './checkpoint.js' */
/** @import { Earlier } from './history.js' */
/** @import { Policy } from './policy.js' */
import { equal, fromBase64, join, uint64 } from './bytes.js';
import { openCheckpoint, signatureStart } from './checkpoint.js';
import { Failure, attempt } from './errors.js';
import { provesConsistency } from './merkle.js';

const pinLineStart = signatureStart + 'anchorlog/pin/v1 ';
const hashSize = 32;

/**
 * Returns the hashes on a checkpoint's first pin line for a pin of this size.
 * @param {Checkpoint} checkpoint
 * @param {bigint} pinSize
 * @returns {Bytes[] | null}
 */
function proofForPin({ raw }, pinSize) {
  const lastEmptyLine = raw.lastIndexOf('\n\n');
  const lines = lastEmptyLine < 0 ? [] : raw.slice(lastEmptyLine).split('\n');
  const start = join([new Uint8Array(4), uint64(pinSize)]);
  for (const line of lines) {
    const bytes = line.startsWith(pinLineStart) && fromBase64(line.slice(pinLineStart.length));
    if (!bytes || !equal(bytes.subarray(0, start.length), start)) continue;
    const hashes = bytes.subarray(start.length);
    if (hashes.length % hashSize !== 0) continue;
    return Array.from({ length: hashes.length / hashSize }, (_, i) => hashes.subarray(i * hashSize, (i + 1) * hashSize));
  }
  return null;
}

/**
 * Whether a checkpoint is an earlier policy's pin, or is proved to be the start of it.
 * @param {Checkpoint} checkpoint
 * @param {Earlier} earlier
 */
function isWithin(checkpoint, { pins }) {
  const { origin, size, root } = checkpoint;
  const pin = pins.get(origin);
  if (!pin) return false;
  if (size === pin.size && equal(root, pin.root)) return true;
  const proof = proofForPin(checkpoint, pin.size);
  return size > 0n && proof !== null && provesConsistency({ seq: size, root }, { seq: pin.size, root: pin.root }, proof);
}

/**
 * Returns what an earlier policy's witnesses vouch for, or null if they give the checkpoint no time. A false signature fails the check.
 * @param {Checkpoint} checkpoint
 * @param {Earlier} earlier
 * @returns {Promise<Opened | null>}
 */
async function openUnderEarlier(checkpoint, earlier) {
  const opened = await attempt(() => openCheckpoint(checkpoint, earlier.policy, earlier.replaced + 60));
  if (!(opened instanceof Failure)) return opened.time === null ? null : { ...opened, under: earlier };
  if (opened.kind === 'untrusted') return null;
  throw opened;
}

/**
 * Opens a checkpoint under today's policy or, failing its quorum, under an earlier one. The caller decides whether it needs a quorum.
 * @param {Checkpoint} checkpoint
 * @param {Policy} policy
 * @param {Earlier} [known] a policy within which the checkpoint lies without a proof (11.3)
 * @returns {Promise<Opened>}
 */
export async function openUnderHistory(checkpoint, policy, known) {
  const today = await attempt(() => openCheckpoint(checkpoint, policy));
  const isSettled = today instanceof Failure ? today.kind !== 'untrusted' : today.hasQuorum;
  for (const earlier of isSettled ? [] : policy.earlier) {
    if (earlier !== known && !isWithin(checkpoint, earlier)) continue;
    const opened = await openUnderEarlier(checkpoint, earlier);
    if (opened) return opened;
  }
  if (!(today instanceof Failure)) return today;
  if (!policy.ends.has(checkpoint.origin)) throw today;
  throw new Failure('untrusted', 'its log has ended, and nothing proves that it was witnessed before that');
}
