// The files of a pack, and the rules on names that make every tool find the same chain in it (6.1, 6.2).

/** @import { Bytes } from './bytes.js' */
/** @import { Gap } from './gapfile.js' */
/** @import { Progress } from './stream.js' */
/** @import { ZipEntry } from './zip.js' */
import { MiB, fromRaw, rawToText, toHex } from './bytes.js';
import { refuseUnless } from './errors.js';
import { gapFileLimit, gapFileName, parseGaps } from './gapfile.js';
import { isJSONObject, members, stringOf } from './json.js';
import { ambiguous, flagDescriptor, flagEncrypted } from './ziplayout.js';
import { sha256 } from './sha256.js';
import { gather, yieldToBrowser } from './stream.js';
import { parseTimestamp, toSeconds } from './time.js';
import { listZip, readEntry } from './zip.js';

/** The numbers of the systems whose zips have MS-DOS attributes. */
const dosSystems = [0, 11, 14];
const dosFolderAttribute = 0x10;
/** The Unix file types that are allowed: none at all, and a regular file. */
const regularUnixTypes = [0, 8];

/** The files that macOS and Windows add when somebody zips a folder again. */
const clutter = /(^|\/)(__MACOSX(\/|$)|(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$)/;

/**
 * Whether an entry's attributes are those of an ordinary file.
 * @param {ZipEntry} entry
 */
function isRegular({ system, attributes }) {
  const unixType = attributes >>> 28;
  const isDOSFolder = dosSystems.includes(system) && (attributes & dosFolderAttribute) !== 0;
  return regularUnixTypes.includes(unixType) && !isDOSFolder;
}

/**
 * The name as the most forgiving file system sees it: in lower case, and without dots or spaces at its end.
 * @param {string} name
 */
function folded(name) {
  let end = name.length;
  while (name[end - 1] === '.' || name[end - 1] === ' ') end--;
  return Array.from(name.slice(0, end), (c) => String.fromCodePoint(c.toLowerCase().codePointAt(0) ?? 0)).join('');
}

/**
 * The entry's name as step 1 leaves it, and whether it is a folder.
 * @param {ZipEntry} entry
 */
function nameOf(entry) {
  const path = rawToText(entry.name).replaceAll('\\', '/').replace(/^\.\//, '');
  const name = path.replace(/\/$/, '');
  return { name, folder: path === '' || path !== name };
}

/** @param {string} name */
const lastPartOf = (name) => name.split(/[/\\]/).at(-1) ?? '';

/** @param {string} text */
const isASCII = (text) => !/[^\0-\x7f]/.test(text);

/**
 * Whether some tool or file system would save a file of this name over the chain.
 * @param {string} name
 */
function looksLikeChain(name) {
  const lastPart = lastPartOf(name);
  // Tools drop control characters, and what follows a semicolon or a colon.
  const printable = lastPart.replace(/[^ -~]/g, '');
  const saved = folded(printable.split(/[;:]/)[0]);
  // The second form is the chain's short name on Windows.
  if (/^audit(\.jsonl|~\d+\.jso)$/.test(saved)) return true;
  // A code page could turn the characters that are not ASCII into those that are missing from the chain's name.
  return !isASCII(lastPart) && /^a?u?d?i?t?\.?j?s?o?n?l?$/.test(saved);
}

/**
 * Whether an entry's second name could be its first in another encoding, and is as harmless.
 * @param {string} first
 * @param {string} second
 */
function isSameName(first, second) {
  if ([...second].some((character) => character < ' ')) return false;
  return isASCII(lastPartOf(first)) ? lastPartOf(second) === lastPartOf(first) : !looksLikeChain(second);
}

/**
 * Refuses the zip if any entry but the chain could be extracted under the chain's name.
 * @param {ZipEntry[]} entries
 * @param {ZipEntry | undefined} chain
 */
function refuseOtherChains(entries, chain) {
  for (const entry of entries) {
    const { name, folder } = nameOf(entry);
    const namesAgree = entry.secondNames.every((second) => isSameName(entry.name, second));
    refuseUnless(namesAgree, ambiguous(`its entry "${name}" has another name too`));
    if (entry === chain) continue;
    refuseUnless(
      !entry.hasChainsSecondName,
      ambiguous(`its entry "${name}" has the name of the chain as its second name`),
    );
    refuseUnless(folder || !looksLikeChain(name), ambiguous(`its entry "${name}" is named like the chain`));
  }
}

/**
 * Whether a name could make a tool write outside the folder into which it unzips.
 * @param {string} name
 */
function escapesFolder(name) {
  if (name === '' || name === '.') return false;
  const hasDrive = /^[\0-\x7f]:/.test(name);
  const hasOddPart = name.split('/').some((part) => part === '' || part === '..' || part === '.');
  return name.includes('\0') || hasDrive || hasOddPart;
}

/**
 * Checks each entry's name, size and type, and returns the files, without folders and clutter.
 * @param {ZipEntry[]} entries
 * @param {number} zipSize
 * @returns {{name: string, entry: ZipEntry}[]}
 */
function listFiles(entries, zipSize) {
  const files = [];
  const seen = new Set();
  let total = 0;
  for (const entry of entries) {
    const { name, folder } = nameOf(entry);
    /** @param {string} why */
    const refusal = (why) => `The zip's entry "${name}" ${why}. Ask for the pack as "anchorlog pack" wrote it.`;
    refuseUnless(!escapesFolder(name), refusal('could lead out of its folder'));
    total += entry.size;
    refuseUnless(total <= 16 * MiB + 100 * zipSize, refusal('unzips to more than 100 times the size of the zip'));
    refuseUnless(!folder || entry.size === 0, refusal('is a folder, and has content'));
    if (folder) continue;
    refuseUnless(isRegular(entry), refusal('is marked as a folder, a link or a device'));
    if (clutter.test(name)) continue;
    refuseUnless(!seen.has(folded(name)), refusal('is there twice'));
    seen.add(folded(name));
    refuseUnless(!(entry.flags & flagEncrypted), refusal('is encrypted'));
    files.push({ name, entry });
  }
  return files;
}

/**
 * Finds the pack's folder, which is the one with the manifest, and returns the files in it.
 * @param {ZipEntry[]} entries
 * @param {number} zipSize
 * @returns {Map<string, ZipEntry>} by name within the pack's folder
 */
function listPack(entries, zipSize) {
  const files = listFiles(entries, zipSize);
  const manifests = files.filter(({ name }) => /^([^/]+\/){0,3}manifest\.json$/.test(name));
  refuseUnless(
    manifests.length > 0,
    'The zip has no manifest.json, so it is not a pack. Ask for one, which "anchorlog pack" makes.',
  );
  refuseUnless(manifests.length === 1, 'The zip holds more than one pack. Check one at a time.');
  const root = manifests[0].name.slice(0, -'manifest.json'.length);
  for (const { name } of files) {
    refuseUnless(
      name.startsWith(root),
      `The zip's entry "${name}" lies outside the pack's folder. Zip that folder alone.`,
    );
  }
  const pack = new Map(files.map(({ name, entry }) => [name.slice(root.length), entry]));
  refuseOtherChains(entries, pack.get('audit.jsonl'));
  return pack;
}

/**
 * Returns the ids that a pack holds (9.3), which are those with a file in their folder. Nothing vouches for them.
 * @param {Map<string, ZipEntry>} files
 */
const idsAmong = (files) => new Set([...files.keys()].flatMap((name) => /^anchors\/([0-9a-f]{64})\//.exec(name)?.[1] ?? []));

/**
 * Returns the ids that a zip holds, and reads none of its files. It throws a Refusal if the names are not a pack's.
 * @param {Blob} file
 */
export const idsInZip = async (file) => idsAmong(listPack(await listZip(file), file.size));

/** The files of a zip that has passed the rules. Get one from openPack. */
export class Pack {
  /** Whether the pack has the format that can leave records out (10.2). */
  allowsGaps = false;
  /** @type {Gap[]} empty until readGaps is called */
  gaps = [];
  /** @type {number | null} from when its maker says that the pack is, in seconds */
  start = null;

  #file;
  #entries;
  #progress;
  /** @type {Set<string>} the names of the files that the audit has opened */
  #read = new Set();

  /**
   * @param {Blob} file
   * @param {Map<string, ZipEntry>} entries
   * @param {Progress} progress
   */
  constructor(file, entries, progress) {
    this.#file = file;
    this.#entries = entries;
    this.#progress = progress;
  }

  /** @param {string} name */
  has(name) {
    return this.#entries.has(name);
  }

  /**
   * A file's whole name in the zip, if it is there.
   * @param {string} name
   */
  pathOf(name) {
    const entry = this.#entries.get(name);
    return entry && nameOf(entry).name;
  }

  /** The ids that the pack holds (9.3). */
  ids() {
    return idsAmong(this.#entries);
  }

  /** The ids of the installs for which the pack seems to have lookups. Nothing vouches for them. */
  installs() {
    return [...this.#entries.keys()].flatMap((name) => /^anchors\/([0-9a-f]{64})\/\w+\.lookup$/.exec(name)?.[1] ?? []);
  }

  /**
   * Gives a file's bytes, and reports progress under the name of a step. A missing file is an empty one.
   * @param {string} name
   * @param {string} step
   * @returns {AsyncGenerator<Bytes>}
   */
  async *pieces(name, step) {
    const entry = this.#entries.get(name);
    if (!entry) return;
    this.#read.add(name);
    let done = 0;
    for await (const piece of readEntry(this.#file, entry)) {
      done += piece.length;
      this.#progress(step, done / entry.size);
      yield piece;
    }
  }

  /**
   * The file, or null if it is over the limit.
   * @param {string} name
   * @param {number} limit
   */
  async whole(name, limit) {
    const size = this.#entries.get(name)?.size ?? 0;
    if (size > limit) return null;
    return gather(this.pieces(name, 'Opening the pack'), limit);
  }

  /** Reads the gaps, if the format has any. Like the chain, a faulty file refuses an audit, and not the opening of the pack (9.6). */
  async readGaps() {
    if (this.allowsGaps && this.gaps.length === 0) this.gaps = await parseGaps(await this.whole(gapFileName, gapFileLimit));
  }

  /** The files at which the audit has not looked. */
  unread() {
    return [...this.#entries.keys()].filter((name) => !this.#read.has(name));
  }
}

/**
 * Rule 5: reads each entry that has a data descriptor.
 * Some tools find the end of such an entry by reading it, so it has to be sound even if the audit has no use for it.
 * @param {Blob} file
 * @param {ZipEntry[]} entries
 * @param {Progress} progress
 */
async function checkEntriesWithDescriptors(file, entries, progress) {
  for (const entry of entries.filter(({ flags }) => flags & flagDescriptor)) {
    let done = 0;
    for await (const piece of readEntry(file, entry)) {
      done += piece.length;
      progress('Opening the pack', done / entry.size);
      await yieldToBrowser();
    }
  }
}

/**
 * Returns the pack's start (10.2), if the manifest gives one.
 * @param {Bytes} manifest
 */
function startIn(manifest) {
  const text = stringOf(members(manifest, 'since', Infinity).at(-1)) ?? '';
  const start = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/.test(text) ? parseTimestamp(text) : null;
  return start === null ? null : toSeconds(start);
}

/**
 * Opens a zip as a pack, or throws a Refusal.
 * @param {Blob} file
 * @param {Progress} progress
 */
export async function openPack(file, progress) {
  const entries = await listZip(file);
  const files = listPack(entries, file.size);
  // The audit always reads the chain, which is too large to read twice.
  const allButChain = entries.filter((entry) => entry !== files.get('audit.jsonl'));
  await checkEntriesWithDescriptors(file, allButChain, progress);
  const pack = new Pack(file, files, progress);
  const manifest = await pack.whole('manifest.json', 16 * MiB);
  const format = manifest && isJSONObject(manifest) && stringOf(members(manifest, 'format', Infinity).at(-1));
  if (format === 'anchorlog/pack/v1') return pack;
  refuseUnless(
    manifest && (format === 'anchorlog/pack/v2' || format === 'anchorlog/pack/v3'),
    'The manifest is not that of an anchorlog/pack/v1, v2 or v3. A newer pack needs a newer verifier.',
  );
  refuseUnless(pack.has(gapFileName), `The pack lacks its file ${gapFileName}. Ask for the pack as "anchorlog pack" wrote it.`);
  pack.allowsGaps = true;
  pack.start = startIn(manifest);
  return pack;
}

/**
 * The start of the names of an install's files for a log.
 * @param {string} id
 * @param {string} origin
 */
export const anchorName = (id, origin) => `anchors/${id}/${toHex(sha256(fromRaw(origin))).slice(0, 16)}`;
