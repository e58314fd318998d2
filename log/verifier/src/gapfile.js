// The file of gaps (10.1).

/** @import { Bytes } from './bytes.js' */
import { MiB, ordinaryText, toRaw } from './bytes.js';
import { Failure, Refusal, malformedUnless, refuseUnless } from './errors.js';
import { exactCount, exactHash } from './exact.js';
import { yieldToBrowser } from './stream.js';
import { formatNumber } from './verdict.js';

/**
 * Records that the evidence does not show, and the roots of the subtrees that stand in their place.
 * @typedef {{first: number, last: number, subtrees: {size: number, root: Bytes}[]}} Gap
 */

export const gapFileName = 'chain-gaps.txt';
export const gapFileLimit = 32 * MiB;

const mostGaps = 200_000;
const highestRecord = 2 ** 40;
/** Two numbers, and at most two subtrees of each of 41 sizes. */
const mostWords = 2 + 2 * 41;

const askAgain = 'Ask for the pack as "anchorlog pack" wrote it.';

/**
 * Returns the sizes of the fewest perfect subtrees that cover some records, from left to right.
 * @param {number} first
 * @param {number} last
 */
function subtreeSizes(first, last) {
  const sizes = [];
  let skipped = first - 1;
  while (skipped < last) {
    let size = 1;
    while (skipped % (2 * size) === 0 && skipped + 2 * size <= last) size *= 2;
    sizes.push(size);
    skipped += size;
  }
  return sizes;
}

/**
 * Drops the spaces, tabs and CRs at the end of a line. A pattern would take quadratic time on a long line.
 * @param {string} line
 */
function trimmed(line) {
  let end = line.length;
  while (end > 0 && ' \t\r'.includes(line[end - 1])) end--;
  return line.slice(0, end);
}

/**
 * @param {string} line
 * @param {number} previousLast the last record of the gap before, or 0
 * @returns {Gap}
 */
function parseGap(line, previousLast) {
  const [firstText, lastText = '', ...hashes] = line.split(' ', mostWords + 1);
  const first = exactCount(firstText);
  const last = exactCount(lastText);
  malformedUnless(first >= 1 && last >= first, 'its two numbers name no records');
  malformedUnless(last <= highestRecord, 'it goes beyond record 2^40');
  malformedUnless(first > previousLast, 'it does not start after the gap before it');
  const sizes = subtreeSizes(first, last);
  malformedUnless(hashes.length === sizes.length, 'it has the wrong number of hashes for its records');
  return { first, last, subtrees: sizes.map((size, i) => ({ size, root: exactHash(hashes[i]) })) };
}

/**
 * Reads the file, or throws a Refusal.
 * @param {Bytes | null} bytes null if it is over the limit
 * @returns {Promise<Gap[]>}
 */
export async function parseGaps(bytes) {
  refuseUnless(bytes, `${gapFileName} is over the limit of 32 MiB. ${askAgain}`);
  /** @type {Gap[]} */
  const gaps = [];
  let hasHeader = false;
  // Each match is a line that is not blank, from its first visible character.
  for (const [untrimmed] of toRaw(ordinaryText(bytes)).matchAll(/[^ \t\r\n][^\n]*/g)) {
    const line = trimmed(untrimmed);
    if (!hasHeader) {
      hasHeader = line === 'anchorlog/gaps/v1';
      if (!hasHeader) break;
      continue;
    }
    refuseUnless(gaps.length < mostGaps, `${gapFileName} has more than ${formatNumber(mostGaps)} gaps. ${askAgain}`);
    try {
      gaps.push(parseGap(line, gaps.at(-1)?.last ?? 0));
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      throw new Refusal(`Gap ${formatNumber(gaps.length + 1)} in ${gapFileName} cannot be read: ${error.message}. ${askAgain}`);
    }
    if (gaps.length % 1000 === 0) await yieldToBrowser();
  }
  refuseUnless(hasHeader, `${gapFileName} does not start with the line "anchorlog/gaps/v1". ${askAgain}`);
  return gaps;
}

/**
 * Returns the last record of the prefix, or 0 if there is none.
 * @param {Gap[]} gaps
 */
export function prefixEnd(gaps) {
  let end = 0;
  for (const { first, last } of gaps) {
    if (first !== end + 1) break;
    end = last;
  }
  return end;
}
