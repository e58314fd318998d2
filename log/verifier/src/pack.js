// The files of a pack, and the rules that keep a zip from showing two faces (6.1, 6.2).

/** @import { Bytes } from './bytes.js' */
/** @import { Progress } from './stream.js' */
/** @import { ZipEntry } from './zip.js' */
import { MiB, fromRaw, rawToText, toHex } from './bytes.js';
import { readable } from './errors.js';
import { isJSONObject, members, stringOf } from './json.js';
import { flagDescriptor, flagEncrypted, twoFaced } from './layout.js';
import { sha256 } from './sha256.js';
import { breathe, gather } from './stream.js';
import { listZip, readEntry } from './zip.js';

const dos = [0, 11, 14];
const clutter = /(^|\/)(__MACOSX(\/|$)|(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$)/;

/** @param {ZipEntry} entry */
function isRegular({ system, attributes }) {
  const unixType = attributes >>> 28;
  return [0, 8].includes(unixType) && !(dos.includes(system) && attributes & 0x10);
}

/** The name as the most forgiving file system sees it. @param {string} name */
function folded(name) {
  let end = name.length;
  while (name[end - 1] === '.' || name[end - 1] === ' ') end--;
  return Array.from(name.slice(0, end), (c) => String.fromCodePoint(c.toLowerCase().codePointAt(0) ?? 0)).join('');
}

/** The entry's name as step 1 leaves it, and whether it is a folder. @param {ZipEntry} entry */
function nameOf(entry) {
  const path = rawToText(entry.name).replaceAll('\\', '/').replace(/^\.\//, ''), name = path.replace(/\/$/, '');
  return { name, folder: path === '' || path !== name };
}

/** @param {string} name */
const lastPartOf = (name) => name.split(/[/\\]/).at(-1) ?? '';

/** @param {string} text */
const isASCII = (text) => !/[^\0-\x7f]/.test(text);

/** Whether some tool or file system would save a file of this name over the chain. @param {string} name */
function looksLikeChain(name) {
  const lastPart = lastPartOf(name);
  const saved = folded(lastPart.replace(/[^ -~]/g, '').split(/[;:]/)[0]);
  if (/^audit(\.jsonl|~\d+\.jso)$/.test(saved)) return true;
  return !isASCII(lastPart) && /^a?u?d?i?t?\.?j?s?o?n?l?$/.test(saved);
}

/** Whether second could be the first name in another encoding, and is as harmless. @param {string} first @param {string} second */
function isSameName(first, second) {
  if ([...second].some((character) => character < ' ')) return false;
  return isASCII(lastPartOf(first)) ? lastPartOf(second) === lastPartOf(first) : !looksLikeChain(second);
}

/** @param {ZipEntry[]} entries @param {ZipEntry | undefined} chain */
function refuseOtherChains(entries, chain) {
  for (const entry of entries) {
    const { name, folder } = nameOf(entry);
    readable(entry.secondNames.every((second) => isSameName(entry.name, second)), twoFaced(`its entry "${name}" has another name too`));
    if (entry === chain) continue;
    readable(!entry.hasChainsSecondName, twoFaced(`its entry "${name}" has the name of the chain as its second name`));
    readable(folder || !looksLikeChain(name), twoFaced(`its entry "${name}" is named like the chain`));
  }
}

/** @param {ZipEntry[]} entries @param {number} zipSize @returns {Map<string, ZipEntry>} by name within the pack's folder */
function listPack(entries, zipSize) {
  /** @type {[string, ZipEntry][]} */
  const files = [];
  const seen = new Set();
  let total = 0;
  for (const entry of entries) {
    const { name, folder } = nameOf(entry);
    const refuse = (/** @type {string} */ why) => `The zip's entry "${name}" ${why}. Ask for the pack as "anchorlog pack" wrote it.`;
    const escapes = name.includes('\0') || /^[\0-\x7f]:/.test(name) || name.split('/').some((part) => part === '' || part === '..' || part === '.');
    readable(name === '' || name === '.' || !escapes, refuse('could lead out of its folder'));
    total += entry.size;
    readable(total <= 16 * MiB + 100 * zipSize, refuse('unzips to more than 100 times the size of the zip'));
    readable(!folder || entry.size === 0, refuse('is a folder, and has content'));
    if (folder) continue;
    readable(isRegular(entry), refuse('is marked as a folder, a link or a device'));
    if (clutter.test(name)) continue;
    readable(!seen.has(folded(name)), refuse('is there twice'));
    seen.add(folded(name));
    readable(!(entry.flags & flagEncrypted), refuse('is encrypted'));
    files.push([name, entry]);
  }
  const manifests = files.filter(([name]) => /^([^/]+\/){0,3}manifest\.json$/.test(name));
  readable(manifests.length > 0, 'The zip has no manifest.json, so it is not a pack. Ask for one, which "anchorlog pack" makes.');
  readable(manifests.length === 1, 'The zip holds more than one pack. Check one at a time.');
  const root = manifests[0][0].slice(0, -'manifest.json'.length);
  for (const [name] of files) readable(name.startsWith(root), `The zip's entry "${name}" lies outside the pack's folder. Zip that folder alone.`);
  const pack = new Map(files.map(([name, entry]) => [name.slice(root.length), entry]));
  refuseOtherChains(entries, pack.get('audit.jsonl'));
  return pack;
}

export class Pack {
  #file;
  #entries;
  #progress;
  #read = new Set();

  /** @param {Blob} file @param {Map<string, ZipEntry>} entries @param {Progress} progress */
  constructor(file, entries, progress) {
    this.#file = file;
    this.#entries = entries;
    this.#progress = progress;
  }

  /** @param {string} name */
  has(name) {
    return this.#entries.has(name);
  }

  /** A file's whole name in the zip, if it is there. @param {string} name */
  pathOf(name) {
    const entry = this.#entries.get(name);
    return entry && nameOf(entry).name;
  }

  /** The ids of the installs for which the pack seems to have lookups. Nothing vouches for them. */
  installs() {
    return [...this.#entries.keys()].flatMap((name) => /^anchors\/([0-9a-f]{64})\/\w+\.lookup$/.exec(name)?.[1] ?? []);
  }

  /** A missing file is an empty one. @param {string} name @param {string} step @returns {AsyncGenerator<Bytes>} */
  async *pieces(name, step) {
    const entry = this.#entries.get(name);
    if (!entry) return;
    this.#read.add(name);
    let done = 0;
    for await (const piece of readEntry(this.#file, entry)) {
      this.#progress(step, (done += piece.length) / entry.size);
      yield piece;
    }
  }

  /** The file, or null if it is over the limit. @param {string} name @param {number} limit */
  async whole(name, limit) {
    return (this.#entries.get(name)?.size ?? 0) > limit ? null : gather(this.pieces(name, 'Opening the pack'), limit);
  }

  /** The files at which the audit has not looked. */
  unread() {
    return [...this.#entries.keys()].filter((name) => !this.#read.has(name));
  }
}

/**
 * Rule 5: some tools find the end of an entry with a descriptor by reading it, so it has to be sound even if the audit never reads it.
 * @param {Blob} file @param {ZipEntry[]} entries @param {Progress} progress
 */
async function checkDescribed(file, entries, progress) {
  for (const entry of entries.filter(({ flags }) => flags & flagDescriptor)) {
    let done = 0;
    for await (const piece of readEntry(file, entry)) {
      done += piece.length;
      progress('Opening the pack', done / entry.size);
      await breathe();
    }
  }
}

/** @param {Blob} file @param {Progress} progress */
export async function openPack(file, progress) {
  const entries = await listZip(file), files = listPack(entries, file.size);
  // The chain is always read, and is too large to read twice.
  await checkDescribed(file, entries.filter((entry) => entry !== files.get('audit.jsonl')), progress);
  const pack = new Pack(file, files, progress);
  const manifest = await pack.whole('manifest.json', 16 * MiB);
  const format = manifest && isJSONObject(manifest) && stringOf(members(manifest, 'format', Infinity).at(-1));
  readable(format === 'anchorlog/pack/v1', 'The manifest is not that of an anchorlog/pack/v1. A newer pack needs a newer verifier.');
  return pack;
}

/** The start of the names of an install's files for a log. @param {string} id @param {string} origin */
export const anchorName = (id, origin) => `anchors/${id}/${toHex(sha256(fromRaw(origin))).slice(0, 16)}`;
