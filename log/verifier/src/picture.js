// The timeline as a picture: which records are as anchored, and by when each existed.

/** @import { Range } from './anchors.js' */
/** @import { Outcome } from './check.js' */
import { card, html, svg } from './dom.js';
import { formatCount, formatNumber, formatRecords } from './verdict.js';

/**
 * A run of records that share one colour in the bar.
 * @typedef {object} Part
 * @property {number} first
 * @property {number} last
 * @property {string} cssClass
 * @property {string} meaning
 * @property {string} [name] what the legend calls records whose numbers are not known
 */

/**
 * @param {Outcome} outcome
 * @returns {Part[]}
 */
function partsOf({ records = 0, anchored = 0, matched = 0 }) {
  // Unless all that are left are proved, the missing ones need not be the last.
  const missing =
    matched === records
      ? { meaning: 'anchored, but gone' }
      : { name: formatCount(anchored - records, 'record'), meaning: 'gone; nothing shows which' };
  return [
    { first: 1, last: matched, cssClass: 'held', meaning: 'as anchored' },
    {
      first: matched + 1,
      last: Math.min(records, anchored),
      cssClass: 'unmatched',
      meaning: 'not shown to be as anchored',
    },
    { first: records + 1, last: anchored, cssClass: 'gone', ...missing },
    { first: anchored + 1, last: records, cssClass: 'open', meaning: 'not checked against any anchor' },
  ].filter(({ first, last }) => first <= last);
}

/**
 * Draws a staircase with a step for each range. The later the records existed, the higher their step.
 * @param {Range[]} ranges
 * @param {number} total the number of records across the picture
 */
function stairs(ranges, total) {
  const times = ranges.map(({ by }) => Date.parse(by));
  const earliest = Math.min(...times);
  const latest = Math.max(...times);
  if (earliest === latest) return [html('p', { class: 'axis' }, `All that are as anchored existed by ${ranges[0].by}`)];

  // The picture is 1000 wide and 100 high, and y grows downwards.
  const steps = ranges.map(({ first, last, by }, i) => {
    const y = 99 - (98 * (times[i] - earliest)) / (latest - earliest);
    const left = (1000 * (first - 1)) / total;
    const right = (1000 * last) / total;
    const tooltip = svg('title', {}, `${formatRecords(first, last)}, by ${by}`);
    const area = svg('rect', { x: left, y, width: right - left, height: 100 - y }, tooltip);
    const line = `${i === 0 ? 'M' : 'L'}${left} ${y}H${right}`;
    return { line, area };
  });
  const outline = svg('path', { d: steps.map(({ line }) => line).join('') });
  const description = 'When the records were witnessed; the table below has the times';
  const frame = {
    class: 'stairs',
    viewBox: '0 0 1000 100',
    preserveAspectRatio: 'none',
    role: 'img',
    'aria-label': description,
  };
  const label = (/** @type {number} */ time) => html('p', { class: 'axis' }, ranges[times.indexOf(time)].by);
  return [label(latest), svg('svg', frame, ...steps.map(({ area }) => area), outline), label(earliest)];
}

/**
 * Lists the ranges in a table, which starts folded if it is long.
 * @param {Range[]} ranges
 */
function table(ranges) {
  /**
   * @param {string} tag
   * @param {string[]} cells
   */
  const row = (tag, cells) => html('tr', {}, ...cells.map((cell) => html(tag, {}, cell)));
  const rows = ranges.map(({ first, last, by, log, index }) => {
    // The column's heading says "Records" already.
    const numbers = formatRecords(first, last).replace(/^\w+ /, '');
    return row('td', [numbers, by, `${log}, index ${index}`]);
  });
  const head = html('thead', {}, row('th', ['Records', 'Existed by', 'Anchor']));
  return html(
    'details',
    ranges.length <= 8 ? { open: '' } : {},
    html('summary', {}, formatCount(ranges.length, 'witnessed time')),
    html('table', {}, head, html('tbody', {}, ...rows)),
  );
}

/**
 * A piece of the bar, as wide as its share of the records.
 * @param {Part} part
 */
function barSegment({ first, last, cssClass }) {
  const segment = /** @type {HTMLElement} */ (html('span', { class: cssClass }));
  segment.style.flexGrow = String(last - first + 1);
  return segment;
}

/** @param {Part} part */
const legendLine = ({ first, last, cssClass, meaning, name = formatRecords(first, last) }) =>
  html('li', {}, html('span', { class: cssClass }), `${name}: ${meaning}`);

/** @param {Outcome} outcome of a pack */
export function timelineCard(outcome) {
  const parts = partsOf(outcome);
  const total = parts.at(-1)?.last;
  const { ranges = [] } = outcome;
  if (!total) return null;
  return card(
    'Timeline',
    ...(ranges.length > 0 ? stairs(ranges, total) : []),
    html('div', { class: 'bar', 'aria-hidden': 'true' }, ...parts.map(barSegment)),
    html(
      'p',
      { class: 'axis ends', 'aria-hidden': 'true' },
      html('span', {}, 'record 1'),
      html('span', {}, formatNumber(total)),
    ),
    html('ul', { id: 'legend' }, ...parts.map(legendLine)),
    ranges.length > 0 && table(ranges),
  );
}
