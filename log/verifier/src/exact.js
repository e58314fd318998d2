// The lines and values of exact formats (1.3).

import { fromBase64, toBase64 } from './bytes.js';
import { malformedUnless } from './errors.js';

/** Takes lines off the front of a raw string. */
export class Cursor {
  /** @param {string} raw */
  constructor(raw) {
    this.raw = raw;
    this.at = 0;
  }

  /** Returns the next line, without its LF. */
  line() {
    const end = this.raw.indexOf('\n', this.at);
    malformedUnless(end >= 0, 'it ends too soon');
    const line = this.raw.slice(this.at, end);
    malformedUnless(!line.includes('\r'), 'it has CR in its line ends, which an editor or a transfer as text adds');
    this.at = end + 1;
    return line;
  }

  /**
   * Takes the next line, which has to be this one.
   * @param {string} line
   */
  expect(line) {
    malformedUnless(this.line() === line, line ? `the line "${line}" is missing` : 'a line is out of place');
  }

  /**
   * Returns the rest of the next line if it has this start.
   * @param {string} start
   */
  optional(start) {
    return this.raw.startsWith(start, this.at) ? this.line().slice(start.length) : null;
  }

  /**
   * Returns the rest of the next line, which has to have this start.
   * @param {string} start
   */
  required(start) {
    const value = this.optional(start);
    malformedUnless(value !== null, `a line that starts with "${start.trim()}" is missing`);
    return value;
  }

  /**
   * Returns the hashes on a run of lines with this start.
   * @param {string} start
   * @param {number} most
   */
  hashes(start, most) {
    const hashes = [];
    while (this.raw.startsWith(start, this.at) && this.raw[this.at] !== '\n') {
      malformedUnless(hashes.length < most, `a proof has more than ${most} hashes`);
      hashes.push(exactHash(this.required(start)));
    }
    return hashes;
  }

  rest() {
    return this.raw.slice(this.at);
  }
}

/**
 * Reads a decimal number below 2^63, with no sign and no leading zero.
 * @param {string} text
 */
export function exactNumber(text) {
  const isNumber = /^(0|[1-9][0-9]{0,18})$/.test(text) && BigInt(text) < 2n ** 63n;
  malformedUnless(isNumber, 'a number is misspelled or too large');
  return BigInt(text);
}

/**
 * Reads a number below 2^53, which a JavaScript number holds exactly.
 * @param {string} text
 */
export function exactCount(text) {
  const n = exactNumber(text);
  malformedUnless(n < 2n ** 53n, 'a number is too large');
  return Number(n);
}

/**
 * Reads base64, in the one spelling that an encoder gives it.
 * @param {string} text
 */
export function exactBase64(text) {
  const bytes = fromBase64(text);
  malformedUnless(bytes && toBase64(bytes) === text, 'some base64 is misspelled');
  return bytes;
}

/** @param {string} text */
export function exactHash(text) {
  const hash = exactBase64(text);
  malformedUnless(hash.length === 32, 'a hash is not 32 bytes');
  return hash;
}

/** @param {string} text */
export function exactHex(text) {
  malformedUnless(/^[0-9a-f]{64}$/.test(text), 'an id or a hash is not 64 lower-case hex digits');
  return text;
}
