// Reading files piece by piece, so that memory stays bounded and the page stays alive.

/** @import { Bytes } from './bytes.js' */
import { KiB, MiB, join, lineFeed, readBlob, toHex } from './bytes.js';
import { Hasher } from './sha256.js';

/**
 * @typedef {AsyncIterable<Bytes> | Iterable<Bytes>} Pieces
 * @typedef {(step: string, fraction: number) => void} Progress it may throw, to cancel the check
 */

/** When the browser last had its turn, in milliseconds. */
let lastYield = 0;

/**
 * Lets the browser paint and take input, if that is due. It waits for a message, since a hidden tab slows timers down.
 */
export async function yieldToBrowser() {
  if (performance.now() - lastYield < 30) return;
  const { port1, port2 } = new MessageChannel();
  await new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  });
  port1.close();
  lastYield = performance.now();
}

/**
 * Cuts bytes into small pieces, since inflating can make a piece a thousand times larger.
 * @param {Bytes} bytes
 */
export function* smallPieces(bytes) {
  for (let at = 0; at < bytes.length; at += 32 * KiB) yield bytes.subarray(at, at + 32 * KiB);
}

/** @param {Blob} blob */
export async function* piecesOf(blob) {
  for (let at = 0; at < blob.size; at += 4 * MiB) yield* smallPieces(await readBlob(blob.slice(at, at + 4 * MiB)));
}

/**
 * Returns the file's SHA-256 in hex.
 * @param {Blob} file
 * @param {Progress} progress
 */
export async function fingerprint(file, progress) {
  const hasher = new Hasher();
  let done = 0;
  for await (const piece of piecesOf(file)) {
    hasher.add(piece);
    done += piece.length;
    progress("Taking the file's fingerprint", done / file.size);
    await yieldToBrowser();
  }
  return toHex(hasher.finish());
}

/**
 * Joins the pieces, or returns null if they are over the limit. It reads them all in either case.
 * @param {Pieces} pieces
 * @param {number} limit
 */
export async function gather(pieces, limit) {
  const parts = [];
  let size = 0;
  for await (const piece of pieces) {
    size += piece.length;
    if (size <= limit) parts.push(piece);
  }
  return size <= limit ? join(parts) : null;
}

/**
 * @typedef {object} Line
 * @property {Bytes | null} bytes without the LF; null for a line over the limit, which is the last one given
 * @property {boolean} terminated whether it ends with an LF
 */

/**
 * Gives, for each piece, the lines (2.2) that end in it.
 * It reads on after a line over the limit, so that a zip's checksum is still checked.
 * @param {Pieces} pieces
 * @param {number} limit
 * @returns {AsyncGenerator<Line[]>}
 */
export async function* linesOf(pieces, limit) {
  /** @type {Bytes[]} the parts of the line that has not ended yet */
  let held = [];
  let size = 0;
  for await (const piece of pieces) {
    await yieldToBrowser();
    const lines = [];
    let at = 0;
    while (at < piece.length && size <= limit) {
      const end = piece.indexOf(lineFeed, at);
      const part = piece.subarray(at, end < 0 ? piece.length : end);
      at += part.length + 1;
      size += part.length;
      held.push(part);
      if (size > limit) {
        lines.push({ bytes: null, terminated: true });
        held = [];
      } else if (end >= 0) {
        lines.push({ bytes: held.length === 1 ? part : join(held), terminated: true });
        held = [];
        size = 0;
      }
    }
    yield lines;
  }
  if (held.length > 0) yield [{ bytes: join(held), terminated: false }];
}
