// How much a pack's times are coarsened by the receipts that it lacks, or that have no time (7.6).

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
    const lacksTime = time === null && seq > lastDating.seq;
    if ((afterHole || lacksTime) && seq > lastOfPrefix) isOpen = true;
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

/**
 * It promises nothing of a record's time, since reports join ranges and receipts can be swapped.
 * @param {Resolution} resolution
 */
export function describeResolution({ seconds }) {
  const coarse = 'For some statements the pack has no receipt with a time, so its times are coarse.';
  if (seconds === 0) return `${coarse} Its receipts do not show by how much.`;
  return (
    `${coarse} The times on either side of those statements are up to ${formatDuration(seconds)} apart. ` +
    "A record's time can be late by more than that, where ranges are joined or a receipt is not the earliest."
  );
}
