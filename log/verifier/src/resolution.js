// How much a pack's times are coarsened by the receipts that it lacks (7.6).

/** @import { Series } from './series.js' */
import { formatDuration } from './time.js';

/** @typedef {{bounded: boolean, seconds: number}} Resolution */

/**
 * Gives the width of each hole that makes some record's time later. It is Infinity if no dating point comes before the hole.
 * @param {Series} series after the chain was read
 * @param {number} lastOfPrefix
 */
function* widthsOf({ points }, lastOfPrefix) {
  let lastDating = { seq: 0, time: -Infinity };
  let isOpen = false;
  for (const { seq, time, matched, afterHole } of points) {
    if (afterHole && seq > lastOfPrefix) isOpen = true;
    if (!matched || time === null) continue;
    if (isOpen && seq > lastDating.seq) yield Math.max(0, time - lastDating.time);
    lastDating = { seq, time };
    isOpen = false;
  }
}

/**
 * Returns the report's resolution, if it has one. Call it only if every series holds.
 * @param {Series[]} allSeries
 * @param {number} lastOfPrefix
 * @returns {Resolution | undefined}
 */
export function resolutionOf(allSeries, lastOfPrefix) {
  const widths = allSeries.flatMap((series) => [...widthsOf(series, lastOfPrefix)]);
  if (widths.length === 0) return undefined;
  const widest = widths.reduce((a, b) => Math.max(a, b));
  return widest === Infinity ? { bounded: false, seconds: 0 } : { bounded: true, seconds: widest };
}

/** @param {Resolution} resolution */
export function describeResolution({ bounded, seconds }) {
  const amount = bounded ? `up to ${formatDuration(seconds)} later` : 'later, by an unknown amount,';
  return `The pack leaves receipts out, so its times are coarse: a record's may be ${amount} than its own receipt would show.`;
}
