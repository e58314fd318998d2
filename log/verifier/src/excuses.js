// Which row of the table in 10.5 each record of a gap gets.

/** @import { Gap } from './gapfile.js' */
/** @import { Erasure, GapEntry, Retention } from './machines.js' */
/** @import { Series } from './series.js' */
import { rangesOf } from './entries.js';
import { prefixEnd } from './gapfile.js';
import { holeStartsOf } from './holes.js';

/** The rows of the table. Of those that apply to a record, it gets the lowest. */
export const rows = {
  beforePeriod: 1,
  expired: 2,
  erased: 3,
  beforePack: 4,
  expiredNotEarly: 5,
  erasedNotEarly: 6,
  inDoubt: 7,
  withheld: 8,
};

/**
 * What could excuse a gap. Times are in seconds.
 * @typedef {object} Grounds
 * @property {number | null} since
 * @property {number | null} packStart
 * @property {{entry: Retention, moment: number, latestMoment: number}[]} retentions the oldest first
 * @property {{entry: Erasure, upTo: number}[]} erasures the oldest first, each with the last record for which it counts
 * @property {Series[]} covering those whose marks can cover a gap: in a fleet, those of all the audits of the pack
 */

/**
 * What the marks that cover a gap show of it.
 * @typedef {object} Cover
 * @property {number} time by which its records existed, or Infinity if no mark says
 * @property {boolean} hasUntimed whether one of the marks has no time
 * @property {number} [holeStart] the time before the hole that the gap is behind, or Infinity if there is none
 * @property {Map<string, bigint>} lowestIndex of the marks in each log that have a time
 */

/** @typedef {{row: number, entry: GapEntry | null}} Ruling */

/**
 * Consecutive records with one ruling. The cover is that of the gap that holds the last of them.
 * @typedef {Ruling & {first: number, last: number, cover: Cover}} Run
 */

/**
 * Gives each retention its moment: the records that existed before then have expired under it.
 * Its latest moment goes by the newest lookup, since an idle log's can be minutes older than an honest prune.
 * @param {Retention[]} entries the oldest first
 * @param {{oldest: number, newest: number}} lookups their as-of times
 * @param {number | null} declaredBefore
 */
export function withMoments(entries, { oldest, newest }, declaredBefore) {
  return entries.map((entry) => {
    const replaced = entry.next?.anchoring?.time ?? Infinity;
    const end = Math.min(declaredBefore ?? Infinity, replaced);
    return { entry, moment: Math.min(oldest, end) - entry.seconds, latestMoment: Math.min(newest, end) - entry.seconds };
  });
}

/**
 * Rules on a gap of the prefix by its age alone: rows 1, 2, 4, 5 and 7, or else row 8.
 * @param {number} time
 * @param {Omit<Grounds, 'erasures' | 'covering'>} grounds
 * @returns {Ruling}
 */
function ruleOnAge(time, { since, packStart, retentions }) {
  if (since !== null && time < since) return { row: rows.beforePeriod, entry: null };
  const expiredUnder = since === null ? retentions.filter(({ moment }) => time < moment).map(({ entry }) => entry) : [];
  // The next entry's receipt could have been swapped for a later one, to keep a retention alive.
  const counted = expiredUnder.filter(({ next }) => !next || next.anchoring?.isCertain);
  const early = counted.find((entry) => entry.early);
  if (early) return { row: rows.expired, entry: early };
  if (packStart !== null && time < packStart) return { row: rows.beforePack, entry: null };
  if (counted.length > 0) return { row: rows.expiredNotEarly, entry: counted[0] };
  const mayHaveExpired = since === null && retentions.some(({ latestMoment }) => time < latestMoment);
  return { row: mayHaveExpired ? rows.inDoubt : rows.withheld, entry: null };
}

/**
 * Rules on a gap of the prefix, leaving erasures aside.
 * @param {Cover} cover
 * @param {Omit<Grounds, 'erasures' | 'covering'>} grounds
 * @returns {Ruling}
 */
export function ruleOnPrefix({ time, hasUntimed, holeStart = Infinity }, grounds) {
  const ruling = ruleOnAge(time, grounds);
  const ageCouldExcuse = grounds.since !== null || grounds.packStart !== null || grounds.retentions.length > 0;
  const mayBeOlder = (ageCouldExcuse && hasUntimed) || ruleOnAge(holeStart, grounds).row !== rows.withheld;
  return ruling.row === rows.withheld && mayBeOlder ? { row: rows.inDoubt, entry: null } : ruling;
}

/**
 * Returns the cover of each gap. A mark that covers a gap covers all before it too, so the walk goes backwards.
 * @param {Gap[]} gaps
 * @param {Series[]} allSeries
 */
function coversOf(gaps, allSeries) {
  const marks = allSeries.flatMap(({ origin, points }) => points.filter(({ matched }) => matched).map((point) => ({ origin, point })));
  marks.sort((a, b) => a.point.seq - b.point.seq);
  /** @type {Cover} */
  let cover = { time: Infinity, hasUntimed: false, lowestIndex: new Map() };
  let next = marks.length - 1;
  const covers = [];
  for (const { last } of [...gaps].reverse()) {
    for (; next >= 0 && marks[next].point.seq >= last; next--) {
      const { origin, point } = marks[next];
      const lowestIndex = new Map(cover.lowestIndex);
      const lowest = lowestIndex.get(origin);
      if (point.time !== null && (lowest === undefined || point.index < lowest)) lowestIndex.set(origin, point.index);
      cover = { time: Math.min(cover.time, point.time ?? Infinity), hasUntimed: cover.hasUntimed || point.time === null, lowestIndex };
    }
    covers.push(cover);
  }
  const holeStarts = holeStartsOf(gaps, allSeries);
  return covers.reverse().map((each, i) => ({ ...each, holeStart: holeStarts[i] }));
}

/**
 * Returns the ranges of the records for which an erasure counts.
 * @param {Grounds['erasures'][number]} erasure
 */
function countedRanges({ entry, upTo }) {
  const ranges = rangesOf(entry.records).filter(({ first }) => first <= upTo);
  return ranges.map(({ first, last }) => ({ first, last: Math.min(last, upTo) }));
}

/**
 * Cuts the gaps wherever a range of an erasure starts or ends, so that all the records of a piece get one ruling.
 * Each piece starts with the ruling that it would get without erasures.
 * @param {Gap[]} gaps
 * @param {Grounds} grounds
 */
function cutUp(gaps, grounds) {
  const ranges = grounds.erasures.flatMap(countedRanges);
  const cutsAfter = ranges.flatMap(({ first, last }) => [first - 1, last]).sort((a, b) => a - b);
  const covers = coversOf(gaps, grounds.covering);
  const lastOfPrefix = prefixEnd(gaps);
  /** @type {Run[]} */
  const pieces = [];
  let nextCut = 0;
  for (const [i, gap] of gaps.entries()) {
    const cover = covers[i];
    const { row, entry } = gap.last <= lastOfPrefix ? ruleOnPrefix(cover, grounds) : { row: rows.withheld, entry: null };
    let { first } = gap;
    while (first <= gap.last) {
      while (nextCut < cutsAfter.length && cutsAfter[nextCut] < first) nextCut++;
      const last = Math.min(gap.last, cutsAfter.at(nextCut) ?? Infinity);
      pieces.push({ first, last, cover, row, entry });
      first = last + 1;
    }
  }
  return pieces;
}

/**
 * Returns the position of the first piece that starts at a record or after it.
 * @param {Run[]} pieces
 * @param {number} record
 */
function firstPieceFrom(pieces, record) {
  let low = 0;
  let high = pieces.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (pieces[middle].first < record) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Rules on a record that an erasure lists: rows 3, 6 and 7, or else row 8.
 * @param {Erasure} entry
 * @param {Cover} cover that of the record's gap
 * @param {string | undefined} root over as many records as the entry's statement has, if that is known
 * @param {boolean} sharesLog whether some series is in the entry's log
 * @returns {Ruling}
 */
function ruleOnErasure(entry, cover, root, sharesLog) {
  const { anchoring, statement, early } = entry;
  const lowest = anchoring ? cover.lowestIndex.get(anchoring.origin) : undefined;
  const wasLoggedFirst = anchoring !== null && lowest !== undefined && lowest < anchoring.earliestIndex;
  if (root === statement.root || wasLoggedFirst) return { row: early ? rows.erased : rows.erasedNotEarly, entry };
  const orderIsKnown = sharesLog && !cover.hasUntimed && cover.holeStart === Infinity && anchoring?.earliestIndex !== 0n;
  return { row: root === undefined && !orderIsKnown ? rows.inDoubt : rows.withheld, entry: null };
}

/**
 * Joins the neighbours that touch and have the same ruling.
 * @param {Run[]} pieces
 */
function joined(pieces) {
  /** @type {Run[]} */
  const runs = [];
  for (const piece of pieces) {
    const previous = runs.at(-1);
    const goesOn = previous?.last === piece.first - 1 && previous.row === piece.row && previous.entry === piece.entry;
    if (goesOn) runs[runs.length - 1] = { ...piece, first: previous.first };
    else runs.push(piece);
  }
  return runs;
}

/**
 * Rules on every record of the gaps, and returns the runs in order.
 * @param {Gap[]} gaps
 * @param {Series[]} allSeries after the chain was read
 * @param {Map<number, string>} roots in base64, by the number of records, where an erasure asks for one and it is known
 * @param {Grounds} grounds
 */
export function runsOf(gaps, allSeries, roots, grounds) {
  const pieces = cutUp(gaps, grounds);
  for (const erasure of grounds.erasures) {
    const { entry } = erasure;
    const root = roots.get(entry.statement.records);
    const sharesLog = allSeries.some(({ origin }) => origin === entry.anchoring?.origin);
    for (const { first, last } of countedRanges(erasure)) {
      for (const piece of pieces.slice(firstPieceFrom(pieces, first), firstPieceFrom(pieces, last + 1))) {
        const ruling = ruleOnErasure(entry, piece.cover, root, sharesLog);
        // In the same row, the older entry stays.
        if (ruling.row < piece.row) Object.assign(piece, ruling);
      }
    }
  }
  return joined(pieces);
}
