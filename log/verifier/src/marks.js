// A series' marks, from its receipts (7.3).

/** @import { Bytes } from './bytes.js' */
/** @import { Answer, Latest } from './lookup.js' */
/** @import { Policy } from './policy.js' */
/** @import { Pieces } from './stream.js' */
/** @import { Finding } from './verdict.js' */
import { describe } from './anchors.js';
import { KiB, equal, fromText, isWhiteSpace, toRaw } from './bytes.js';
import { Failure, attempt, proved, wellFormed } from './errors.js';
import { isJSON, stringOf } from './json.js';
import { leafOf, openReceipt, parseReceipt } from './receipt.js';
import { openStatement } from './statement.js';
import { breathe, linesOf } from './stream.js';

/**
 * @typedef {object} Mark
 * @property {number} seq
 * @property {Bytes} root
 * @property {bigint} index
 * @property {number | null} time
 * @property {bigint} size of the checkpoint that gave the time, for a mark that is not final
 * @property {bigint | null} ts of record seq, once the mark is reached
 * @property {boolean} final
 */

/**
 * @typedef {object} Series
 * @property {string} id
 * @property {string} origin
 * @property {Latest} latest
 * @property {Mark[]} marks
 * @property {boolean} complete
 * @property {number | null} lastTime by which its latest statement was in the log
 * @property {number} reached how many marks have been
 * @property {Mark | null} good
 * @property {Mark | null} bad
 */

/** @param {Bytes | null} line @param {Answer} answer @param {Policy} policy */
async function openLine(line, { id, origin }, policy) {
  wellFormed(line, 'it is over the limit of 768 KiB');
  const text = isJSON(line) ? stringOf(line.subarray(Math.max(0, line.findIndex((byte) => byte > 32)))) : null;
  wellFormed(text !== null, 'it is not a JSON string');
  const receipt = parseReceipt(toRaw(fromText(text)));
  const statement = await openStatement(leafOf(receipt));
  proved(statement.id === id, "it is another install's");
  const opened = await attempt(() => openReceipt(receipt, policy));
  if (opened instanceof Failure && opened.kind !== 'untrusted') throw opened;
  proved(opened instanceof Failure || receipt.checkpoint.origin === origin, "it is another log's");
  return { ...statement, index: receipt.index, size: receipt.checkpoint.size, time: opened instanceof Failure ? null : opened.time };
}

/** @param {Pieces} receipts @param {Answer & {latest: Latest}} answer @param {Policy} policy @param {Finding[]} findings @returns {Promise<Series>} */
export async function readMarks(receipts, answer, policy, findings) {
  const { id, origin, latest } = answer;
  /** @type {Mark[]} */
  const marks = [];
  /** @type {Latest | null} */
  let before = null;
  let linked = true, failed = false, number = 0;
  for await (const lines of linesOf(receipts, 768 * KiB)) {
    if (failed) continue;
    // The browser checks a batch's signatures side by side.
    const filled = lines.map(({ bytes }) => ({ bytes, at: ++number })).filter(({ bytes }) => !bytes || !isWhiteSpace(bytes));
    const opened = await Promise.all(filled.map(({ bytes }) => attempt(() => openLine(bytes, answer, policy))));
    for (const [i, next] of opened.entries()) {
      if (next instanceof Failure || next.index > latest.index || next.seq > latest.seq || (before && (next.index <= before.index || next.seq < before.seq))) {
        const why = next instanceof Failure ? next.message : 'it is out of order, or later than the lookup';
        findings.push({ reason: 'bad-proof', detail: `Line ${filled[i].at} of the receipts for ${describe(id, origin)} does not hold: ${why}.` });
        failed = true;
        break;
      }
      linked &&= before ? next.prev !== null && equal(next.prev, before.hash) : next.log !== null;
      marks.push({ seq: next.seq, root: next.root, index: next.index, time: next.time, size: next.size, ts: null, final: false });
      before = next;
    }
    await breathe();
  }
  const endsWithLatest = before !== null && equal(before.hash, latest.hash);
  const receiptTime = endsWithLatest ? marks[marks.length - 1].time : null;
  const lastTime = receiptTime === null ? null : Math.min(receiptTime, answer.time ?? Infinity);
  marks.push({ seq: latest.seq, root: latest.root, index: latest.index, time: answer.time, size: 0n, ts: null, final: true });
  return { id, origin, latest, marks, complete: linked && endsWithLatest, lastTime, reached: 0, good: null, bad: null };
}
