// The rules that give every byte of a zip one meaning (6.2), so that no unzip tool finds other entries in it.

/** @import { Bytes } from './bytes.js' */
/** @import { ZipEntry } from './zip.js' */
import { MiB, rawToText, readBlob, startsWith, toRaw, view } from './bytes.js';
import { refuseUnless } from './errors.js';

export const flagEncrypted = 1;
/** An entry with this flag has its checksum and sizes in a data descriptor, after its data. */
export const flagDescriptor = 8;
export const descriptorSignature = 'PK\x07\x08';
export const notZip = 'The pack is not a whole zip file. It may have been cut off or changed on its way: get it again.';

// The sizes of the zip's records, without their parts of variable length.
const endSize = 22;
const zip64EndSize = 56;
const locatorSize = 20;
const localHeaderSize = 30;

// A field that is all ones says that the true number is in a zip64 record or field.
const allOnes16 = 0xffff;
const allOnes32 = 0xffffffff;

// The ids of the extra fields that matter here.
const zip64FieldID = 1;
const unicodePathID = 0x7075;

/**
 * The refusal of a zip that tools could read in different ways.
 * @param {string} why
 */
export const ambiguous = (why) =>
  `Unzip tools may not all show the same records for this zip: ${why}. Ask for the pack as "anchorlog pack" wrote it.`;

/**
 * Reads a field of 64 bits. A number that is too large to be exact is also too large to lie in a file.
 * @param {DataView} fields
 * @param {number} at
 */
const readUint64 = (fields, at) => Number(fields.getBigUint64(at, true));

/**
 * @param {Blob} file
 * @param {number} at
 * @param {number} length
 */
async function readAt(file, at, length) {
  refuseUnless(at >= 0 && at + length <= file.size, notZip);
  return readBlob(file.slice(at, at + length));
}

/**
 * What an end record says of the central directory.
 * @typedef {object} Place
 * @property {number} count of its entries
 * @property {number} size
 * @property {number} offset
 * @property {number} end where the end record starts, and so where the directory has to end
 */

/**
 * Reads the zip64 end record and its locator, which have to lie just before the ordinary end record and agree with it.
 * @param {Blob} file
 * @param {Place} narrow what the ordinary end record says
 * @returns {Promise<Place>}
 */
async function readZip64End(file, narrow) {
  const end = narrow.end - locatorSize - zip64EndSize;
  const bytes = await readAt(file, end, zip64EndSize + locatorSize);

  const record = view(bytes);
  const restOfRecordSize = readUint64(record, 4);
  const diskNumbers = readUint64(record, 16);
  const countOnThisDisk = readUint64(record, 24);
  const wide = { count: readUint64(record, 32), size: readUint64(record, 40), offset: readUint64(record, 48), end };

  const locator = view(bytes.subarray(zip64EndSize));
  const recordDisk = locator.getUint32(4, true);
  const recordOffset = readUint64(locator, 8);

  const inPlace = startsWith(bytes, 'PK\x06\x06') && restOfRecordSize === zip64EndSize - 12 && recordOffset === end;
  const oneDisk = recordDisk === 0 && diskNumbers === 0 && countOnThisDisk === wide.count;
  const agrees =
    [wide.count, allOnes16].includes(narrow.count) &&
    [wide.size, allOnes32].includes(narrow.size) &&
    [wide.offset, allOnes32].includes(narrow.offset);
  refuseUnless(inPlace && oneDisk && agrees, ambiguous('its two end records disagree'));
  return wide;
}

/**
 * Rules 1 and 2: finds the end record, and returns the central directory that it points to.
 * @param {Blob} file
 */
export async function findDirectory(file) {
  // Only a comment can follow the end record, and its length has 16 bits.
  const tailStart = Math.max(0, file.size - endSize - allOnes16);
  const tail = await readBlob(file.slice(tailStart));
  const at = toRaw(tail).lastIndexOf('PK\x05\x06');
  refuseUnless(at >= 0 && at + endSize <= tail.length, notZip);

  const record = view(tail.subarray(at));
  const diskNumbers = record.getUint32(4, true);
  const countOnThisDisk = record.getUint16(8, true);
  let place = {
    count: record.getUint16(10, true),
    size: record.getUint32(12, true),
    offset: record.getUint32(16, true),
    end: tailStart + at,
  };
  const commentLength = record.getUint16(20, true);
  refuseUnless(endSize + commentLength === record.byteLength, ambiguous('it does not end where it says that it does'));
  refuseUnless(diskNumbers === 0 && countOnThisDisk === place.count, ambiguous('it says that it has further parts'));

  const hasLocator =
    place.end >= locatorSize && startsWith(await readAt(file, place.end - locatorSize, 4), 'PK\x06\x07');
  if (hasLocator) place = await readZip64End(file, place);
  const { count, size, offset, end } = place;
  refuseUnless(
    count <= 20000 && size <= 64 * MiB,
    'The zip has more entries than a pack can: the limit is 20,000. Ask for the pack alone.',
  );
  refuseUnless(offset + size === end, ambiguous('its directory is not where it says, as when two zips are joined'));
  return { count, offset, directory: await readAt(file, offset, size) };
}

/**
 * The content of each of a header's extra fields that has the id.
 * @param {Bytes} extra
 * @param {number} id
 */
function extraFields(extra, id) {
  const fields = [];
  let at = 0;
  // Each field starts with two bytes of id and two of length.
  while (at + 4 <= extra.length) {
    const header = view(extra.subarray(at));
    const end = at + 4 + header.getUint16(2, true);
    if (header.getUint16(0, true) === id) fields.push(extra.subarray(at + 4, end));
    at = end;
  }
  return fields;
}

/**
 * The raw names in a header's Unicode Path fields, which some tools take in place of the entry's own.
 * @param {Bytes} extra
 */
export function secondNamesIn(extra) {
  // A version and a checksum come before the name.
  const names = extraFields(extra, unicodePathID).map((field) => toRaw(field.subarray(5)));
  return names.filter((name) => name !== '');
}

/**
 * Replaces each number that is all ones with the next one from the zip64 field.
 * @param {Bytes} extra
 * @param {number[]} numbers
 */
export function widen(extra, numbers) {
  const zip64Fields = extraFields(extra, zip64FieldID);
  refuseUnless(zip64Fields.length <= 1, ambiguous('a header has two zip64 fields'));
  let rest = zip64Fields.at(0) ?? new Uint8Array(0);
  return numbers.map((number) => {
    if (number !== allOnes32 || rest.length < 8) return number;
    const wide = readUint64(view(rest), 0);
    rest = rest.subarray(8);
    return wide;
  });
}

/**
 * Whether a data descriptor agrees with the directory.
 * It has a checksum and two sizes of 4 or 8 bytes each, and may start with a signature.
 * @param {Bytes} descriptor
 * @param {ZipEntry} entry
 */
function descriptorAgrees(descriptor, { crc, packedSize, size }) {
  const hasSignature = [16, 24].includes(descriptor.length) && startsWith(descriptor, descriptorSignature);
  const fields = view(descriptor.subarray(hasSignature ? 4 : 0));
  if (![12, 20].includes(fields.byteLength) || fields.getUint32(0, true) !== crc) return false;
  if (fields.byteLength === 12) return fields.getUint32(4, true) === packedSize && fields.getUint32(8, true) === size;
  return readUint64(fields, 4) === packedSize && readUint64(fields, 12) === size;
}

/**
 * Rule 4: holds an entry's local header and data descriptor against the directory.
 * It also fills in what only the local header tells: where the data starts, and any further second names.
 * @param {Blob} file
 * @param {ZipEntry} entry
 * @param {number} next where the next entry, or else the directory, starts
 */
async function checkLocal(file, entry, next) {
  const refusal = (/** @type {string} */ why) => ambiguous(`its entry "${rawToText(entry.name.slice(0, 200))}" ${why}`);
  const contradicts = refusal('contradicts the directory');
  const bytes = await readAt(file, entry.offset, localHeaderSize);
  refuseUnless(startsWith(bytes, 'PK\x03\x04'), contradicts);

  const header = view(bytes);
  const flags = header.getUint16(6, true);
  const method = header.getUint16(8, true);
  const crc = header.getUint32(14, true);
  const narrowPackedSize = header.getUint32(18, true);
  const narrowSize = header.getUint32(22, true);
  const nameLength = header.getUint16(26, true);
  const extraLength = header.getUint16(28, true);
  const nameAndExtra = await readAt(file, entry.offset + localHeaderSize, nameLength + extraLength);
  const name = toRaw(nameAndExtra.subarray(0, nameLength));
  const extra = nameAndExtra.subarray(nameLength);

  const flagsDiffer = (flags ^ entry.flags) & (flagEncrypted | flagDescriptor);
  refuseUnless(name === entry.name && method === entry.method && !flagsDiffer, contradicts);

  const hasDescriptor = (entry.flags & flagDescriptor) !== 0;
  /**
   * With a descriptor, the local header may leave a number at zero.
   * @param {number} local
   * @param {number} listed
   */
  const agrees = (local, listed) => local === listed || (hasDescriptor && local === 0);
  const [size, packedSize] = widen(extra, [narrowSize, narrowPackedSize]);
  refuseUnless(agrees(size, entry.size) && agrees(packedSize, entry.packedSize) && agrees(crc, entry.crc), contradicts);

  entry.start = entry.offset + localHeaderSize + nameAndExtra.length;
  entry.hasChainsSecondName ||= holdsChainsName(extra);
  entry.secondNames.push(...secondNamesIn(extra));

  const end = entry.start + entry.packedSize;
  const longestDescriptor = hasDescriptor ? 24 : 0;
  refuseUnless(
    end <= next && next - end <= longestDescriptor,
    refusal('overlaps the next, or is followed by bytes that belong to no entry'),
  );
  if (hasDescriptor) {
    const descriptor = await readAt(file, end, next - end);
    refuseUnless(descriptorAgrees(descriptor, entry), contradicts);
  }
}

/**
 * Whether the chain's name occurs anywhere in a header's extra fields, in any case.
 * @param {Bytes} extra
 */
export const holdsChainsName = (extra) => /audit\.jsonl/i.test(toRaw(extra));

/**
 * Rules 3 and 4: the entries fill the file up to the directory, with no gap and no overlap.
 * @param {Blob} file
 * @param {ZipEntry[]} entries
 * @param {number} directoryOffset
 */
export async function checkLayout(file, entries, directoryOffset) {
  const inOrder = [...entries].sort((a, b) => a.offset - b.offset);
  const offsets = [...inOrder.map(({ offset }) => offset), directoryOffset];
  refuseUnless(offsets[0] === 0, ambiguous('it starts with bytes that belong to no entry'));
  for (const [i, entry] of inOrder.entries()) await checkLocal(file, entry, offsets[i + 1]);
}
