// JSON as bytes: whether some are JSON at all (1.3), and the skimming of members (2.2).

/** @import { Bytes } from './bytes.js' */
import { join, startsWith, toText } from './bytes.js';

export const quote = 0x22;
export const openObject = 0x7b;
export const closeObject = 0x7d;
export const closeArray = 0x5d;
const [backslash, comma, colon, openArray] = Array.from('\\,:[', (c) => c.charCodeAt(0));

/** @param {number} byte */
const isSpace = (byte) => byte === 32 || byte === 9 || byte === 13 || byte === 10;

/** @param {Bytes} bytes @param {number} at */
function skipSpace(bytes, at) {
  while (at < bytes.length && isSpace(bytes[at])) at++;
  return at;
}

/** Where the string that starts here ends, or 0. @param {Bytes} bytes @param {number} at */
export function stringEnd(bytes, at) {
  if (bytes[at++] !== quote) return 0;
  for (; at < bytes.length; at++) {
    if (bytes[at] === quote) return at + 1;
    if (bytes[at] === backslash) at++;
  }
  return 0;
}

/** Where the value that starts here ends, or 0. It need not be JSON. @param {Bytes} bytes @param {number} start */
function valueEnd(bytes, start) {
  if (bytes[start] === quote) return stringEnd(bytes, start);
  let at = start;
  if (bytes[at] !== openObject && bytes[at] !== openArray) {
    while (at < bytes.length && bytes[at] !== comma && bytes[at] !== closeObject && bytes[at] !== closeArray && !isSpace(bytes[at])) at++;
    return at > start ? at : 0;
  }
  for (let depth = 0; at < bytes.length; ) {
    if (bytes[at] === quote) {
      at = stringEnd(bytes, at);
      if (!at) return 0;
      continue;
    }
    const byte = bytes[at++];
    if (byte === openObject || byte === openArray) depth++;
    else if ((byte === closeObject || byte === closeArray) && --depth === 0) return at;
  }
  return 0;
}

/** The text of a value that is a JSON string, or null. @param {Bytes | undefined} value @returns {string | null} */
export function stringOf(value) {
  if (value?.[0] !== quote) return null;
  try {
    return JSON.parse(toText(value));
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    throw error;
  }
}

/** @param {Bytes} bytes @param {number} start @param {number} end @param {string} name in ASCII */
function spells(bytes, start, end, name) {
  for (let at = start; at < end; at++) if (bytes[at] === backslash) return end - start <= 6 * name.length + 2 && stringOf(bytes.subarray(start, end)) === name;
  return end - start === name.length + 2 && startsWith(bytes, name, start + 1);
}

/**
 * The values of the members whose name, which lies from start to end, passes a test.
 * @param {Bytes} bytes @param {(bytes: Bytes, start: number, end: number) => boolean} test @param {number} most
 */
export function membersWhere(bytes, test, most) {
  const values = [];
  let at = skipSpace(bytes, 0);
  for (let before = openObject; values.length < most && bytes[at] === before; before = comma) {
    const nameStart = skipSpace(bytes, at + 1), nameEnd = stringEnd(bytes, nameStart);
    if (!nameEnd || bytes[(at = skipSpace(bytes, nameEnd))] !== colon) break;
    const start = skipSpace(bytes, at + 1), end = valueEnd(bytes, start);
    if (!end) break;
    if (test(bytes, nameStart, nameEnd)) values.push(bytes.subarray(start, end));
    at = skipSpace(bytes, end);
  }
  return values;
}

/** The values of the members with this name, in order. @param {Bytes} bytes @param {string} name @param {number} most */
export const members = (bytes, name, most) => membersWhere(bytes, (_, start, end) => spells(bytes, start, end, name), most);

/** @param {Bytes} bytes @param {string} name */
export const member = (bytes, name) => members(bytes, name, 1).at(0);

/** The elements of a JSON array. @param {Bytes} bytes */
export function* elements(bytes) {
  for (let at = 0; bytes[at] !== closeArray; ) {
    const start = skipSpace(bytes, at + 1), end = valueEnd(bytes, start);
    if (!end) return;
    yield bytes.subarray(start, end);
    at = skipSpace(bytes, end);
  }
}

/** Where the JSON string, number or word that starts here ends, or 0. @param {Bytes} bytes @param {number} at */
function scalarEnd(bytes, at) {
  if (bytes[at] === openObject || bytes[at] === openArray) return 0;
  const end = valueEnd(bytes, at), value = bytes.subarray(at, end);
  const good = bytes[at] === quote ? stringOf(value) !== null : /^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$/.test(toText(value));
  return good ? end : 0;
}

/** Whether more bytes would make these one string, number or word. @param {Bytes} start */
function startsScalar(start) {
  // One of the first two ends a string wherever it was cut, in an escape too.
  const endings = start[0] === quote ? ['n"', '0000"'] : ['0'];
  const isScalar = (/** @type {Bytes} */ bytes) => scalarEnd(bytes, 0) === bytes.length;
  return endings.some((ending) => isScalar(join([start, ending]))) || ['true', 'false', 'null'].some((word) => word.startsWith(toText(start)));
}

/**
 * Unlike JSON.parse this builds nothing, and knows the limit on nesting. Unfinished bytes would be JSON with some more at their end.
 * @param {Bytes} bytes @returns {'whole' | 'unfinished' | 'wrong'}
 */
export function readJSON(bytes) {
  /** @type {number[]} */
  const closers = [];
  const stopAt = (/** @type {number} */ at) => (at === bytes.length ? 'unfinished' : 'wrong');
  const stopInScalar = (/** @type {number} */ at) => (startsScalar(bytes.subarray(at)) ? 'unfinished' : 'wrong');
  for (let at = 0; ; at++) {
    at = skipSpace(bytes, at);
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
      if (closers.length > 10000) return 'wrong';
      const next = skipSpace(bytes, at + 1);
      if (bytes[next] !== closers.at(-1)) continue;
      at = next;
    } else {
      const end = scalarEnd(bytes, at);
      if (!end) return stopInScalar(at);
      at = end;
    }
    for (at = skipSpace(bytes, at); closers.length > 0 && bytes[at] === closers.at(-1); at = skipSpace(bytes, at + 1)) closers.pop();
    if (closers.length === 0) return at === bytes.length ? 'whole' : 'wrong';
    if (bytes[at] !== comma) return stopAt(at);
  }
}

/** @param {Bytes} bytes */
export const isJSON = (bytes) => readJSON(bytes) === 'whole';

/** @param {Bytes} bytes */
export const isJSONObject = (bytes) => bytes[skipSpace(bytes, 0)] === openObject && isJSON(bytes);

/** @param {Bytes} line */
export const isBlank = (line) => skipSpace(line, 0) === line.length;
