// Bytes and their spellings (1.3). Formats are parsed as "raw" strings, with one character for each
// byte, so that no decoder can mend or drop anything that is signed.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

export const KiB = 1024;
export const MiB = 1024 * KiB;

export const tab = 0x09;
export const lineFeed = 0x0a;
export const carriageReturn = 0x0d;
export const space = 0x20;

/**
 * Returns the raw string of some bytes. It works in pieces, since a call takes only so many arguments.
 * @param {Bytes} bytes
 */
export function toRaw(bytes) {
  if (bytes.length <= 8192) return /** @type {string} */ (Reflect.apply(String.fromCharCode, null, bytes));
  let raw = '';
  for (let i = 0; i < bytes.length; i += 8192) {
    raw += Reflect.apply(String.fromCharCode, null, bytes.subarray(i, i + 8192));
  }
  return raw;
}

/**
 * @param {string} raw
 * @returns {Bytes}
 */
export function fromRaw(raw) {
  const bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return bytes;
}

const lenientDecoder = new TextDecoder('utf-8', { ignoreBOM: true });
const strictDecoder = new TextDecoder('utf-8', { ignoreBOM: true, fatal: true });

/**
 * @param {string} text
 * @returns {Bytes}
 */
export const fromText = (text) => new TextEncoder().encode(text);

/**
 * Decodes UTF-8, with U+FFFD for what is not.
 * @param {Bytes} bytes
 */
export const toText = (bytes) => lenientDecoder.decode(bytes);

/** @param {string} raw */
export const rawToText = (raw) => toText(fromRaw(raw));

/** @param {Bytes} bytes */
export function isUTF8(bytes) {
  try {
    strictDecoder.decode(bytes);
    return true;
  } catch {
    return false;
  }
}

/**
 * Whether the bytes are empty, or hold only what Unicode calls white space.
 * @param {Bytes} bytes
 */
export const isWhiteSpace = (bytes) => !/\P{White_Space}/u.test(toText(bytes));

/**
 * Returns a file of ordinary text (1.3) as UTF-8. A byte-order mark names the file's encoding, and is dropped.
 * @param {Bytes} bytes
 */
export function ordinaryText(bytes) {
  if (startsWith(bytes, '\xef\xbb\xbf')) return bytes.subarray(3);
  if (startsWith(bytes, '\xff\xfe')) return fromText(new TextDecoder('utf-16le').decode(bytes));
  if (startsWith(bytes, '\xfe\xff')) return fromText(new TextDecoder('utf-16be').decode(bytes));
  return bytes;
}

/**
 * @param {Bytes} bytes
 * @param {string} raw
 */
export function startsWith(bytes, raw, at = 0) {
  for (let i = 0; i < raw.length; i++) if (bytes[at + i] !== raw.charCodeAt(i)) return false;
  return true;
}

/**
 * @param {Bytes} a
 * @param {Bytes} b
 */
export function equal(a, b) {
  let difference = a.length ^ b.length;
  for (let i = 0; i < a.length; i++) difference |= a[i] ^ b[i];
  return difference === 0;
}

/**
 * @param {(Bytes | string)[]} parts bytes, or raw strings
 * @returns {Bytes}
 */
export function join(parts) {
  const whole = new Uint8Array(parts.reduce((n, part) => n + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(typeof part === 'string' ? fromRaw(part) : part, at);
    at += part.length;
  }
  return whole;
}

/** @param {Bytes} bytes */
export const toHex = (bytes) => Array.from(bytes, (b) => b.toString(16).padStart(2, '0')).join('');

/**
 * @param {string} hex that is known to be hex
 * @returns {Bytes}
 */
export function fromHex(hex) {
  const bytes = new Uint8Array(hex.length / 2);
  // The low four bits of a digit's code are its value. A letter of either case has bit 6 set, and is worth 9 more.
  const digit = (/** @type {number} */ code) => (code & 15) + 9 * (code >> 6);
  for (let i = 0; i < bytes.length; i++) {
    bytes[i] = (digit(hex.charCodeAt(2 * i)) << 4) | digit(hex.charCodeAt(2 * i + 1));
  }
  return bytes;
}

/**
 * @param {string | null} text
 * @returns {Bytes | null} the value of 64 hex digits of either case
 */
export const hashFromHex = (text) => (text !== null && /^[0-9a-fA-F]{64}$/.test(text) ? fromHex(text) : null);

/** The value of each byte as a hex digit of either case, or -1. */
const hexValues = Int8Array.from({ length: 256 }, (_, byte) => '0123456789abcdef'.indexOf(String.fromCharCode(byte).toLowerCase()));

/**
 * Returns the value of the 64 hex digits at an offset, or null if they are not all there.
 * @param {Bytes} bytes
 * @param {number} at
 * @returns {Bytes | null}
 */
export function hashAt(bytes, at) {
  if (at + 64 > bytes.length) return null;
  const hash = new Uint8Array(32);
  for (let i = 0; i < 32; i++) {
    const high = hexValues[bytes[at + 2 * i]];
    const low = hexValues[bytes[at + 2 * i + 1]];
    if (high < 0 || low < 0) return null;
    hash[i] = 16 * high + low;
  }
  return hash;
}

/** @param {Bytes} bytes */
export const toBase64 = (bytes) => btoa(toRaw(bytes));

/**
 * Reads padded base64, ignoring its unused bits.
 * @param {string} text
 * @returns {Bytes | null}
 */
export function fromBase64(text) {
  const isBase64 = text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text);
  return isBase64 ? fromRaw(atob(text)) : null;
}

/**
 * @param {bigint} n
 * @returns {Bytes} 8 bytes, big-endian
 */
export function uint64(n) {
  const bytes = new Uint8Array(8);
  new DataView(bytes.buffer).setBigUint64(0, n);
  return bytes;
}

/** @param {Bytes} bytes */
export const view = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/**
 * @param {Blob} blob
 * @returns {Promise<Bytes>}
 */
export const readBlob = async (blob) => new Uint8Array(await blob.arrayBuffer());
