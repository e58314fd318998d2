// What a hole in a pack's receipts could hide: a postdated ts (7.7), or a gap's excuse (10.5).
// This goes by the receipts alone, as anybody can edit a pack's manifest.

/** @import { Gap } from './gapfile.js' */
/** @import { Series } from './series.js' */
import { toNanoseconds } from './time.js';

/** @param {Series[]} allSeries */
export const hasHoles = (allSeries) => allSeries.some(({ points }) => points.some(({ afterHole }) => afterHole));

/**
 * Gives each record whose ts may be too far ahead of a receipt that the pack lacks, or that has no time.
 * @param {Series} series after the chain was read
 * @param {bigint} tolerance
 * @param {number} since
 */
export function* maybePostdated({ points }, tolerance, since) {
  let lastStated = null;
  for (const { time, statedTime, afterHole, newest } of points) {
    const before = lastStated;
    lastStated = time ?? statedTime ?? lastStated;
    const earliest = afterHole ? before : lastStated;
    const isSettled = time !== null && (!afterHole || time < since);
    if (isSettled || !newest) continue;
    if (earliest === null || newest.ts - toNanoseconds(earliest) > tolerance) yield newest.record;
  }
}

/**
 * Returns, for each gap, the time before the hole that it is behind: -Infinity if there is no such time, and Infinity without a hole.
 * @param {Gap[]} gaps
 * @param {Series[]} allSeries after the chain was read
 */
export function holeStartsOf(gaps, allSeries) {
  const starts = gaps.map(() => Infinity);
  for (const { points, reached } of allSeries) {
    let lastTime = -Infinity;
    let next = 0;
    for (const { seq, time, matched, afterHole } of points.slice(0, reached)) {
      const isDating = matched && time !== null;
      for (; (afterHole || isDating) && next < gaps.length && gaps[next].last <= seq; next++) {
        if (afterHole) starts[next] = Math.min(starts[next], lastTime);
      }
      lastTime = time ?? lastTime;
    }
  }
  return starts;
}
