// What other programs could take a line for (7.4), and a ts on which they all agree (7.7).

/** @import { Bytes } from './bytes.js' */
import { carriageReturn, space, tab, toText } from './bytes.js';
import { tsOf } from './form.js';
import {
  closeArray,
  closeObject,
  isJSON,
  isPlainString,
  member,
  membersWhere,
  openObject,
  quote,
  readJSON,
  stringEnd,
  stringOf,
} from './json.js';
import { parseTimestamp, parseUnixTime } from './time.js';

/**
 * Whether a line is what a crash leaves, from which no reader gets a record.
 * @param {Bytes} line
 */
export function isTorn(line) {
  if (isJSON(line)) return false;
  if (![closeObject, closeArray, carriageReturn].some((byte) => line.includes(byte))) return true;
  // A power cut can leave zero bytes in place of what was not yet written.
  let end = line.length;
  while (line[end - 1] === 0) end--;
  const written = line.subarray(0, end);
  return written[0] === openObject && written.every((byte) => byte >= space) && readJSON(written) === 'unfinished';
}

/**
 * Counts the outermost objects that start with a member's name.
 * @param {Bytes} piece of a line, without a CR
 */
function objectsInPiece(piece) {
  let objects = 0;
  let depth = 0;
  let at = 0;
  while (at < piece.length) {
    const byte = piece[at];
    if (byte === quote) {
      at = stringEnd(piece, at) || piece.length;
      continue;
    }
    at++;
    if (byte === closeObject) {
      depth = Math.max(0, depth - 1);
    } else if (byte === openObject) {
      while (piece[at] === space || piece[at] === tab) at++;
      if (depth === 0 && piece[at] === quote) objects++;
      depth++;
    }
  }
  return objects;
}

/**
 * How many records another program could take a line for.
 * Python also cuts lines at CR, and jq reads one value after another.
 * @param {Bytes} line
 */
export function countObjects(line) {
  let objects = 0;
  let start = 0;
  while (start < line.length) {
    const found = line.indexOf(carriageReturn, start);
    const end = found < 0 ? line.length : found;
    objects += objectsInPiece(line.subarray(start, end));
    start = end + 1;
  }
  return objects;
}

/**
 * Folds a name as the readers that ignore case do. They take the long s (U+017F) for s, and the Kelvin sign (U+212A) for k.
 * @param {string} name
 */
const foldName = (name) => name.replace(/[A-Z\u212a]/g, (letter) => letter.toLowerCase()).replaceAll('\u017f', 's');

/**
 * Whether the JSON string from start to end, quotes included, folds to this name.
 * @param {Bytes} bytes
 * @param {number} start
 * @param {number} end
 * @param {string} folded in ASCII
 */
function foldsTo(bytes, start, end, folded) {
  // Most names are plain and of another length, and need not be decoded. An escape takes at most six bytes for a character.
  const length = end - start - 2;
  const couldFit = isPlainString(bytes, start, end) ? length === folded.length : length <= 6 * folded.length;
  return couldFit && foldName(stringOf(bytes.subarray(start, end)) ?? '') === folded;
}

/**
 * Whether every reader finds one record in a line, with one member of this name.
 * @param {Bytes} line
 * @param {string} name in ASCII
 */
function standsOnce(line, name) {
  const folded = foldName(name);
  /** @type {(bytes: Bytes, start: number, end: number) => boolean} */
  const couldBeIt = (bytes, start, end) => foldsTo(bytes, start, end, folded);
  return isJSON(line) && countObjects(line) <= 1 && membersWhere(line, couldBeIt, 2).length === 1;
}

/**
 * The time in a member that the auditor has named.
 * @param {Bytes | undefined} value
 */
function parseNamedTime(value) {
  if (!value) return null;
  const text = stringOf(value);
  return text === null ? parseUnixTime(toText(value)) : parseTimestamp(text.replace(/^(.{10}) /, '$1T'));
}

/**
 * A record's ts. If a verdict rests on it, no reader may be able to find another.
 * @param {Bytes} line
 * @param {{maxLag: bigint | null, timeMember?: string}} options
 */
export function recordTimeOf(line, { maxLag, timeMember }) {
  if (maxLag !== null && !standsOnce(line, timeMember || 'ts')) return null;
  return timeMember ? parseNamedTime(member(line, timeMember)) : tsOf(line);
}
