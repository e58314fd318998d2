// The rules that give every byte of a zip one meaning (6.2), so that no unzip tool finds other entries in it.

/** @import { Bytes } from './bytes.js' */
/** @import { ZipEntry } from './zip.js' */
import { MiB, rawToText, readBlob, startsWith, toRaw, view } from './bytes.js';
import { readable } from './errors.js';

export const flagEncrypted = 1;
export const flagDescriptor = 8;
export const descriptorSignature = 'PK\x07\x08';
export const notZip = 'The pack is not a whole zip file. It may have been cut off or changed on its way: get it again.';

const [endSize, wideEndSize, locatorSize, localHeaderSize] = [22, 56, 20, 30];
const [allOnes16, allOnes32] = [0xffff, 0xffffffff];

/** @param {string} why */
export const twoFaced = (why) => `Unzip tools may not all show the same records for this zip: ${why}. Ask for the pack as "anchorlog pack" wrote it.`;

/** A number too large to be exact is also too large to lie in a file. @param {DataView} fields @param {number} at */
const wideNumber = (fields, at) => Number(fields.getBigUint64(at, true));

/** @param {Blob} file @param {number} at @param {number} length */
async function readAt(file, at, length) {
  readable(at >= 0 && at + length <= file.size, notZip);
  return readBlob(file.slice(at, at + length));
}

/** @typedef {{count: number, size: number, offset: number, end: number}} Place of the directory, which has to reach to end */

/** @param {Blob} file @param {Place} narrow what the end record says @returns {Promise<Place>} */
async function readWideEnd(file, narrow) {
  const end = narrow.end - locatorSize - wideEndSize;
  const bytes = await readAt(file, end, wideEndSize + locatorSize);
  const record = view(bytes), locator = view(bytes.subarray(wideEndSize));
  const wide = { count: wideNumber(record, 32), size: wideNumber(record, 40), offset: wideNumber(record, 48), end };
  const inPlace = startsWith(bytes, 'PK\x06\x06') && wideNumber(record, 4) === wideEndSize - 12 && wideNumber(locator, 8) === end;
  const oneDisk = locator.getUint32(4, true) === 0 && wideNumber(record, 16) === 0 && wideNumber(record, 24) === wide.count;
  const agrees = [wide.count, allOnes16].includes(narrow.count) &&
    [wide.size, allOnes32].includes(narrow.size) &&
    [wide.offset, allOnes32].includes(narrow.offset);
  readable(inPlace && oneDisk && agrees, twoFaced('its two end records disagree'));
  return wide;
}

/** Rules 1 and 2. @param {Blob} file */
export async function findDirectory(file) {
  const tailStart = Math.max(0, file.size - endSize - allOnes16);
  const tail = await readBlob(file.slice(tailStart));
  const at = toRaw(tail).lastIndexOf('PK\x05\x06');
  readable(at >= 0 && at + endSize <= tail.length, notZip);
  const record = view(tail.subarray(at));
  readable(endSize + record.getUint16(20, true) === record.byteLength, twoFaced('it does not end where it says that it does'));
  let place = { count: record.getUint16(10, true), size: record.getUint32(12, true), offset: record.getUint32(16, true), end: tailStart + at };
  readable(record.getUint32(4, true) === 0 && record.getUint16(8, true) === place.count, twoFaced('it says that it has further parts'));
  const hasLocator = place.end >= locatorSize && startsWith(await readAt(file, place.end - locatorSize, 4), 'PK\x06\x07');
  if (hasLocator) place = await readWideEnd(file, place);
  const { count, size, offset, end } = place;
  readable(count <= 20000 && size <= 64 * MiB, 'The zip has more entries than a pack can: the limit is 20,000. Ask for the pack alone.');
  readable(offset + size === end, twoFaced('its directory is not where it says, as when two zips are joined'));
  return { count, offset, directory: await readAt(file, offset, size) };
}

/** The content of each of a header's extra fields that has the id. @param {Bytes} extra @param {number} id */
function extraFields(extra, id) {
  const fields = [];
  for (let at = 0; at + 4 <= extra.length; ) {
    const header = view(extra.subarray(at)), end = at + 4 + header.getUint16(2, true);
    if (header.getUint16(0, true) === id) fields.push(extra.subarray(at + 4, end));
    at = end;
  }
  return fields;
}

/** The names, raw, in a header's Unicode Path fields. @param {Bytes} extra */
export const secondNamesIn = (extra) => extraFields(extra, 0x7075).map((field) => toRaw(field.subarray(5))).filter((name) => name !== '');

/** Replaces each number that is all ones with the next one from the zip64 field. @param {Bytes} extra @param {number[]} numbers */
export function widen(extra, numbers) {
  const zip64Fields = extraFields(extra, 1);
  readable(zip64Fields.length <= 1, twoFaced('a header has two zip64 fields'));
  let rest = zip64Fields.at(0) ?? new Uint8Array(0);
  return numbers.map((number) => {
    if (number !== allOnes32 || rest.length < 8) return number;
    const wide = wideNumber(view(rest), 0);
    rest = rest.subarray(8);
    return wide;
  });
}

/** @param {Bytes} descriptor @param {ZipEntry} entry */
function describes(descriptor, { crc, packedSize, size }) {
  const signed = [16, 24].includes(descriptor.length) && startsWith(descriptor, descriptorSignature);
  const fields = view(descriptor.subarray(signed ? 4 : 0));
  if (![12, 20].includes(fields.byteLength) || fields.getUint32(0, true) !== crc) return false;
  if (fields.byteLength === 12) return fields.getUint32(4, true) === packedSize && fields.getUint32(8, true) === size;
  return wideNumber(fields, 4) === packedSize && wideNumber(fields, 12) === size;
}

/** Rule 4, which also fills in the entry. @param {Blob} file @param {ZipEntry} entry @param {number} next where the next thing in the file starts */
async function checkLocal(file, entry, next) {
  const refuse = (/** @type {string} */ why) => twoFaced(`its entry "${rawToText(entry.name.slice(0, 200))}" ${why}`);
  const contradicts = refuse('contradicts the directory');
  const bytes = await readAt(file, entry.offset, localHeaderSize), header = view(bytes);
  readable(startsWith(bytes, 'PK\x03\x04'), contradicts);
  const nameLength = header.getUint16(26, true);
  const rest = await readAt(file, entry.offset + localHeaderSize, nameLength + header.getUint16(28, true));
  const extra = rest.subarray(nameLength), described = (entry.flags & flagDescriptor) !== 0;
  const flagsDiffer = (header.getUint16(6, true) ^ entry.flags) & (flagEncrypted | flagDescriptor);
  readable(toRaw(rest.subarray(0, nameLength)) === entry.name && header.getUint16(8, true) === entry.method && !flagsDiffer, contradicts);
  const local = [...widen(extra, [header.getUint32(22, true), header.getUint32(18, true)]), header.getUint32(14, true)];
  readable([entry.size, entry.packedSize, entry.crc].every((number, i) => local[i] === number || (described && local[i] === 0)), contradicts);

  entry.start = entry.offset + localHeaderSize + rest.length;
  entry.hasChainsSecondName ||= holdsChainsName(extra);
  entry.secondNames.push(...secondNamesIn(extra));
  const end = entry.start + entry.packedSize, longestDescriptor = described ? 24 : 0;
  readable(end <= next && next - end <= longestDescriptor, refuse('overlaps the next, or is followed by bytes that belong to no entry'));
  readable(!described || describes(await readAt(file, end, next - end), entry), contradicts);
}

/** @param {Bytes} extra the extra fields of a header */
export const holdsChainsName = (extra) => /audit\.jsonl/i.test(toRaw(extra));

/** Rules 3 and 4. @param {Blob} file @param {ZipEntry[]} entries @param {number} directoryOffset */
export async function checkLayout(file, entries, directoryOffset) {
  const inOrder = [...entries].sort((a, b) => a.offset - b.offset);
  const offsets = [...inOrder.map(({ offset }) => offset), directoryOffset];
  readable(offsets[0] === 0, twoFaced('it starts with bytes that belong to no entry'));
  for (const [i, entry] of inOrder.entries()) await checkLocal(file, entry, offsets[i + 1]);
}
