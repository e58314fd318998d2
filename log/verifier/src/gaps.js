// The findings on gaps (10.5), and what a report says of them (10.6).

/** @import { Report } from './anchors.js' */
/** @import { Run } from './excuses.js' */
/** @import { Gap } from './gapfile.js' */
/** @import { GapEntry } from './machines.js' */
/** @import { Finding } from './verdict.js' */
import { rows } from './excuses.js';
import { formatTime } from './time.js';
import { formatRecords } from './verdict.js';

/**
 * A run of records that are not shown, as the report gives it. It has only its numbers if the gaps were not judged.
 * @typedef {object} GapReport
 * @property {number} first
 * @property {number} last
 * @property {string} [by] a time by which they existed
 * @property {'period' | 'retention' | 'erasure'} [excuse]
 * @property {'partial' | 'declared' | 'untrusted' | 'withheld'} [reason] that of their finding
 * @property {{reason: string, declared: string | null, seconds?: number}} [exception]
 */

/**
 * The last two columns of the table.
 * @type {Record<number, Pick<GapReport, 'excuse' | 'reason'>>}
 */
const outcomes = {
  [rows.beforePeriod]: { excuse: 'period' },
  [rows.expired]: { excuse: 'retention' },
  [rows.erased]: { excuse: 'erasure' },
  [rows.beforePack]: { reason: 'partial' },
  [rows.expiredNotEarly]: { excuse: 'retention', reason: 'declared' },
  [rows.erasedNotEarly]: { excuse: 'erasure', reason: 'declared' },
  [rows.inDoubt]: { reason: 'untrusted' },
  [rows.withheld]: { reason: 'withheld' },
};

const mostRunsOfAReason = 20;

/** @param {{first: number, last: number}[]} runs */
export const countRecords = (runs) => runs.reduce((count, { first, last }) => count + last - first + 1, 0);

/**
 * What a report says of an entry that excuses gaps.
 * @param {GapEntry} entry
 */
export function exceptionFacts(entry) {
  const facts = { reason: entry.reason, declared: entry.anchoring && formatTime(entry.anchoring.time) };
  return entry.entry === 'retain' ? { ...facts, seconds: entry.seconds } : facts;
}

/**
 * @param {Run} run
 * @returns {GapReport}
 */
export function reportRun({ first, last, cover, row, entry }) {
  const by = cover.time === Infinity ? undefined : formatTime(cover.time);
  return { first, last, by, ...outcomes[row], exception: entry ? exceptionFacts(entry) : undefined };
}

/**
 * Returns the finding of a run whose row has one.
 * @param {Run} run
 * @returns {Finding}
 */
export function findingOn(run) {
  const { first, last, cover, row, entry } = run;
  const { by, exception } = reportRun(run);
  const missing = `The evidence does not show ${formatRecords(first, last)}, anchored ${by ? `by ${by}` : 'at an unknown time'}.`;
  if (entry) {
    const what = entry.entry === 'retain' ? 'retention' : 'erasure';
    const detail = `${missing} The ${what} was declared ${exception?.declared ? `by ${exception.declared}` : 'at an unknown time'}.`;
    return { reason: 'declared', cause: entry.late ? 'late-gap' : 'undated-gap', first, last, detail };
  }
  if (row === rows.beforePack) {
    const detail = `${missing} It would do for a period since ${formatTime(cover.time + 1)} or later.`;
    return { reason: 'partial', first, last, detail };
  }
  if (row === rows.inDoubt) {
    const detail = `${missing} The receipts that this policy trusts neither prove an excuse nor rule one out.`;
    return { reason: 'untrusted', cause: 'gap-in-doubt', first, last, detail };
  }
  return { reason: 'withheld', cause: 'gap', first, last, detail: `${missing} Nothing excuses that.` };
}

/**
 * Adds the runs to the report, with their findings.
 * @param {Report} report
 * @param {Run[]} runs
 */
export function reportRuns(report, runs) {
  if (runs.length === 0) return;
  report.omitted = countRecords(runs);
  report.gaps = runs.map(reportRun);
  const given = { partial: 0, declared: 0, untrusted: 0, withheld: 0 };
  for (const run of runs) {
    const { reason } = outcomes[run.row];
    if (!reason || given[reason] === mostRunsOfAReason) continue;
    given[reason]++;
    report.findings.push(findingOn(run));
  }
}

/**
 * Adds gaps that were not judged to the report. Those that touch become one.
 * @param {Report} report
 * @param {Gap[]} gaps
 */
export function reportUnjudged(report, gaps) {
  if (gaps.length === 0) return;
  report.omitted = countRecords(gaps);
  report.gaps = [];
  for (const { first, last } of gaps) {
    const previous = report.gaps.at(-1);
    if (previous?.last === first - 1) previous.last = last;
    else report.gaps.push({ first, last });
  }
}

/**
 * Returns the time before which no silence counts (10.4), if there is one.
 * @param {number | null} since
 * @param {Run[]} runs
 */
export function horizonOf(since, runs) {
  const expired = runs.filter(({ entry }) => entry?.entry === 'retain');
  return since ?? expired.at(-1)?.cover.time ?? null;
}

/**
 * Counts the records in the runs of each entry.
 * @param {Run[]} runs
 */
export function omittedByEntry(runs) {
  /** @type {Map<GapEntry, number>} */
  const counts = new Map();
  for (const run of runs) {
    if (run.entry) counts.set(run.entry, (counts.get(run.entry) ?? 0) + countRecords([run]));
  }
  return counts;
}
