// When the installs were last heard from (7.3), and whether they were ever silent for too long (7.7).

/** @import { Report } from './anchors.js' */
/** @import { Series } from './marks.js' */
import { formatDuration, formatTime, minute, toNanoseconds, toSeconds } from './time.js';

/** @typedef {{from: bigint | null, by: bigint, ts: bigint | null}} Bounds on when a statement was made, and its last ts */

/** @param {bigint | null} a @param {bigint | null} b */
const later = (a, b) => (a === null || (b !== null && b > a) ? b : a);

/** @param {Series[]} all @returns {number | null} null if there is no series, or one has no last time */
export function lastStatementOf(all) {
  const times = all.flatMap(({ lastTime }) => lastTime ?? []);
  return times.length > 0 && times.length === all.length ? Math.max(...times) : null;
}

/** @param {Series} a @param {Series} b */
function comesAfter(a, b) {
  if (a.latest.seq !== b.latest.seq) return a.latest.seq > b.latest.seq;
  return a.origin === b.origin && a.latest.index > b.latest.index;
}

/** Whether a close is the last word (7.2). @param {Series[]} all */
export function hasEnded(all) {
  const closed = all.filter(({ latest }) => latest.closed), open = all.filter(({ latest }) => !latest.closed);
  return closed.length > 0 && open.every((series) => closed.some((closing) => comesAfter(closing, series)));
}

/** @param {Series} series @returns {Bounds[]} for each mark that is not final */
function boundsOf({ marks }) {
  const bounds = [];
  let earliest = Infinity;
  for (let i = marks.length - 1; i >= 0; i--) {
    const { time, size, index, ts, final } = marks[i];
    earliest = Math.min(earliest, time ?? Infinity);
    if (final) continue;
    const by = toNanoseconds(earliest), before = marks[i - 1];
    let from = null;
    if (time !== null && size === index + 1n) from = toNanoseconds(time);
    if (before && before.time !== null && before.size <= index) from = later(from, toNanoseconds(before.time));
    bounds.push({ from: from !== null && from > by ? by : from, by, ts });
  }
  return bounds.reverse();
}

/** Only the first statement of all may be bounded by its record's ts. @param {Bounds} first */
function startOf({ from, by, ts }) {
  if (ts === null || ts > by + minute) return from;
  return later(from, ts > by ? by : ts);
}

/**
 * Returns the first time before which a longer silence could lie, or null.
 * @param {Series[]} all @param {number | null} asOf null if the chain has ended @param {bigint} maxSilence
 */
function firstDoubt(all, asOf, maxSilence) {
  const statements = all.flatMap(boundsOf).sort((a, b) => Number(a.by - b.by));
  if (asOf !== null) statements.push({ from: null, by: toNanoseconds(asOf), ts: null });
  let alive = startOf(statements[0]);
  for (const { from, by } of statements.slice(1)) {
    if (alive === null || by - alive > maxSilence) return toSeconds(by);
    alive = later(alive, from);
  }
  return null;
}

/**
 * For when every lookup verified, and there are series, which all hold.
 * @param {Report} report @param {Series[]} all @param {number} asOf @param {bigint} maxSilence
 */
export function judgeSilence({ findings }, all, asOf, maxSilence) {
  const last = lastStatementOf(all), allowed = formatDuration(toSeconds(maxSilence));
  const ended = hasEnded(all);
  if (!ended && last !== null && toNanoseconds(asOf - last) > maxSilence) {
    const detail = `No statement was made from ${formatTime(last)} to ${formatTime(asOf)}, which is ${formatDuration(asOf - last)}, and you allow ${allowed}.`;
    findings.push({ reason: 'silent', detail });
    return;
  }
  if (!all.every((series) => series.complete)) {
    findings.push({ reason: 'untrusted', cause: 'silence-unknown', detail: 'The pack does not have the receipt of every statement.' });
    return;
  }
  const doubt = firstDoubt(all, ended ? null : asOf, maxSilence);
  if (doubt !== null) {
    const detail = `The receipts do not rule out a silence of more than ${allowed} before ${formatTime(doubt)}, and do not prove one.`;
    findings.push({ reason: 'untrusted', cause: 'silence-unknown', detail });
  }
}
