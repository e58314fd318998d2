// A record's link and ts (2.2), the form of a chain (2.3) and that of a seal (2.4).

/** @import { Bytes } from './bytes.js' */
/** @import { Line } from './stream.js' */
import { KiB, MiB, hashFromHex, ordinary, startsWith, toText } from './bytes.js';
import { isBlank, isJSON, isJSONObject, member, stringOf } from './json.js';
import { parseTimestamp } from './time.js';

export const lineLimit = 64 * MiB;
export const sealLimit = 64 * KiB;
export const firstLink = new Uint8Array(32);

/** @param {Bytes} line */
export const prevHashOf = (line) => hashFromHex(stringOf(member(line, 'prevHash')));

/** @param {Bytes} line */
export const tsOf = (line) => parseTimestamp(stringOf(member(line, 'ts')));

/** @param {Bytes} line */
function encodingFault(line) {
  if (startsWith(line, '\xef\xbb\xbf')) return 'byte-order-mark';
  if (['\xff\xfe', '\xfe\xff', '{\0', '\0{'].some((start) => startsWith(line, start))) return 'utf-16';
  for (let at = line.indexOf(13); at >= 0; at = line.indexOf(13, at + 1)) {
    if (at === line.length - 1 || (at > 0 && startsWith(line, '}\r{', at - 1))) return 'crlf-line-ends';
  }
  return null;
}

/** @type {Record<string, string>} */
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
  halfWritten = false;
  /** @type {{reason: string, line: number} | null} */
  fault = null;
  #blank = false;

  /** @param {Line} line @param {Bytes | null} prevHash the line's @returns {boolean} whether it is the next record */
  take({ bytes, terminated }, prevHash) {
    if (this.fault) return false;
    if (!bytes) return this.#fail('record-too-large');
    if (isBlank(bytes)) {
      this.#blank = true;
      return false;
    }
    if (!terminated && !isJSON(bytes) && !encodingFault(bytes)) {
      this.halfWritten = true;
      return false;
    }
    if (this.#blank) return this.#fail('empty-line');
    if (!prevHash || !startsWith(bytes, '}', bytes.length - 1)) {
      const fault = encodingFault(bytes);
      if (fault) return this.#fail(fault);
      const text = toText(bytes);
      if (/^[ \t\r]*\{[ \t\r]*$/.test(text) || (this.records === 0 && /[{[,][ \t\r]*$/.test(text))) return this.#fail('pretty-printed');
    }
    this.records++;
    return true;
  }

  /** @param {string} reason */
  #fail(reason) {
    this.fault = { reason, line: this.records + 1 };
    return false;
  }
}

/** @param {Bytes | null} file @returns {{seq: number, headHash: Bytes, hmac: Bytes} | null} null if it is not in its form */
export function parseSeal(file) {
  const bytes = file && file.length <= sealLimit && ordinary(file);
  if (!bytes || !isJSONObject(bytes)) return null;
  const seq = member(bytes, 'seq');
  const [headHash, hmac] = ['headHash', 'hmac'].map((name) => hashFromHex(stringOf(member(bytes, name))));
  return seq && /^\d+$/.test(toText(seq)) && Number(toText(seq)) < 2 ** 53 && headHash && hmac ? { seq: Number(toText(seq)), headHash, hmac } : null;
}
