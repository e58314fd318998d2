// The zip container (PKWARE's APPNOTE): its central directory, and its entries' bytes.

/** @import { Bytes } from './bytes.js' */
import { join, rawToText, startsWith, toRaw, view } from './bytes.js';
import { Refusal, readable } from './errors.js';
import { checkLayout, descriptorSignature, findDirectory, flagDescriptor, holdsChainsName, notZip, secondNamesIn, twoFaced, widen } from './layout.js';
import { cut, piecesOf } from './stream.js';

/**
 * @typedef {object} ZipEntry
 * @property {string} name raw
 * @property {boolean} hasChainsSecondName in the extra fields of either header
 * @property {string[]} secondNames raw, from the Unicode Path fields of both headers
 * @property {number} system the one that made it
 * @property {number} attributes
 * @property {number} flags
 * @property {number} method
 * @property {number} crc
 * @property {number} packedSize
 * @property {number} size
 * @property {number} offset of its local header
 * @property {number} start of its data
 */

/** @param {Blob} file @returns {Promise<ZipEntry[]>} */
export async function listZip(file) {
  const { count, directory, offset: directoryOffset } = await findDirectory(file);
  const entries = [];
  for (let at = 0; at < directory.length; ) {
    readable(entries.length < count && at + 46 <= directory.length && startsWith(directory, 'PK\x01\x02', at), notZip);
    const header = view(directory.subarray(at));
    const nameEnd = at + 46 + header.getUint16(28, true), extraEnd = nameEnd + header.getUint16(30, true);
    const extra = directory.subarray(nameEnd, extraEnd);
    const [size, packedSize, offset] = widen(extra, [24, 20, 42].map((field) => header.getUint32(field, true)));
    entries.push({
      name: toRaw(directory.subarray(at + 46, nameEnd)),
      hasChainsSecondName: holdsChainsName(extra),
      secondNames: secondNamesIn(extra),
      system: header.getUint8(5),
      flags: header.getUint16(8, true),
      method: header.getUint16(10, true),
      crc: header.getUint32(16, true),
      attributes: header.getUint32(38, true),
      size, packedSize, offset,
      start: 0,
    });
    at = extraEnd + header.getUint16(32, true);
    const disk = header.getUint16(34, true);
    readable(at <= directory.length && disk === 0, notZip);
  }
  readable(entries.length === count, notZip);
  await checkLayout(file, entries, directoryOffset);
  return entries;
}

const crcTable = Int32Array.from({ length: 256 }, (_, n) => {
  for (let i = 0; i < 8; i++) n = n & 1 ? 0xedb88320 ^ (n >>> 1) : n >>> 1;
  return n;
});

/** @param {number} crc @param {Bytes} bytes */
function updateCRC(crc, bytes) {
  let c = ~crc;
  for (let i = 0; i < bytes.length; i++) c = crcTable[(c ^ bytes[i]) & 255] ^ (c >>> 8);
  return ~c >>> 0;
}

/** The browser itself refuses bytes after the end of the stream, as browser.js makes sure. @param {Blob} packed @param {string} damaged */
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
    for (let next; !(next = await reader.read()).done; ) yield* cut(next.value);
  } catch (error) {
    throw error instanceof TypeError ? new Refusal(damaged) : error;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Gives an entry's bytes, and refuses the zip at their end if they are not those promised. @param {Blob} file @param {ZipEntry} entry */
export async function* readEntry(file, entry) {
  const name = rawToText(entry.name), damaged = `"${name}" in the zip is damaged. Get the pack again.`;
  readable(entry.method === 0 || entry.method === 8, `"${name}" in the zip is neither stored nor deflated. Zip it again in the usual way.`);
  const packed = file.slice(entry.start, entry.start + entry.packedSize);
  const endsAtSignature = entry.method === 0 && entry.flags & flagDescriptor;
  let size = 0, crc = 0;
  let recent = new Uint8Array(0);
  for await (const piece of entry.method === 0 ? piecesOf(packed) : inflate(packed, damaged)) {
    size += piece.length;
    readable(size <= entry.size, damaged);
    if (endsAtSignature) {
      // A signature can begin in the piece before.
      recent = join([recent.subarray(-3), piece]);
      readable(!toRaw(recent).includes(descriptorSignature), twoFaced(`some would end its entry "${name}" early`));
    }
    crc = updateCRC(crc, piece);
    yield piece;
  }
  readable(size === entry.size && crc === entry.crc, damaged);
}
