// JSON as bytes: whether some are JSON at all (1.3), and the skimming of members (2.2).
//
// To skim is to find where each value starts and ends, without checking what lies between. So a
// record's link can be read even if the rest of its line is not JSON.

/** @import { Bytes } from './bytes.js' */
import { carriageReturn, join, lineFeed, space, startsWith, tab, toRaw, toText } from './bytes.js';

export const quote = 0x22; // "
export const openObject = 0x7b; // {
export const closeObject = 0x7d; // }
const openArray = 0x5b; // [
export const closeArray = 0x5d; // ]
const backslash = 0x5c; // \
const comma = 0x2c; // ,
const colon = 0x3a; // :
const tilde = 0x7e; // ~

const deepestNesting = 10000;

/** @param {number} byte */
const isSpace = (byte) => byte === space || byte === tab || byte === carriageReturn || byte === lineFeed;

/**
 * Whether a byte ends a number or a word.
 * @param {number} byte
 */
const isDelimiter = (byte) => byte === comma || byte === closeObject || byte === closeArray || isSpace(byte);

/**
 * @param {Bytes} bytes
 * @param {number} at
 */
function skipSpace(bytes, at) {
  while (at < bytes.length && isSpace(bytes[at])) at++;
  return at;
}

/**
 * Returns the offset just past the string that starts here, or 0 if none does or it never ends.
 * @param {Bytes} bytes
 * @param {number} start
 */
export function stringEnd(bytes, start) {
  if (bytes[start] !== quote) return 0;
  for (let at = start + 1; at < bytes.length; at++) {
    if (bytes[at] === quote) return at + 1;
    if (bytes[at] === backslash) at++;
  }
  return 0;
}

/**
 * Returns the offset just past the value that starts here, or 0. The value need not be JSON.
 * @param {Bytes} bytes
 * @param {number} start
 */
function valueEnd(bytes, start) {
  if (bytes[start] === quote) return stringEnd(bytes, start);
  let at = start;
  if (bytes[at] !== openObject && bytes[at] !== openArray) {
    while (at < bytes.length && !isDelimiter(bytes[at])) at++;
    return at > start ? at : 0;
  }
  let depth = 0;
  while (at < bytes.length) {
    const byte = bytes[at];
    if (byte === quote) {
      at = stringEnd(bytes, at);
      if (!at) return 0;
      continue;
    }
    at++;
    if (byte === openObject || byte === openArray) {
      depth++;
    } else if (byte === closeObject || byte === closeArray) {
      depth--;
      if (depth === 0) return at;
    }
  }
  return 0;
}

/**
 * Whether these bytes are a JSON string of printable ASCII with no escape. Most are, and need no decoding.
 * @param {Bytes} bytes
 * @param {number} start
 * @param {number} end
 */
export function isPlainString(bytes, start, end) {
  if (end - start < 2 || bytes[start] !== quote || bytes[end - 1] !== quote) return false;
  for (let at = start + 1; at < end - 1; at++) {
    const byte = bytes[at];
    if (byte < space || byte > tilde || byte === quote || byte === backslash) return false;
  }
  return true;
}

/**
 * The text of a value that is a JSON string, or null.
 * @param {Bytes | undefined} value
 * @returns {string | null}
 */
export function stringOf(value) {
  if (value?.[0] !== quote) return null;
  if (isPlainString(value, 0, value.length)) return toRaw(value).slice(1, -1);
  try {
    return JSON.parse(toText(value));
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    throw error;
  }
}

/**
 * Whether the JSON string from start to end, quotes included, is this name.
 * @param {Bytes} bytes
 * @param {number} start
 * @param {number} end
 * @param {string} name in ASCII
 */
function spells(bytes, start, end, name) {
  const length = end - start - 2;
  for (let at = start; at < end; at++) {
    if (bytes[at] !== backslash) continue;
    // Only a name with an escape has to be decoded. An escape takes at most six bytes for a character.
    return length <= 6 * name.length && stringOf(bytes.subarray(start, end)) === name;
  }
  return length === name.length && startsWith(bytes, name, start + 1);
}

/**
 * Skims an object for the values of the members whose name passes a test. It stops where the bytes stop making sense.
 * @param {Bytes} bytes
 * @param {(bytes: Bytes, start: number, end: number) => boolean} test is told where the name lies, quotes included
 * @param {number} most how many values to look for
 */
export function membersWhere(bytes, test, most) {
  const values = [];
  let at = skipSpace(bytes, 0);
  let separator = openObject;
  while (values.length < most && bytes[at] === separator) {
    const nameStart = skipSpace(bytes, at + 1);
    const nameEnd = stringEnd(bytes, nameStart);
    if (!nameEnd) break;
    at = skipSpace(bytes, nameEnd);
    if (bytes[at] !== colon) break;
    const start = skipSpace(bytes, at + 1);
    const end = valueEnd(bytes, start);
    if (!end) break;
    if (test(bytes, nameStart, nameEnd)) values.push(bytes.subarray(start, end));
    at = skipSpace(bytes, end);
    separator = comma;
  }
  return values;
}

/**
 * The values of the members with this name, in order.
 * @param {Bytes} bytes
 * @param {string} name
 * @param {number} most
 */
export const members = (bytes, name, most) =>
  membersWhere(bytes, (_, start, end) => spells(bytes, start, end, name), most);

/**
 * The value of the first member with this name, if there is one.
 * @param {Bytes} bytes
 * @param {string} name
 */
export const member = (bytes, name) => members(bytes, name, 1).at(0);

/**
 * The elements of a JSON array.
 * @param {Bytes} bytes
 */
export function* elements(bytes) {
  let at = 0;
  while (bytes[at] !== closeArray) {
    const start = skipSpace(bytes, at + 1);
    const end = valueEnd(bytes, start);
    if (!end) return;
    yield bytes.subarray(start, end);
    at = skipSpace(bytes, end);
  }
}

const numberOrWord = /^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$/;

/**
 * Returns the offset just past the string, number or word that starts here, or 0 if that is not JSON.
 * @param {Bytes} bytes
 * @param {number} at
 */
function scalarEnd(bytes, at) {
  if (bytes[at] === openObject || bytes[at] === openArray) return 0;
  const end = valueEnd(bytes, at);
  if (isPlainString(bytes, at, end)) return end;
  const value = bytes.subarray(at, end);
  const valid = bytes[at] === quote ? stringOf(value) !== null : numberOrWord.test(toRaw(value));
  return valid ? end : 0;
}

/**
 * Whether more bytes would make these one string, number or word.
 * @param {Bytes} start
 */
function startsScalar(start) {
  // A digit finishes any number. A string is finished by n" if it was cut after a backslash,
  // by 0000" if it was cut inside a \u escape, and by either if it was cut elsewhere.
  const endings = start[0] === quote ? ['n"', '0000"'] : ['0'];
  const isScalar = (/** @type {Bytes} */ bytes) => scalarEnd(bytes, 0) === bytes.length;
  if (endings.some((ending) => isScalar(join([start, ending])))) return true;
  return ['true', 'false', 'null'].some((word) => word.startsWith(toText(start)));
}

/**
 * Says whether the bytes are JSON, would be with some more at their end, or neither.
 * Unlike JSON.parse it builds nothing, and it keeps to the limit on nesting.
 * @param {Bytes} bytes
 * @returns {'whole' | 'unfinished' | 'wrong'}
 */
export function readJSON(bytes) {
  /** @type {number[]} the closing bracket of each object and array that is open, the innermost last */
  const closers = [];
  const stopAt = (/** @type {number} */ at) => (at === bytes.length ? 'unfinished' : 'wrong');
  const stopInScalar = (/** @type {number} */ at) => (startsScalar(bytes.subarray(at)) ? 'unfinished' : 'wrong');

  // Each turn starts at a value or a member, and ends on the comma or the opening bracket before the next.
  for (let at = 0; ; at++) {
    at = skipSpace(bytes, at);

    // Inside an object, a name and a colon come first.
    if (closers.at(-1) === closeObject) {
      if (bytes[at] !== quote) return stopAt(at);
      const nameEnd = scalarEnd(bytes, at);
      if (!nameEnd) return stopInScalar(at);
      at = skipSpace(bytes, nameEnd);
      if (bytes[at] !== colon) return stopAt(at);
      at = skipSpace(bytes, at + 1);
    }

    if (bytes[at] === openObject || bytes[at] === openArray) {
      closers.push(bytes[at] === openObject ? closeObject : closeArray);
      if (closers.length > deepestNesting) return 'wrong';
      const next = skipSpace(bytes, at + 1);
      const isEmpty = bytes[next] === closers.at(-1);
      if (!isEmpty) continue;
      at = next;
    } else {
      const end = scalarEnd(bytes, at);
      if (!end) return stopInScalar(at);
      at = end;
    }

    // Any number of objects and arrays can close after a value.
    at = skipSpace(bytes, at);
    while (closers.length > 0 && bytes[at] === closers.at(-1)) {
      closers.pop();
      at = skipSpace(bytes, at + 1);
    }
    if (closers.length === 0) return at === bytes.length ? 'whole' : 'wrong';
    if (bytes[at] !== comma) return stopAt(at);
  }
}

/** @param {Bytes} bytes */
export const isJSON = (bytes) => readJSON(bytes) === 'whole';

/** @param {Bytes} bytes */
export const isJSONObject = (bytes) => bytes[skipSpace(bytes, 0)] === openObject && isJSON(bytes);

/**
 * Whether a line holds nothing but JSON's white space.
 * @param {Bytes} line
 */
export const isBlank = (line) => skipSpace(line, 0) === line.length;
