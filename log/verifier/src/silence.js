// When the installs were last heard from (7.3), and whether they were ever silent for too long (7.7).

/** @import { Report } from './anchors.js' */
/** @import { Series } from './series.js' */
import { openSeries } from './anchors.js';
import { formatDuration, formatTime, minute, toNanoseconds, toSeconds } from './time.js';

/**
 * When a statement was made, as far as the receipts show. All three are in nanoseconds.
 * @typedef {object} Bounds
 * @property {bigint | null} from it was not made before this
 * @property {bigint} by it was not made after this
 * @property {bigint | null} ts that of the last record that it covers
 */

/**
 * When statements are expected. Times are in seconds.
 * @typedef {object} Expected
 * @property {boolean} atRest whether a fleet expects no further statement, so that the chain counts as ended (9.5)
 * @property {number | null} start from when a fleet expects statements (9.5)
 * @property {number | null} horizon before which no silence counts (10.4)
 */

/**
 * Returns a time, or the horizon if that is later. A time that is missing stays so.
 * @param {number | null} time
 * @param {number | null} horizon
 */
export const notBefore = (time, horizon) => (time === null ? null : Math.max(time, horizon ?? time));

/**
 * Returns the later of two times, either of which can be missing.
 * @param {bigint | null} a
 * @param {bigint | null} b
 */
function later(a, b) {
  if (a === null) return b;
  return b !== null && b > a ? b : a;
}

/**
 * Returns a time by which the most recent statement of any series was in its log.
 * @param {Series[]} allSeries
 * @returns {number | null} null if there is no series, or one has no last time
 */
export function lastStatementOf(allSeries) {
  const times = allSeries.flatMap(({ lastTime }) => lastTime ?? []);
  return times.length > 0 && times.length === allSeries.length ? Math.max(...times) : null;
}

/**
 * Whether a's latest statement is known to come after b's.
 * @param {Series} a
 * @param {Series} b
 */
function comesAfter(a, b) {
  if (a.latest.seq !== b.latest.seq) return a.latest.seq > b.latest.seq;
  return a.origin === b.origin && a.latest.index > b.latest.index;
}

/**
 * Whether the chain has ended (7.2): some series is closed, and each open one is behind a closed one.
 * A lost key leaves its series open for good, so not all have to be closed.
 * @param {Series[]} allSeries
 */
export function hasEnded(allSeries) {
  const closed = allSeries.filter(({ latest }) => latest.closed);
  const open = openSeries(allSeries);
  return closed.length > 0 && open.every((series) => closed.some((closing) => comesAfter(closing, series)));
}

/**
 * @param {Series} series
 * @returns {Bounds[]} for each point that is not final
 */
function boundsOf({ points }) {
  const bounds = [];
  // A statement was made before all that follow it, so the walk goes backwards and keeps the earliest time.
  let earliest = Infinity;
  for (let i = points.length - 1; i >= 0; i--) {
    const { time, size, index, ts, final } = points[i];
    earliest = Math.min(earliest, time ?? Infinity);
    if (final) continue;
    const by = toNanoseconds(earliest);

    let from = null;
    // If the receipt's checkpoint ends with the statement, no earlier checkpoint holds it.
    if (time !== null && size === index + 1n) from = toNanoseconds(time);
    // If the previous receipt's checkpoint does not hold the statement, the statement came after it.
    const previous = points[i - 1];
    if (previous && previous.time !== null && previous.size <= index) from = later(from, toNanoseconds(previous.time));
    if (from !== null && from > by) from = by;
    bounds.push({ from, by, ts });
  }
  return bounds.reverse();
}

/**
 * Returns the lower bound of the first statement of all, which alone may also be bounded by its record's ts.
 * A ts is the owner's word, but postdating the first statement gains no more than starting to anchor later.
 * @param {Bounds} first
 */
function startOf({ from, by, ts }) {
  if (ts === null || ts > by + minute) return from;
  return later(from, ts > by ? by : ts);
}

/**
 * Returns the first time before which a longer silence could lie, or null.
 * @param {Series[]} allSeries
 * @param {Expected} expected
 * @param {number | null} asOf null if the chain has ended
 * @param {bigint} maxSilence
 */
function firstDoubt(allSeries, expected, asOf, maxSilence) {
  const { horizon } = expected;
  const start = notBefore(expected.start, horizon);
  const statements = allSeries.flatMap(boundsOf).sort((a, b) => Number(a.by - b.by));
  if (start !== null && statements[0].by - toNanoseconds(start) > maxSilence) return toSeconds(statements[0].by);
  if (asOf !== null) statements.push({ from: null, by: toNanoseconds(asOf), ts: null });
  let lastKnownAlive = later(startOf(statements[0]), horizon === null ? null : toNanoseconds(horizon));
  for (const { from, by } of statements.slice(1)) {
    if (lastKnownAlive === null || by - lastKnownAlive > maxSilence) return toSeconds(by);
    lastKnownAlive = later(lastKnownAlive, from);
  }
  return null;
}

/**
 * Whether the receipts are those of every statement since the horizon.
 * @param {Series} series
 * @param {number | null} horizon
 */
function reachesBack(series, horizon) {
  if (series.fromStart) return true;
  return series.complete && horizon !== null && boundsOf(series)[0].by <= toNanoseconds(horizon);
}

/**
 * Adds a finding unless the receipts rule out a silence longer than maxSilence.
 * Call it only if every lookup verified, there is a series, and every series holds.
 * @param {Report} report
 * @param {Series[]} allSeries
 * @param {number} asOf
 * @param {bigint} maxSilence
 * @param {Expected} expected
 */
export function judgeSilence({ findings }, allSeries, asOf, maxSilence, expected) {
  const { atRest, horizon } = expected;
  const last = notBefore(lastStatementOf(allSeries), horizon);
  const allowed = formatDuration(toSeconds(maxSilence));
  const ended = atRest || hasEnded(allSeries);
  if (!ended && last !== null && toNanoseconds(asOf - last) > maxSilence) {
    const detail =
      `No statement was made from ${formatTime(last)} to ${formatTime(asOf)}, ` +
      `which is ${formatDuration(asOf - last)}, and you allow ${allowed}.`;
    findings.push({ reason: 'silent', detail });
    return;
  }
  if (!allSeries.every((series) => reachesBack(series, horizon))) {
    const detail = 'The pack does not have the receipt of every statement.';
    findings.push({ reason: 'untrusted', cause: 'silence-unknown', detail });
    return;
  }
  const doubt = firstDoubt(allSeries, expected, ended ? null : asOf, maxSilence);
  if (doubt !== null) {
    const detail = `The receipts do not rule out a silence of more than ${allowed} before ${formatTime(doubt)}, and do not prove one.`;
    findings.push({ reason: 'untrusted', cause: 'silence-unknown', detail });
  }
}
