// When each stretch of records was anchored (7.6), and whether that was late (7.7).

/** @import { Mark, Series } from './marks.js' */
/** @import { Cause, Finding } from './verdict.js' */
import { rawToText } from './bytes.js';
import { formatDuration, formatTime, lagOf, minute, toNanoseconds, toSeconds } from './time.js';
import { figure } from './verdict.js';

/** @typedef {{record: number, ts: bigint}} Dated */

/** How far ahead a ts may be. @param {bigint} maxLag */
export const toleranceOf = (maxLag) => (maxLag > minute ? maxLag : minute);

/** @param {bigint} lag */
const spell = (lag) => formatDuration(toSeconds(lag));

/** @param {string} reason @param {Cause | undefined} cause @param {number} record @param {string} what @returns {Finding} */
const about = (reason, cause, record, what) => ({ reason, cause, first: record, last: record, detail: `Record ${figure(record)} ${what}.` });

/** @param {number} record */
const undated = (record) => about('untrusted', 'undated', record, 'has no readable ts, or more than one, so its lag is unknown');

/** @param {Dated} dated @param {bigint} existed */
function postdated({ record, ts }, existed) {
  return about('untrusted', 'postdated', record, `has a ts ${spell(ts - existed)} after a time at which it already existed, so its lag is unknown`);
}

/** The extremes of the ts in a run of records. Of records that are alike, each is the first. */
class Dates {
  /** @type {Dated | null} */
  oldest = null;
  /** @type {Dated | null} */
  newest = null;
  firstUndated = 0;

  /** @param {number} record @param {bigint | null} ts */
  add(record, ts) {
    if (ts === null) {
      this.firstUndated ||= record;
      return;
    }
    if (!this.oldest || ts < this.oldest.ts) this.oldest = { record, ts };
    if (!this.newest || ts > this.newest.ts) this.newest = { record, ts };
  }
}

export class Timeline {
  /** @type {{first: number, last: number, time: number, origin: string, index: bigint}[]} */
  #closed = [];
  /** The open stretch runs from first to last. */
  #first = 1;
  #last = 0;
  #open = new Dates();
  #unanchored = new Dates();
  #firstUndated = 0;
  /** @type {Finding | null} about the first stretch with a ts that is too far ahead */
  #postdated = null;
  /** @type {{record: number, lag: bigint} | null} */
  #longest = null;
  #tolerance;

  /** @param {bigint | null} maxLag */
  constructor(maxLag) {
    this.#tolerance = toleranceOf(maxLag ?? 0n);
  }

  /** @param {number} record @param {bigint | null} ts @param {boolean} claimed */
  add(record, ts, claimed) {
    if (!claimed) {
      this.#unanchored.add(record, ts);
      return;
    }
    this.#last = record;
    this.#open.add(record, ts);
    this.#firstUndated ||= this.#open.firstUndated;
  }

  /** @param {Mark} mark @param {boolean} matches @param {Series} its @param {Series[]} all */
  reach({ time, index }, matches, its, all) {
    if (this.#last < this.#first || !matches || time === null) return;
    const others = all.flatMap((series) => (series === its ? [] : (series.marks.at(series.reached) ?? [])));
    if (others.some((next) => next.time !== null && next.time < time)) return;
    const { oldest, newest } = this.#open;
    if (oldest && newest) {
      const lag = lagOf(time, oldest.ts), existed = toNanoseconds(time);
      if (!this.#longest || lag > this.#longest.lag) this.#longest = { record: oldest.record, lag };
      if (newest.ts - existed > this.#tolerance) this.#postdated ??= postdated(newest, existed);
    }
    this.#closed.push({ first: this.#first, last: this.#last, time, origin: its.origin, index });
    this.#first = this.#last + 1;
    this.#open = new Dates();
  }

  /** At most 512, and none after the record given. @param {number} matched */
  ranges(matched) {
    const kept = this.#closed.filter(({ first }) => first <= matched), step = Math.ceil(kept.length / 512);
    const ranges = [];
    for (let i = 0; i < kept.length; i += step) {
      const { last, time, origin, index } = kept.slice(i, i + step).reduce((a, b) => ({ ...(a.time > b.time ? a : b), last: b.last }));
      ranges.push({ first: kept[i].first, last: Math.min(last, matched), by: formatTime(time), log: rawToText(origin), index });
    }
    return ranges;
  }

  /** It is never exact, since nothing in a pack shows that there is no earlier receipt. */
  longestLag() {
    return this.#longest ? { record: this.#longest.record, seconds: toSeconds(this.#longest.lag), exact: false } : undefined;
  }

  /** Steps 1 to 3, for when every series holds. @param {Finding[]} findings @param {bigint} maxLag */
  judgeAnchored(findings, maxLag) {
    const longest = this.#longest;
    if (this.#firstUndated) findings.push(undated(this.#firstUndated));
    if (this.#postdated) findings.push(this.#postdated);
    if (longest && longest.lag > maxLag) {
      const what = `is shown to be anchored only ${spell(longest.lag)} after its ts, and you allow ${spell(maxLag)}. An earlier receipt could exist`;
      findings.push(about('untrusted', 'lag-unknown', longest.record, what));
    }
  }

  /** Step 4. @param {Finding[]} findings @param {number} now @param {number | null} asOf if the report has one */
  judgeTailDates(findings, now, asOf) {
    const { firstUndated, newest } = this.#unanchored;
    const existed = toNanoseconds(asOf === null ? now : Math.min(now, asOf + 15 * 60));
    if (firstUndated) findings.push(undated(firstUndated));
    else if (newest && newest.ts - existed > this.#tolerance) findings.push(postdated(newest, existed));
  }

  /** Step 5, for when the lookups are current and there is a series. @param {Finding[]} findings @param {bigint} maxLag @param {number} asOf */
  judgeOverdue(findings, maxLag, asOf) {
    const { oldest } = this.#unanchored;
    if (!oldest || lagOf(asOf, oldest.ts) <= maxLag) return;
    const what = `was still not anchored ${spell(lagOf(asOf, oldest.ts))} after its ts, and you allow ${spell(maxLag)}`;
    findings.push(about('late', undefined, oldest.record, what));
  }
}
