// CRC-32, the checksum of a zip's entries.

/** @import { Bytes } from './bytes.js' */
import { view } from './bytes.js';

/** At 256·n + byte is the remainder of that byte with n zero bytes after it. That lets eight bytes be taken in one step. */
const table = Int32Array.from({ length: 8 * 256 }, (_, at) => {
  const bits = 8 * (1 + (at >> 8));
  let remainder = at & 255;
  for (let i = 0; i < bits; i++) remainder = remainder & 1 ? 0xedb88320 ^ (remainder >>> 1) : remainder >>> 1;
  return remainder;
});

/**
 * The remainder of four bytes, of which the first is the word's lowest.
 * @param {number} word
 * @param {number} zeros how many zero bytes follow them
 */
function remainderOf(word, zeros) {
  const at = 256 * zeros;
  const firstTwo = table[at + 768 + (word & 255)] ^ table[at + 512 + ((word >>> 8) & 255)];
  return firstTwo ^ table[at + 256 + ((word >>> 16) & 255)] ^ table[at + (word >>> 24)];
}

/**
 * @param {number} crc that of the bytes so far, which is 0 at the start
 * @param {Bytes} bytes the next ones
 */
export function updateCRC(crc, bytes) {
  const words = view(bytes);
  let state = ~crc;
  let at = 0;
  for (; at + 8 <= bytes.length; at += 8) {
    state = remainderOf(state ^ words.getInt32(at, true), 4) ^ remainderOf(words.getInt32(at + 4, true), 0);
  }
  for (; at < bytes.length; at++) state = table[(state ^ bytes[at]) & 255] ^ (state >>> 8);
  return ~state >>> 0;
}
