// The zip container (PKWARE's APPNOTE): its central directory, and its entries' bytes.

import { join, rawToText, startsWith, toRaw, view } from './bytes.js';
import { updateCRC } from './crc.js';
import { Refusal, refuseUnless } from './errors.js';
import {
  ambiguous,
  checkLayout,
  descriptorSignature,
  findDirectory,
  flagDescriptor,
  holdsChainsName,
  notZip,
  secondNamesIn,
  widen,
} from './ziplayout.js';
import { piecesOf, smallPieces } from './stream.js';

/**
 * @typedef {object} ZipEntry
 * @property {string} name raw
 * @property {boolean} hasChainsSecondName whether the chain's name occurs in the extra fields of either header
 * @property {string[]} secondNames raw, from the Unicode Path fields of both headers
 * @property {number} system the operating system that made it, which gives the attributes their meaning
 * @property {number} attributes
 * @property {number} flags
 * @property {number} method
 * @property {number} crc
 * @property {number} packedSize of its data in the zip
 * @property {number} size of its data once inflated
 * @property {number} offset of its local header
 * @property {number} start of its data
 */

const directoryHeaderSize = 46;

// The two methods of compression that a pack can use.
const stored = 0;
const deflated = 8;

/**
 * Reads the central directory, and refuses a zip whose layout breaks a rule.
 * @param {Blob} file
 * @returns {Promise<ZipEntry[]>}
 */
export async function listZip(file) {
  const { count, directory, offset: directoryOffset } = await findDirectory(file);
  const entries = [];
  let at = 0;
  while (at < directory.length) {
    const nameStart = at + directoryHeaderSize;
    refuseUnless(
      entries.length < count && nameStart <= directory.length && startsWith(directory, 'PK\x01\x02', at),
      notZip,
    );
    const header = view(directory.subarray(at));
    const narrowPackedSize = header.getUint32(20, true);
    const narrowSize = header.getUint32(24, true);
    const nameLength = header.getUint16(28, true);
    const extraLength = header.getUint16(30, true);
    const commentLength = header.getUint16(32, true);
    const disk = header.getUint16(34, true);
    const narrowOffset = header.getUint32(42, true);

    const nameEnd = nameStart + nameLength;
    const extraEnd = nameEnd + extraLength;
    const extra = directory.subarray(nameEnd, extraEnd);
    const [size, packedSize, offset] = widen(extra, [narrowSize, narrowPackedSize, narrowOffset]);
    entries.push({
      name: toRaw(directory.subarray(nameStart, nameEnd)),
      hasChainsSecondName: holdsChainsName(extra),
      secondNames: secondNamesIn(extra),
      system: header.getUint8(5),
      flags: header.getUint16(8, true),
      method: header.getUint16(10, true),
      crc: header.getUint32(16, true),
      attributes: header.getUint32(38, true),
      size,
      packedSize,
      offset,
      start: 0, // checkLayout sets it
    });
    at = extraEnd + commentLength;
    refuseUnless(at <= directory.length && disk === 0, notZip);
  }
  refuseUnless(entries.length === count, notZip);
  await checkLayout(file, entries, directoryOffset);
  return entries;
}

/**
 * Gives the bytes of a deflate stream.
 * The browser itself refuses bytes after the stream's end, as browser.js makes sure.
 * @param {Blob} packed
 * @param {string} damaged the message with which a bad stream is refused
 */
export async function* inflate(packed, damaged) {
  const source = piecesOf(packed);
  /** @type {ReadableStream<BufferSource>} */
  const input = new ReadableStream({
    async pull(controller) {
      const next = await source.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
  });
  const reader = input.pipeThrough(new DecompressionStream('deflate-raw')).getReader();
  try {
    for (;;) {
      const next = await reader.read();
      if (next.done) break;
      yield* smallPieces(next.value);
    }
  } catch (error) {
    throw error instanceof TypeError ? new Refusal(damaged) : error;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * Gives an entry's bytes, and refuses the zip at their end if they are not those promised.
 * @param {Blob} file
 * @param {ZipEntry} entry
 */
export async function* readEntry(file, entry) {
  const name = rawToText(entry.name);
  const damaged = `"${name}" in the zip is damaged. Get the pack again.`;
  refuseUnless(
    entry.method === stored || entry.method === deflated,
    `"${name}" in the zip is neither stored nor deflated. Zip it again in the usual way.`,
  );
  const packed = file.slice(entry.start, entry.start + entry.packedSize);
  // A tool that reads from the front ends such an entry at the first thing that looks like a descriptor.
  const endsAtSignature = entry.method === stored && entry.flags & flagDescriptor;
  let size = 0;
  let crc = 0;
  let recent = new Uint8Array(0);
  const pieces = entry.method === stored ? piecesOf(packed) : inflate(packed, damaged);
  for await (const piece of pieces) {
    size += piece.length;
    refuseUnless(size <= entry.size, damaged);
    if (endsAtSignature) {
      // A signature can begin in the piece before.
      recent = join([recent.subarray(-3), piece]);
      refuseUnless(!toRaw(recent).includes(descriptorSignature), ambiguous(`some would end its entry "${name}" early`));
    }
    crc = updateCRC(crc, piece);
    yield piece;
  }
  refuseUnless(size === entry.size && crc === entry.crc, damaged);
}
