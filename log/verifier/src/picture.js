// The timeline as a picture: which records are as anchored, and by when each existed.

/** @import { Range } from './anchors.js' */
/** @import { Outcome } from './check.js' */
import { card, html, svg } from './dom.js';
import { count, figure, span } from './verdict.js';

/** @typedef {{first: number, last: number, look: string, meaning: string, name?: string}} Part name is for records whose numbers are not known */

/** @param {Outcome} outcome @returns {Part[]} */
function partsOf({ records = 0, anchored = 0, matched = 0 }) {
  // Unless all that are left are proved, the missing ones need not be the last.
  const missing = matched === records
    ? { meaning: 'anchored, but gone' }
    : { name: count(anchored - records, 'record'), meaning: 'gone; nothing shows which' };
  return [
    { first: 1, last: matched, look: 'held', meaning: 'as anchored' },
    { first: matched + 1, last: Math.min(records, anchored), look: 'unmatched', meaning: 'not shown to be as anchored' },
    { first: records + 1, last: anchored, look: 'gone', ...missing },
    { first: anchored + 1, last: records, look: 'open', meaning: 'not checked against any anchor' },
  ].filter(({ first, last }) => first <= last);
}

/** The steps rise with the time by which the records below them existed. @param {Range[]} ranges @param {number} total */
function stairs(ranges, total) {
  const times = ranges.map(({ by }) => Date.parse(by)), earliest = Math.min(...times), latest = Math.max(...times);
  const label = (/** @type {number} */ time) => html('p', { class: 'axis' }, ranges[times.indexOf(time)].by);
  if (earliest === latest) return [html('p', { class: 'axis' }, `All that are as anchored existed by ${ranges[0].by}`)];
  const steps = ranges.map(({ first, last, by }, i) => {
    const y = 99 - (98 * (times[i] - earliest)) / (latest - earliest), from = (1000 * (first - 1)) / total, to = (1000 * last) / total;
    const area = svg('rect', { x: from, y, width: to - from, height: 100 - y }, svg('title', {}, `${span(first, last)}, by ${by}`));
    return { line: `${i ? 'L' : 'M'}${from} ${y}H${to}`, area };
  });
  const description = 'When the records were witnessed; the table below has the times';
  const frame = { class: 'stairs', viewBox: '0 0 1000 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': description };
  return [label(latest), svg('svg', frame, ...steps.map(({ area }) => area), svg('path', { d: steps.map(({ line }) => line).join('') })), label(earliest)];
}

/** @param {Range[]} ranges */
function table(ranges) {
  const row = (/** @type {string} */ tag, /** @type {string[]} */ cells) => html('tr', {}, ...cells.map((cell) => html(tag, {}, cell)));
  const rows = ranges.map(({ first, last, by, log, index }) => row('td', [span(first, last).replace(/^\w+ /, ''), by, `${log}, index ${index}`]));
  return html('details', ranges.length <= 8 ? { open: '' } : {}, html('summary', {}, count(ranges.length, 'witnessed time')),
    html('table', {}, html('thead', {}, row('th', ['Records', 'Existed by', 'Anchor'])), html('tbody', {}, ...rows)));
}

/** @param {Part} part */
const legendLine = ({ first, last, look, meaning, name = span(first, last) }) => html('li', {}, html('span', { class: look }), `${name}: ${meaning}`);

/** @param {Outcome} outcome of a pack */
export function timelineCard(outcome) {
  const parts = partsOf(outcome), total = parts.at(-1)?.last, { ranges = [] } = outcome;
  if (!total) return null;
  const bar = html('div', { class: 'bar', 'aria-hidden': 'true' }, ...parts.map(({ first, last, look }) => {
    const part = /** @type {HTMLElement} */ (html('span', { class: look }));
    part.style.flexGrow = String(last - first + 1);
    return part;
  }));
  return card('Timeline', ...(ranges.length ? stairs(ranges, total) : []), bar,
    html('p', { class: 'axis ends', 'aria-hidden': 'true' }, html('span', {}, 'record 1'), html('span', {}, figure(total))),
    html('ul', { id: 'legend' }, ...parts.map(legendLine)),
    ranges.length > 0 && table(ranges));
}
