// Gaps, for a person to read (10.6): which records, anchored when, and why they are or are not excused.

/** @import { Child } from './dom.js' */
/** @import { GapReport } from './gaps.js' */
import { html, list, theirs } from './dom.js';
import { countRecords } from './gaps.js';
import { formatDuration } from './time.js';
import { formatCount, formatNumber, formatRecords } from './verdict.js';

/**
 * How a gap stands. The CSS class gives its colour in the table, and its pattern in the timeline.
 * @typedef {{label: string, cssClass: string}} Standing
 */

/** The gravest first. */
export const standings = [
  { label: 'Not excused', cssClass: 'withheld' },
  { label: 'Not established', cssClass: 'unsettled' },
  { label: 'Not judged', cssClass: 'unjudged' },
  { label: 'Excused', cssClass: 'excused' },
];
const [withheld, unsettled, unjudged, excused] = standings;

/** A table starts with this many rows, and grows by more at a time, since a browser is slow to lay out thousands. */
const firstRows = 50;
const moreRows = 500;

/** The plain words for each reason of a finding or, for a gap that has none, for each excuse. */
const explanations = {
  withheld: 'No period, retention or erasure accounts for it.',
  untrusted: 'The receipts neither prove an excuse nor rule one out.',
  partial: 'The pack was made for a later period than you asked about.',
  declared: 'The exception is not shown to have been declared before there was a motive.',
  period: 'Anchored before the period that you asked about.',
  retention: 'Older than the organisation keeps records.',
  erasure: 'Erased, as the organisation declared.',
};

/**
 * @param {GapReport} gap
 * @returns {Standing}
 */
export function standingOf({ reason, excuse }) {
  if (reason) return reason === 'withheld' ? withheld : unsettled;
  return excuse ? excused : unjudged;
}

/** @param {GapReport} gap */
function explanationOf({ reason, excuse }) {
  const key = reason ?? excuse;
  return key ? explanations[key] : 'A gap is judged only once all that was anchored is proved.';
}

/**
 * Sorts gaps by how they stand, the gravest first, and leaves out the standings that none has.
 * @param {GapReport[]} gaps
 */
export function byStanding(gaps) {
  const groups = standings.map((standing) => ({ standing, members: gaps.filter((gap) => standingOf(gap) === standing) }));
  return groups.filter(({ members }) => members.length > 0);
}

/** @param {GapReport[]} gaps */
export const countGaps = (gaps) => `${formatCount(countRecords(gaps), 'record')} in ${formatCount(gaps.length, 'gap')}`;

/**
 * Says when an exception was declared, and why.
 * @param {{reason: string, declared: string | null}} exception
 * @returns {Child[]}
 */
export function declaration({ reason, declared }) {
  return [`${declared ? `by ${declared}` : 'at an unknown time'}, with the reason “`, theirs(reason), '”.'];
}

/** @param {GapReport} gap */
function gapRow(gap) {
  const { first, last, by, exception } = gap;
  const { label, cssClass } = standingOf(gap);
  const what = exception?.seconds ? `A retention of ${formatDuration(exception.seconds)}` : 'The erasure';
  return html(
    'tr',
    { class: `gap-${cssClass}` },
    // The column's heading says "Records" already.
    html('td', {}, formatRecords(first, last).replace(/^\w+ /, '')),
    html('td', {}, by ?? 'not known'),
    html(
      'td',
      {},
      html('strong', {}, `${label}. `),
      explanationOf(gap),
      exception && html('small', {}, `${what} was declared `, ...declaration(exception)),
    ),
  );
}

/**
 * Lists gaps in order. If they are too many to show at once, it counts them, and starts with the gravest.
 * @param {GapReport[]} gaps
 */
export function gapTable(gaps) {
  const head = html('thead', {}, html('tr', {}, ...['Records', 'Anchored by', 'Excused?'].map((name) => html('th', {}, name))));
  const body = html('tbody', {});
  const table = html('table', {}, head, body);
  if (gaps.length <= firstRows) {
    body.append(...gaps.map(gapRow));
    return html('div', { class: 'gaps' }, table);
  }

  const groups = byStanding(gaps);
  const counts = groups.map(({ standing, members }) => `${standing.label}: ${countGaps(members)}`);
  const ordered = groups.flatMap(({ members }) => members);
  const status = html('p', { class: 'quiet', 'aria-live': 'polite' });
  const more = html('button', { type: 'button', class: 'second' }, 'Show more');
  /** @param {number} count */
  function addRows(count) {
    const from = body.childElementCount;
    body.append(...ordered.slice(from, from + count).map(gapRow));
    const shown = `${formatNumber(body.childElementCount)} of ${formatCount(gaps.length, 'gap')}`;
    status.textContent = `The table has ${shown}, the gravest first. The saved report has all.`;
    more.toggleAttribute('hidden', body.childElementCount === gaps.length);
  }
  addRows(firstRows);
  more.addEventListener('click', () => addRows(moreRows));
  return html('div', { class: 'gaps' }, list(counts), table, status, more);
}

/**
 * What a report's first line adds for a period, and for records that are not shown.
 * @param {string | undefined} since
 * @param {number} omitted
 */
export function gapHeadline(since, omitted) {
  const parts = [since && `for the period since ${since}`, omitted > 0 && `${formatCount(omitted, 'record')} not shown`];
  const text = parts.filter(Boolean).join('; ');
  return text && html('span', { class: 'limits' }, ` (${text})`);
}
