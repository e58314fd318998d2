// When each range of records was anchored (7.6), and whether that was late (7.7).

/** @import { AnchorPoint, Series } from './series.js' */
/** @import { Cause, Finding } from './verdict.js' */
import { rawToText } from './bytes.js';
import { maybePostdated } from './holes.js';
import { formatDuration, formatTime, lagOf, minute, toNanoseconds, toSeconds } from './time.js';
import { formatNumber } from './verdict.js';

/** @typedef {{record: number, ts: bigint}} Dated */

/**
 * @typedef {{first: number, last: number, time: number, policy?: number, origin: string, index: bigint,
 *   earliestIndex: bigint, isCertain: boolean}} ClosedRange
 */

/**
 * How far a ts may lie after a time at which its record already existed, since clocks differ.
 * @param {bigint} maxLag
 */
export const toleranceOf = (maxLag) => (maxLag > minute ? maxLag : minute);

/** @param {bigint} lag */
const formatLag = (lag) => formatDuration(toSeconds(lag));

/**
 * A finding about one record.
 * @param {string} reason
 * @param {Cause | undefined} cause
 * @param {number} record
 * @param {string} what
 * @returns {Finding}
 */
const recordFinding = (reason, cause, record, what) => ({
  reason,
  cause,
  first: record,
  last: record,
  detail: `Record ${formatNumber(record)} ${what}.`,
});

/** @param {number} record */
const undated = (record) =>
  recordFinding('untrusted', 'undated', record, 'has no readable ts, or more than one, so its lag is unknown');

/**
 * @param {Dated} dated
 * @param {bigint} existed a time by which the record existed
 */
function postdated({ record, ts }, existed) {
  const what = `has a ts ${formatLag(ts - existed)} after a time at which it already existed, so its lag is unknown`;
  return recordFinding('untrusted', 'postdated', record, what);
}

/** The earliest and the latest ts in a run of records. Of several records with the same ts, it keeps the first. */
class Dates {
  /** @type {Dated | null} */
  oldest = null;
  /** @type {Dated | null} */
  newest = null;
  /** The first record with no ts, or 0. */
  firstUndated = 0;

  /**
   * @param {number} record
   * @param {bigint | null} ts
   */
  add(record, ts) {
    if (ts === null) {
      this.firstUndated ||= record;
      return;
    }
    if (!this.oldest || ts < this.oldest.ts) this.oldest = { record, ts };
    if (!this.newest || ts > this.newest.ts) this.newest = { record, ts };
  }
}

/**
 * Divides the claimed records into ranges, each with the time by which it was anchored.
 * Records join the open range, and an anchor point that dates them closes it.
 * The specification calls a range that is being built a stretch.
 */
export class Timeline {
  /** @type {ClosedRange[]} */
  #closedRanges = [];
  /** The open range runs from #first to #last, and is empty if #last is the lower. */
  #first = 1;
  #last = 0;
  #openDates = new Dates();
  /** @type {Map<Series, bigint>} the index of each series' first point that was reached while the open range had records */
  #earliestIndexes = new Map();
  #unanchoredDates = new Dates();
  /** The first record with no ts in a closed range of the period, or 0. */
  #firstUndated = 0;
  /** @type {Finding | null} about the first range with a ts that is too far ahead */
  #postdated = null;
  /** @type {{record: number, lag: bigint} | null} the longest lag of any closed range */
  #longest = null;
  /** The records since the last point of any series. */
  #recentDates = new Dates();
  /** @type {Map<Series, Dated>} the latest ts since each series' last point, leaving those records aside */
  #newestOf = new Map();
  #tolerance;
  #since;

  /**
   * @param {bigint | null} maxLag
   * @param {number | null} since no lag counts in a range that is older (10.4)
   */
  constructor(maxLag, since) {
    this.#tolerance = toleranceOf(maxLag ?? 0n);
    this.#since = since ?? -Infinity;
  }

  /**
   * Takes the next record.
   * @param {number} record
   * @param {bigint | null} ts
   * @param {boolean} claimed whether it comes before the last anchor
   */
  add(record, ts, claimed) {
    if (!claimed) {
      this.#unanchoredDates.add(record, ts);
      return;
    }
    this.#last = record;
    this.#openDates.add(record, ts);
    this.#recentDates.add(record, ts);
  }

  /**
   * Gives a point that is reached or passed over the latest ts among the records that it adds.
   * @param {AnchorPoint} point
   * @param {Series} series the point's
   * @param {Series[]} allSeries
   */
  noteNewest(point, series, allSeries) {
    const { newest } = this.#recentDates;
    this.#recentDates = new Dates();
    for (const each of allSeries) {
      const earlier = this.#newestOf.get(each);
      if (newest && (!earlier || newest.ts > earlier.ts)) this.#newestOf.set(each, newest);
    }
    point.newest = this.#newestOf.get(series);
    this.#newestOf.delete(series);
  }

  /**
   * Takes claimed records that are not shown, and so need no ts.
   * @param {number} last
   */
  addGap(last) {
    this.#last = last;
  }

  /**
   * Closes the open range with a point that the reader has reached, if that is the best date that its records will get.
   * @param {AnchorPoint} point
   * @param {boolean} matches whether the chain matches the point
   * @param {Series} series the point's
   * @param {Series[]} allSeries
   */
  reach({ time, policy, index, size }, matches, series, allSeries) {
    const isEmpty = this.#last < this.#first;
    if (isEmpty) return;
    // Anybody can make a receipt that gives no time, and choose its index.
    const earliestIndex = this.#earliestIndexes.get(series) ?? (time === null ? 0n : index);
    this.#earliestIndexes.set(series, earliestIndex);
    if (!matches || time === null) return;
    // The next point of another series covers these records too, and may be earlier.
    const otherSeries = allSeries.filter((other) => other !== series);
    const nextPoints = otherSeries.flatMap((other) => other.points.at(other.reached) ?? []);
    if (nextPoints.some((next) => next.time !== null && next.time < time)) return;

    if (time >= this.#since) this.#noteLag(time);
    const isCertain = earliestIndex === index && size === index + 1n;
    this.#closedRanges.push({ first: this.#first, last: this.#last, time, policy, origin: series.origin, index, earliestIndex, isCertain });
    this.#first = this.#last + 1;
    this.#openDates = new Dates();
    this.#earliestIndexes.clear();
  }

  /** @param {number} time with which the open range closes */
  #noteLag(time) {
    const { oldest, newest, firstUndated } = this.#openDates;
    this.#firstUndated ||= firstUndated;
    if (!oldest || !newest) return;
    const lag = lagOf(time, oldest.ts);
    const existed = toNanoseconds(time);
    if (!this.#longest || lag > this.#longest.lag) this.#longest = { record: oldest.record, lag };
    const lead = newest.ts - existed;
    if (lead > this.#tolerance) this.#postdated ??= postdated(newest, existed);
  }

  /**
   * Returns the report's ranges. If there are more than 512, neighbours are joined under the latest of their times.
   * @param {number} matched the record after which the ranges are cut off
   */
  ranges(matched) {
    const kept = this.#closedRanges.filter(({ first }) => first <= matched);
    const groupSize = Math.ceil(kept.length / 512);
    const ranges = [];
    for (let i = 0; i < kept.length; i += groupSize) {
      const group = kept.slice(i, i + groupSize);
      const { time, policy, origin, index } = group.reduce((latest, next) => (latest.time > next.time ? latest : next));
      const last = Math.min(group[group.length - 1].last, matched);
      ranges.push({ first: group[0].first, last, by: formatTime(time), log: rawToText(origin), index, policy });
    }
    return ranges;
  }

  /** Returns the ranges before any are joined or cut off. They date a fleet's entries (9.3). */
  allRanges() {
    return this.#closedRanges;
  }

  /**
   * Returns the report's longest lag.
   * It is never exact, since nothing in a pack shows that there is no earlier receipt.
   */
  longestLag() {
    if (!this.#longest) return undefined;
    return { record: this.#longest.record, seconds: toSeconds(this.#longest.lag), exact: false };
  }

  /**
   * Steps 1 to 3: each anchored record needs a believable ts, and a lag within the limit.
   * Call it only if every series holds.
   * @param {Finding[]} findings
   * @param {bigint} maxLag
   * @param {Series[]} allSeries
   */
  judgeAnchored(findings, maxLag, allSeries) {
    const longest = this.#longest;
    const firstUndated = this.#firstUndated || this.#openDates.firstUndated;
    if (firstUndated) findings.push(undated(firstUndated));
    if (this.#postdated) findings.push(this.#postdated);
    else this.#judgeHiddenPostdating(findings, allSeries);
    if (longest && longest.lag > maxLag) {
      const what =
        `is shown to be anchored only ${formatLag(longest.lag)} after its ts, and you allow ${formatLag(maxLag)}. ` +
        'An earlier receipt could exist';
      findings.push(recordFinding('untrusted', 'lag-unknown', longest.record, what));
    }
  }

  /**
   * A ts that is not too far ahead of its range's time could still be too far ahead of a receipt that is missing, or has no time.
   * @param {Finding[]} findings
   * @param {Series[]} allSeries
   */
  #judgeHiddenPostdating(findings, allSeries) {
    const records = allSeries.flatMap((series) => [...maybePostdated(series, this.#tolerance, this.#since)]);
    if (records.length === 0) return;
    const first = records.reduce((a, b) => Math.min(a, b));
    const what = "could have a ts that is too far ahead of its anchor, for all that the pack's coarse times show";
    findings.push(recordFinding('untrusted', 'lag-unknown', first, what));
  }

  /**
   * Step 4: each unanchored record needs a ts that is not too far ahead, or it could wait for ever without being late.
   * @param {Finding[]} findings
   * @param {number} now
   * @param {number | null} asOf if the report has one
   */
  judgeTailDates(findings, now, asOf) {
    const { firstUndated, newest } = this.#unanchoredDates;
    const existed = toNanoseconds(asOf === null ? now : Math.min(now, asOf + 15 * 60));
    if (firstUndated) findings.push(undated(firstUndated));
    else if (newest && newest.ts - existed > this.#tolerance) findings.push(postdated(newest, existed));
  }

  /**
   * Step 5: an unanchored record must not have waited longer than the limit.
   * Call it only if the lookups are current and there is a series.
   * @param {Finding[]} findings
   * @param {bigint} maxLag
   * @param {number} asOf
   */
  judgeOverdue(findings, maxLag, asOf) {
    const { oldest } = this.#unanchoredDates;
    if (!oldest) return;
    const waited = lagOf(asOf, oldest.ts);
    if (waited <= maxLag) return;
    const what = `was still not anchored ${formatLag(waited)} after its ts, and you allow ${formatLag(maxLag)}`;
    findings.push(recordFinding('late', undefined, oldest.record, what));
  }
}
