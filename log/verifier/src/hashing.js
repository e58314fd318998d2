// Hashes a chain's lines in batches, a little ahead of their reader.

/** @import { Bytes } from './bytes.js' */
/** @import { Batch, Digests } from './digests.js' */
/** @import { Subtree } from './merkle.js' */
/** @import { Line } from './stream.js' */
import { KiB, MiB, join } from './bytes.js';
import { digestBatch } from './digests.js';
import { yieldToBrowser } from './stream.js';
import { Workers } from './workers.js';

/** @typedef {Line & {hash: Bytes, subtree: Subtree}} HashedLine */

/** A batch ends at so many lines, or with the line that takes it to so many bytes. */
export const batchLines = 1024;
const batchBytes = 512 * KiB;
/** The hashing gets no further ahead of the reader than so many batches or bytes, which bounds the memory. */
const batchesAhead = 16;
const bytesAhead = 8 * MiB;

const noBytes = new Uint8Array(0);

/**
 * Regroups lines into batches.
 * @param {AsyncIterable<Line[]>} groups
 */
async function* batchesOf(groups) {
  /** @type {Line[]} */
  let lines = [];
  let size = 0;
  for await (const group of groups) {
    for (const line of group) {
      lines.push(line);
      size += line.bytes?.length ?? 0;
      if (lines.length < batchLines && size < batchBytes) continue;
      yield { lines, size };
      lines = [];
      size = 0;
    }
  }
  if (lines.length > 0) yield { lines, size };
}

/**
 * Returns a function that gives, for one line after another, the position that its leaf has if every line is a record.
 * That is only a forecast, since the reader passes over some lines. The tree notices when it is wrong.
 * @param {{first: number, last: number}[]} gaps in order
 */
function positionCounter(gaps) {
  let records = 0;
  let gapsPassed = 0;
  return () => {
    while (gaps.at(gapsPassed)?.first === records + 1) {
      records = gaps[gapsPassed].last;
      gapsPassed++;
    }
    return records++;
  };
}

/**
 * @param {Line[]} lines
 * @param {() => number} nextPosition
 * @returns {Batch}
 */
function toBatch(lines, nextPosition) {
  const parts = lines.map(({ bytes }) => bytes ?? noBytes);
  return { bytes: join(parts), lengths: parts.map((part) => part.length), positions: parts.map(nextPosition) };
}

/** @typedef {{lines: Line[], size: number, positions: number[], digests: Promise<Digests>}} Pending a batch that is being hashed */

/**
 * Waits for a batch's hashes, and joins them to its lines.
 * @param {Pending} pending
 * @returns {Promise<HashedLine[]>}
 */
async function collect({ lines, positions, digests }) {
  const { hashes, roots, leaves } = await digests;
  await yieldToBrowser();
  return lines.map(({ bytes, terminated }, i) => ({
    bytes,
    terminated,
    hash: hashes.subarray(32 * i, 32 * i + 32),
    subtree: { root: roots.subarray(32 * i, 32 * i + 32), leaves: leaves[i], position: positions[i] },
  }));
}

/**
 * Gives the same lines in the same order, each with its hashes.
 * @param {AsyncIterable<Line[]>} groups as linesOf gives them
 * @param {{first: number, last: number}[]} gaps
 */
export async function* withHashes(groups, gaps) {
  const workers = new Workers();
  const nextPosition = positionCounter(gaps);
  /** @type {Pending[]} the oldest first */
  const ahead = [];
  const isFarAhead = () => ahead.length > batchesAhead || ahead.reduce((sum, { size }) => sum + size, 0) > bytesAhead;
  let isFirst = true;
  try {
    for await (const { lines, size } of batchesOf(groups)) {
      const batch = toBatch(lines, nextPosition);
      // The page hashes the first batch itself, so that a fleet of short chains does not start workers for each.
      const digests = isFirst ? digestBatch(batch) : workers.digest(batch);
      isFirst = false;
      // A failure is thrown when its batch has its turn. Until then the browser would report it as unhandled.
      digests.catch(() => {});
      ahead.push({ lines, size, positions: batch.positions, digests });
      while (isFarAhead()) yield await collect(/** @type {Pending} */ (ahead.shift()));
    }
    for (const pending of ahead) yield await collect(pending);
  } finally {
    workers.stop();
  }
}
