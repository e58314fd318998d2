// What a disclosure of several records has of its own (6.3): their numbers, their lines and their shared proof.

/** @import { Bytes } from './bytes.js' */
/** @import { TreeHead } from './merkle.js' */
import { equal, isWhiteSpace, lineFeed } from './bytes.js';
import { malformedUnless } from './errors.js';
import { exactCount } from './exact.js';
import { leafHash, nodeHash } from './merkle.js';
import { sha256 } from './sha256.js';

const mostSelected = 100000;

/**
 * Reads a set such as 7,12-40 in its one exact form, and lists its numbers.
 * @param {string} text
 */
export function parseSelectedNumbers(text) {
  /** @type {number[]} */
  const numbers = [];
  let lowest = 1;
  // One item too many is enough to go over the limit.
  for (const item of text.split(',', mostSelected + 1)) {
    const ends = item.split('-', 3).map(exactCount);
    const [first, last = first] = ends;
    const isExact = first >= lowest && (ends.length === 1 || (ends.length === 2 && last > first));
    malformedUnless(isExact, "its records' numbers are not in their exact form");
    malformedUnless(last - first < mostSelected - numbers.length, 'it names more than 100,000 records');
    for (let number = first; number <= last; number++) numbers.push(number);
    lowest = last + 2;
  }
  return numbers;
}

/**
 * Cuts what follows the head into so many records.
 * @param {Bytes} body
 * @param {number} count
 */
export function parseSelectedLines(body, count) {
  const lines = [];
  let start = 0;
  while (lines.length < count) {
    const end = body.indexOf(lineFeed, start);
    malformedUnless(end >= 0, 'it ends before its last record does');
    lines.push(body.subarray(start, end));
    start = end + 1;
  }
  malformedUnless(isWhiteSpace(body.subarray(start)), 'something follows its records');
  return lines;
}

/**
 * Whether the records, and the proof's subtrees in the place of all others, give the tree's root.
 * @param {number[]} numbers
 * @param {Bytes[]} records
 * @param {Bytes[]} proof
 * @param {TreeHead} tree
 */
export function provesSelection(numbers, records, proof, tree) {
  if (numbers[numbers.length - 1] > tree.seq) return false;
  /** @type {{size: number, hash: Bytes}[]} the full subtrees so far, the largest first */
  const peaks = [];
  let covered = 0;
  let used = 0;

  /**
   * @param {number} size
   * @param {Bytes} hash
   */
  function add(size, hash) {
    covered += size;
    while (peaks.at(-1)?.size === size) {
      hash = nodeHash(peaks[peaks.length - 1].hash, hash);
      size *= 2;
      peaks.pop();
    }
    peaks.push({ size, hash });
  }

  /**
   * Covers the records up to this one with the proof's next hashes, and says whether there were enough.
   * @param {number} last
   */
  function coverUpTo(last) {
    while (covered < last) {
      if (used === proof.length) return false;
      let size = 1;
      while (covered % (2 * size) === 0 && 2 * size <= last - covered) size *= 2;
      add(size, proof[used++]);
    }
    return true;
  }

  for (const [i, number] of numbers.entries()) {
    if (!coverUpTo(number - 1)) return false;
    add(1, leafHash(sha256(records[i])));
  }
  if (!coverUpTo(tree.seq) || used < proof.length) return false;
  const root = peaks.map(({ hash }) => hash).reduceRight((right, left) => nodeHash(left, right));
  return equal(root, tree.root);
}
