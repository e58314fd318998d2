// What other programs could take a line for (7.4), and a ts on which they all agree (7.7).

/** @import { Bytes } from './bytes.js' */
import { carriageReturn, space, tab } from './bytes.js';
import { tsOf } from './form.js';
import {
  closeArray,
  closeObject,
  isJSON,
  membersWhere,
  openObject,
  quote,
  readJSON,
  stringEnd,
  stringOf,
} from './json.js';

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
 * Whether some reader would take a member's name for "ts". Some ignore case, and fold the long s (U+017F) into s.
 * @param {Bytes} bytes
 * @param {number} start
 * @param {number} end
 */
function couldBeTs(bytes, start, end) {
  const longest = '"\\u0074\\u0073"'.length;
  return end - start <= longest && /^[tT][sS\u017f]$/.test(stringOf(bytes.subarray(start, end)) ?? '');
}

/**
 * A record's ts, if no reader could find another.
 * @param {Bytes} line
 */
export function agreedTsOf(line) {
  const agreed = isJSON(line) && countObjects(line) <= 1 && membersWhere(line, couldBeTs, 2).length === 1;
  return agreed ? tsOf(line) : null;
}
