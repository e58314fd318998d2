// A series is one install's statements in one log. This file reads a series from a pack's receipts (7.3).

/** @import { Bytes } from './bytes.js' */
/** @import { Answer, Latest } from './lookup.js' */
/** @import { Policy } from './policy.js' */
/** @import { Pieces } from './stream.js' */
/** @import { Finding } from './verdict.js' */
import { describeSeries } from './anchors.js';
import { KiB, equal, fromText, isWhiteSpace, space, toRaw } from './bytes.js';
import { statedTimeOf } from './checkpoint.js';
import { Failure, attempt, falseUnless, malformedUnless } from './errors.js';
import { isJSON, stringOf } from './json.js';
import { leafOf, openReceipt, parseReceipt } from './receipt.js';
import { openStatement } from './statement.js';
import { linesOf, yieldToBrowser } from './stream.js';

/**
 * A point at which the chain is compared with a statement: after record seq, its tree has to have this root.
 * The specification calls it a mark.
 * @typedef {object} AnchorPoint
 * @property {number} seq
 * @property {Bytes} root
 * @property {Bytes | null} head
 * @property {bigint} index the statement's
 * @property {number | null} time by which the statement was in the log, if the policy vouches for that
 * @property {number} [statedTime] what the cosignatures say, unverified, if there is no time
 * @property {import('./timeline.js').Dated | null} [newest] the latest ts since the point before, which the Timeline sets
 * @property {number} [policy] the number of the earlier policy that gave the time
 * @property {bigint} size of the checkpoint that gave the time, for a point that is not final
 * @property {bigint | null} ts of record seq, which the ChainReader sets when it reaches the point
 * @property {boolean} [matched] whether the chain matches it, which the ChainReader sets too
 * @property {boolean} [afterHole] whether the pack lacks the receipt of the statement before it
 * @property {boolean} final whether the point comes from the lookup, and not from a receipt
 */

/**
 * A series, and how the chain compares with it. The ChainReader updates the last four members as it reads.
 * @typedef {object} Series
 * @property {string} id
 * @property {string} origin
 * @property {boolean} logHasEnded
 * @property {Latest} latest
 * @property {AnchorPoint[]} points one for each receipt, and then the final one
 * @property {boolean} complete whether the receipts link up to the latest statement, from the first or from one about the prefix
 * @property {boolean} fromStart whether they do so from the install's first statement (10.4)
 * @property {number | null} lastTime by which the latest statement was in the log, if the pack has its receipt
 * @property {AnchorPoint | null} firstWithRecords the first point from a receipt whose seq is not 0
 * @property {boolean} shortened whether an exception has put an earlier statement in the place of the latest (9.5)
 * @property {number} reached how many points the reader has reached
 * @property {boolean} endsInGap whether the final point lies inside a gap, and so was passed over
 * @property {AnchorPoint | null} lastMatch the last point that the chain matched (the "good mark")
 * @property {AnchorPoint | null} firstMismatch the first point after that one which the chain did not match (the "bad mark")
 */

const receiptLineLimit = 768 * KiB;

/**
 * Returns the raw string on a line that is one JSON string, as in a receipts file.
 * @param {Bytes} line
 */
export function stringOnLine(line) {
  const valueStart = Math.max(
    0,
    line.findIndex((byte) => byte > space),
  );
  const text = isJSON(line) ? stringOf(line.subarray(valueStart)) : null;
  malformedUnless(text !== null, 'it is not a JSON string');
  return toRaw(fromText(text));
}

/**
 * Steps 1 and 2: verifies one line of a receipts file, and returns its statement with what the receipt adds.
 * @param {Bytes | null} line null if it is too long
 * @param {Answer} answer
 * @param {Policy} policy
 */
async function openLine(line, { id, origin }, policy) {
  malformedUnless(line, 'it is over the limit of 768 KiB');
  const receipt = parseReceipt(stringOnLine(line));
  const statement = await openStatement(leafOf(receipt));
  falseUnless(statement.id === id, "it is another install's");

  const logged = { ...statement, index: receipt.index, size: receipt.checkpoint.size };
  const opened = await attempt(() => openReceipt(receipt, policy));
  if (opened instanceof Failure) {
    // Keys and witnesses change, so a receipt that the policy does not trust only loses its time.
    if (opened.kind !== 'untrusted') throw opened;
    return { ...logged, time: null, statedTime: statedTimeOf(receipt.checkpoint), policy: undefined };
  }
  falseUnless(receipt.checkpoint.origin === origin, "it is another log's");
  const statedTime = opened.time === null ? statedTimeOf(receipt.checkpoint) : undefined;
  return { ...logged, time: opened.time, statedTime, policy: opened.under?.number };
}

/**
 * Step 3: whether a statement lies between the previous one and the latest.
 * @param {Latest} next
 * @param {Latest | null} previous
 * @param {Latest} latest
 */
function isInOrder(next, previous, latest) {
  if (next.index > latest.index || next.seq > latest.seq) return false;
  return !previous || (next.index > previous.index && next.seq >= previous.seq);
}

/**
 * Whether a statement names the previous one or, if there is none, may start a complete series.
 * @param {Latest} next
 * @param {Latest | null} previous
 * @param {number} lastOfPrefix
 */
function linksTo(next, previous, lastOfPrefix) {
  if (!previous) return next.log !== null || (lastOfPrefix > 0 && next.seq <= lastOfPrefix);
  return next.prev !== null && equal(next.prev, previous.hash);
}

/**
 * Reads a series from its receipts file.
 * The first line that does not hold adds a finding, and ends the series' receipts.
 * @param {Pieces} receipts
 * @param {Answer & {latest: Latest}} answer the series' lookup
 * @param {Policy} policy
 * @param {Finding[]} findings
 * @param {number} lastOfPrefix the last record of the gaps at the chain's start, or 0
 * @returns {Promise<Series>}
 */
export async function readSeries(receipts, answer, policy, findings, lastOfPrefix) {
  const { id, origin, logHasEnded, latest } = answer;
  /** @type {AnchorPoint[]} */
  const points = [];
  /** @type {Latest | null} */
  let previous = null;
  let linked = true;
  let hasFirstStatement = false;
  let failed = false;
  let linesRead = 0;
  for await (const lines of linesOf(receipts, receiptLineLimit)) {
    // The file is read to its end even after a failure, so that the zip's checksum is checked.
    if (failed) continue;
    const numbered = lines.map(({ bytes }, i) => ({ bytes, number: linesRead + i + 1 }));
    linesRead += lines.length;
    const filled = numbered.filter(({ bytes }) => !bytes || !isWhiteSpace(bytes));
    // The browser checks a batch's signatures side by side.
    const opened = await Promise.all(filled.map(({ bytes }) => attempt(() => openLine(bytes, answer, policy))));
    for (const [i, next] of opened.entries()) {
      if (next instanceof Failure || !isInOrder(next, previous, latest)) {
        const why = next instanceof Failure ? next.message : 'it is out of order, or later than the lookup';
        const detail = `Line ${filled[i].number} of the receipts for ${describeSeries(id, origin)} does not hold: ${why}.`;
        findings.push({ reason: 'bad-proof', detail });
        failed = true;
        break;
      }
      const afterHole = !linksTo(next, previous, lastOfPrefix);
      if (afterHole) linked = false;
      if (!previous) hasFirstStatement = next.log !== null;
      const { seq, root, head, index, time, statedTime, size } = next;
      points.push({ seq, root, head, index, time, statedTime, policy: next.policy, size, ts: null, afterHole, final: false });
      previous = next;
    }
    await yieldToBrowser();
  }

  const endsWithLatest = previous !== null && equal(previous.hash, latest.hash);
  const complete = linked && endsWithLatest;
  const receiptTime = endsWithLatest ? points[points.length - 1].time : null;
  const lastTime = receiptTime === null ? null : Math.min(receiptTime, answer.time ?? Infinity);
  const firstWithRecords = points.find(({ seq }) => seq > 0) ?? null;
  const { seq, root, head, index } = latest;
  // The receipts after a false one are not read, which does not show that they are missing.
  const afterHole = !endsWithLatest && !failed;
  points.push({ seq, root, head, index, time: answer.time, policy: answer.policy, size: 0n, ts: null, afterHole, final: true });
  const uncompared = { reached: 0, endsInGap: false, lastMatch: null, firstMismatch: null };
  const fromStart = complete && hasFirstStatement;
  return { id, origin, logHasEnded, latest, points, complete, fromStart, lastTime, firstWithRecords, shortened: false, ...uncompared };
}
