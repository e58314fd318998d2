// A record's link and ts (2.2), the form of a chain (2.3) and that of a seal (2.4).

/** @import { Bytes } from './bytes.js' */
/** @import { Line } from './stream.js' */
import { KiB, MiB, carriageReturn, hashAt, hashFromHex, ordinaryText, startsWith, toText } from './bytes.js';
import { isBlank, isJSON, isJSONObject, member, quote, stringOf } from './json.js';
import { parseTimestamp } from './time.js';

/**
 * The first fault in a chain's form.
 * @typedef {object} Fault
 * @property {string} reason a key of formFaults
 * @property {number} line the number that the next record would have had
 */

export const lineLimit = 64 * MiB;
export const sealLimit = 64 * KiB;
/** The prevHash of a chain's first record. */
export const firstLink = new Uint8Array(32);

/** @param {Bytes} line */
export function prevHashOf(line) {
  const value = member(line, 'prevHash');
  // A string of just this length has no room for an escape, so its bytes are the digits.
  if (value?.length === 1 + 64 + 1 && value[0] === quote) return hashAt(value, 1);
  return hashFromHex(stringOf(value));
}

/** @param {Bytes} line */
export const tsOf = (line) => parseTimestamp(stringOf(member(line, 'ts')));

/**
 * Names the damage that saving or sending the file as text did to this line, or returns null.
 * @param {Bytes} line
 */
function encodingFault(line) {
  if (startsWith(line, '\xef\xbb\xbf')) return 'byte-order-mark';
  if (['\xff\xfe', '\xfe\xff', '{\0', '\0{'].some((start) => startsWith(line, start))) return 'utf-16';
  for (let at = line.indexOf(carriageReturn); at >= 0; at = line.indexOf(carriageReturn, at + 1)) {
    const endsLine = at === line.length - 1;
    const partsRecords = at > 0 && startsWith(line, '}\r{', at - 1);
    if (endsLine || partsRecords) return 'crlf-line-ends';
  }
  return null;
}

/**
 * What each fault means, as the rest of a sentence that starts with "Line 7".
 * @type {Record<string, string>}
 */
export const formFaults = {
  'record-too-large': 'is longer than the limit of 64 MiB',
  'empty-line': 'is blank',
  'byte-order-mark': 'starts with a byte-order mark, which an editor adds',
  'utf-16': 'was saved as UTF-16',
  'crlf-line-ends': 'has an extra character (CR) at its end, which an editor, git or a transfer as text adds',
  'pretty-printed': 'starts a record that is spread over several lines',
};

/** Reads a chain as in 2.3, a line at a time. */
export class Form {
  records = 0;
  /** Whether the file ends with part of a record. */
  halfWritten = false;
  /** @type {Fault | null} */
  fault = null;
  /** Blank lines are a fault only if a record follows them. */
  #sawBlank = false;
  /** @type {Map<number, number>} the last record of each gap, by its first */
  #gapEnds;

  /** @param {{first: number, last: number}[]} [gaps] which count as records, and have no lines (10.4) */
  constructor(gaps = []) {
    this.#gapEnds = new Map(gaps.map(({ first, last }) => [first, last]));
    this.#skipGaps();
  }

  #skipGaps() {
    while (this.#gapEnds.has(this.records + 1)) this.records = Number(this.#gapEnds.get(this.records + 1));
  }

  /**
   * Takes the file's next line.
   * @param {Line} line
   * @param {Bytes | null} prevHash the line's, which the caller has read already
   * @returns {boolean} whether the line is the next record
   */
  take({ bytes, terminated }, prevHash) {
    if (this.fault) return false;
    if (!bytes) return this.#fail('record-too-large');
    if (isBlank(bytes)) {
      this.#sawBlank = true;
      return false;
    }
    if (!terminated && !isJSON(bytes) && !encodingFault(bytes)) {
      this.halfWritten = true;
      return false;
    }
    if (this.#sawBlank) return this.#fail('empty-line');
    const looksWhole = prevHash && startsWith(bytes, '}', bytes.length - 1);
    if (!looksWhole) {
      const fault = encodingFault(bytes);
      if (fault) return this.#fail(fault);
      const text = toText(bytes);
      const isLoneBrace = /^[ \t\r]*\{[ \t\r]*$/.test(text);
      const firstLineGoesOn = this.records === 0 && /[{[,][ \t\r]*$/.test(text);
      if (isLoneBrace || firstLineGoesOn) return this.#fail('pretty-printed');
    }
    this.records++;
    this.#skipGaps();
    return true;
  }

  /** @param {string} reason */
  #fail(reason) {
    this.fault = { reason, line: this.records + 1 };
    return false;
  }
}

/**
 * Reads a seal, without checking its hmac.
 * @param {Bytes | null} file
 * @returns {{seq: number, headHash: Bytes, hmac: Bytes} | null} null if it is not in its form
 */
export function parseSeal(file) {
  if (!file || file.length > sealLimit) return null;
  const bytes = ordinaryText(file);
  if (!isJSONObject(bytes)) return null;
  const seqValue = member(bytes, 'seq');
  const headHash = hashFromHex(stringOf(member(bytes, 'headHash')));
  const hmac = hashFromHex(stringOf(member(bytes, 'hmac')));
  if (!seqValue || !headHash || !hmac) return null;
  const digits = toText(seqValue);
  const isCount = /^\d+$/.test(digits) && Number(digits) < 2 ** 53;
  return isCount ? { seq: Number(digits), headHash, hmac } : null;
}
