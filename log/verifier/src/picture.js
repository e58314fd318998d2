// The timeline as a picture: which records are as anchored, and by when each existed.

/** @import { Range } from './anchors.js' */
/** @import { Outcome } from './check.js' */
/** @import { GapReport } from './gaps.js' */
import { card, html, svg } from './dom.js';
import { countRecords } from './gaps.js';
import { byStanding, countGaps, standingOf, standings } from './gapshow.js';
import { underPolicy } from './historyshow.js';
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

/** The gaps in a piece of the bar are drawn in at most this many columns, however many they are. */
const mostColumns = 200;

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
  const rows = ranges.map(({ first, last, by, policy, log, index }) => {
    // The column's heading says "Records" already.
    const numbers = formatRecords(first, last).replace(/^\w+ /, '');
    return row('td', [numbers, by + underPolicy(policy), `${log}, index ${index}`]);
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
 * Returns the gaps that lie in a part, cut off at its ends.
 * @param {Part} part
 * @param {GapReport[]} gaps
 */
function gapsIn({ first, last }, gaps) {
  const inside = gaps.filter((gap) => gap.last >= first && gap.first <= last);
  return inside.map((gap) => ({ ...gap, first: Math.max(gap.first, first), last: Math.min(gap.last, last) }));
}

/**
 * Divides a part into columns. For each it says how much of it is in gaps, and the place of the gravest of those in standings.
 * @param {Part} part
 * @param {GapReport[]} gaps those in the part
 */
function columnsOf(part, gaps) {
  const records = countRecords([part]);
  const count = Math.min(records, mostColumns);
  const startOf = (/** @type {number} */ i) => part.first + Math.floor((i * records) / count);
  const columns = Array.from({ length: count }, (_, i) => ({ first: startOf(i), last: startOf(i + 1) - 1, omitted: 0, rank: Infinity }));
  let at = 0;
  for (const gap of gaps) {
    while (columns[at].last < gap.first) at++;
    for (let i = at; i < count && columns[i].first <= gap.last; i++) {
      const column = columns[i];
      column.omitted += Math.min(gap.last, column.last) - Math.max(gap.first, column.first) + 1;
      column.rank = Math.min(column.rank, standings.indexOf(standingOf(gap)));
    }
  }
  return columns;
}

/**
 * Draws the gaps over a piece of the bar. A column that is partly shown is partly covered, so that neither side is too small to see.
 * @param {Part} part
 * @param {GapReport[]} gaps those in the part
 */
function gapMarks(part, gaps) {
  /** @type {{first: number, last: number, rank: number, height: number}[]} */
  const marks = [];
  for (const column of columnsOf(part, gaps).filter(({ omitted }) => omitted > 0)) {
    const { first, last, omitted, rank } = column;
    const share = omitted / countRecords([column]);
    const height = share === 1 ? 100 : 40 + 10 * Math.round(3 * share);
    const previous = marks.at(-1);
    if (previous?.last === first - 1 && previous.rank === rank && previous.height === height) previous.last = last;
    else marks.push({ first, last, rank, height });
  }
  const percent = (/** @type {number} */ records) => `${(100 * records) / countRecords([part])}%`;
  return marks.map((mark) => {
    const element = /** @type {HTMLElement} */ (html('i', { class: standings[mark.rank].cssClass }));
    element.style.left = percent(mark.first - part.first);
    element.style.width = percent(countRecords([mark]));
    element.style.height = `${mark.height}%`;
    return element;
  });
}

/**
 * A piece of the bar, as wide as its share of the records.
 * @param {Part} part
 * @param {GapReport[]} gaps
 */
function barSegment(part, gaps) {
  const segment = /** @type {HTMLElement} */ (html('span', { class: part.cssClass }, ...gapMarks(part, gapsIn(part, gaps))));
  segment.style.flexGrow = String(countRecords([part]));
  return segment;
}

/**
 * @param {string} cssClass
 * @param {string} text
 */
const legendLine = (cssClass, text) => html('li', {}, html('span', { class: cssClass }), text);

/**
 * Explains the bar. Records in gaps are counted under their gaps only.
 * @param {Part[]} parts
 * @param {GapReport[]} gaps
 */
function legend(parts, gaps) {
  const ofParts = parts.map((part) => {
    const { first, last, cssClass, meaning, name = formatRecords(first, last) } = part;
    const omitted = countRecords(gapsIn(part, gaps));
    const shown = countRecords([part]) - omitted;
    return shown > 0 && legendLine(cssClass, `${omitted > 0 ? formatCount(shown, 'record') : name}: ${meaning}`);
  });
  const ofGaps = byStanding(gaps).map(({ standing, members }) => {
    const name = members.length === 1 ? formatRecords(members[0].first, members[0].last) : countGaps(members);
    return legendLine(standing.cssClass, `${name}: not shown, and ${standing.label.toLowerCase()}`);
  });
  return html('ul', { id: 'legend' }, ...ofParts, ...ofGaps);
}

/** @param {Outcome} outcome of a pack */
export function timelineCard(outcome) {
  const parts = partsOf(outcome);
  const total = parts.at(-1)?.last;
  const { ranges = [], gaps = [] } = outcome;
  if (!total) return null;
  return card(
    'Timeline',
    ...(ranges.length > 0 ? stairs(ranges, total) : []),
    html('div', { class: 'bar', 'aria-hidden': 'true' }, ...parts.map((part) => barSegment(part, gaps))),
    html(
      'p',
      { class: 'axis ends', 'aria-hidden': 'true' },
      html('span', {}, 'record 1'),
      html('span', {}, formatNumber(total)),
    ),
    legend(parts, gaps),
    ranges.length > 0 && table(ranges),
  );
}
