// Receipts (4.4) and the verdict on one (4.5).

/** @import { Bytes } from './bytes.js' */
/** @import { Checkpoint, Cosigner } from './checkpoint.js' */
/** @import { Policy } from './policy.js' */
/** @import { Verdict } from './verdict.js' */
import { KiB, rawToText, startsWith, toRaw } from './bytes.js';
import { cosigners, parseCheckpoint, requireQuorum } from './checkpoint.js';
import { Failure, Refusal, attempt, falseUnless, malformedUnless, refuseUnless } from './errors.js';
import { Cursor, exactBase64, exactNumber } from './exact.js';
import { provesInclusion } from './merkle.js';
import { openUnderHistory } from './pins.js';
import { openStatement, statementStart } from './statement.js';
import { formatTime } from './time.js';
import { findingOf, verdict } from './verdict.js';

/**
 * @typedef {{leaf: Bytes | null, index: bigint, proof: Bytes[], checkpoint: Checkpoint}} Receipt not yet authenticated
 * @typedef {{install: string, records: number, closed: boolean}} StatementFacts
 */

/**
 * What a report says of a receipt that holds.
 * @typedef {object} ReceiptFacts
 * @property {string} [log]
 * @property {bigint} [index]
 * @property {string} [time] by which a quorum had cosigned
 * @property {number} [policy] the number of the earlier policy that gives the time
 * @property {string[]} [cosigners] the witnesses' names
 * @property {Cosigner[]} [cosignatures] the same witnesses, with their keys and times
 * @property {StatementFacts} [statement] if the leaf is one
 */

export const receiptLimit = 384 * KiB;

/**
 * @param {string} raw
 * @returns {Receipt}
 */
export function parseReceipt(raw) {
  malformedUnless(raw.length <= receiptLimit, 'the receipt is over the limit of 384 KiB');
  const cursor = new Cursor(raw);
  cursor.expect('c2sp.org/tlog-proof@v1');
  const extra = cursor.optional('extra ');
  const leaf = extra === null ? null : exactBase64(extra);
  const index = exactNumber(cursor.required('index '));
  const proof = cursor.hashes('', 63);
  cursor.expect('');
  const lineEndsIntact = !raw.includes('\r') && raw.endsWith('\n') && !raw.endsWith('\n\n');
  malformedUnless(lineEndsIntact, 'its line ends have been changed, as an editor does');
  return { leaf, index, proof, checkpoint: parseCheckpoint(cursor.rest()) };
}

/** @param {Receipt} receipt */
export function leafOf({ leaf }) {
  falseUnless(leaf, 'the receipt has no leaf');
  return leaf;
}

/**
 * Verifies the checkpoint's signatures and the inclusion proof. The caller decides whether it needs a quorum.
 * @param {Receipt} receipt
 * @param {Policy} policy
 */
export async function openReceipt(receipt, policy) {
  const { index, proof, checkpoint } = receipt;
  const opened = await openUnderHistory(checkpoint, policy);
  const inLog = provesInclusion(index, checkpoint.size, leafOf(receipt), proof, checkpoint.root);
  falseUnless(inLog, `the proof does not show the leaf at index ${index}`);
  return opened;
}

/**
 * Gives the verdict on a receipt that stands alone. One that cannot be parsed throws a Refusal.
 * @param {Bytes} bytes
 * @param {Policy} policy
 * @returns {Promise<Verdict & ReceiptFacts>}
 */
export async function judgeReceipt(bytes, policy) {
  const receipt = await attempt(() => parseReceipt(toRaw(bytes)));
  if (receipt instanceof Failure) {
    throw new Refusal(`The receipt cannot be read: ${receipt.message}. Get it again, as a file.`);
  }
  const { leaf, index, checkpoint } = receipt;
  refuseUnless(leaf, 'This proof does not carry its leaf. Check it with "anchorlog verify --leaf".');
  const facts = await attempt(async () => {
    const opened = requireQuorum(await openReceipt(receipt, policy));
    const statement = startsWith(leaf, statementStart) ? await openStatement(leaf) : null;
    return {
      log: rawToText(checkpoint.origin),
      index,
      time: opened.time === null ? undefined : formatTime(opened.time),
      policy: opened.under?.number,
      cosigners: cosigners(opened).map(({ name }) => name),
      cosignatures: cosigners(opened),
      statement: statement ? { install: statement.id, records: statement.seq, closed: statement.closed } : undefined,
    };
  });
  if (facts instanceof Failure) return verdict([findingOf(facts, 'The receipt')]);
  return { ...verdict([]), ...facts };
}
