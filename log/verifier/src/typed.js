// Times and durations as people type them. The command's flags have the same grammar, and both
// are tested on docs/spec/typed-times.json. Every result is in nanoseconds.

import { minute, parseTimestamp, second, toNanoseconds } from './time.js';

const hour = 60n * minute;
const microsecond = 1000n;

/**
 * Micro can be typed as u, as the micro sign, or as the Greek letter mu.
 * @type {Record<string, bigint>}
 */
const units = {
  d: 24n * hour,
  h: hour,
  m: minute,
  s: second,
  ms: 1000n * microsecond,
  us: microsecond,
  µs: microsecond,
  μs: microsecond,
  ns: 1n,
};

// A duration is zero, or amounts such as "1h" and "30m" in a row. A number of days can come first.
const amount = String.raw`(?:\d+\.?\d*|\.\d+)(?:[nuµμm]?s|m|h)`;
const duration = new RegExp(String.raw`^(?:[+-]?0|\+?(?:${amount})+|\d+(?:\.\d+)?d(?:${amount})*)$`);

// ISO 8601 allows the dashes and colons to be left out.
const date = String.raw`(\d{4})-?(\d\d)-?(\d\d)`;
const clock = String.raw`[T ](\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?`;
const zone = String.raw`Z|UTC|GMT|([+-]\d\d)(?::?(\d\d))?(?: UTC)?`;
const time = new RegExp(`^${date}(?:${clock})? ?(${zone})?$`);

/** @param {string} text */
const splitAtSpaces = (text) => text.split(/\p{White_Space}+/u).filter(Boolean);

/**
 * Reads the likes of "90s", "1h 30m" and "30d".
 * @param {string} typed
 * @returns {bigint | null}
 */
export function parseDuration(typed) {
  const text = splitAtSpaces(typed).join('').toLowerCase();
  if (!duration.test(text)) return null;
  let total = 0n;
  for (const [, whole, fraction, unit] of text.matchAll(/(\d*)\.?(\d*)([nuµμm]?s|[dhm])/g)) {
    total += (BigInt(whole + fraction) * units[unit]) / 10n ** BigInt(fraction.length);
  }
  return total < 2n ** 63n ? total : null;
}

/**
 * Reads a time with its zone, a date in UTC, or a duration before now.
 * A time of day without a zone is refused: people mean their own and servers mean UTC, and hours can decide a verdict.
 * @param {string} typed
 * @param {number} now in seconds
 * @returns {bigint | null}
 */
export function parseTime(typed, now) {
  const ago = parseDuration(typed);
  if (ago !== null) return toNanoseconds(Math.floor(now)) - ago;
  const match = time.exec(splitAtSpaces(typed).join(' ').toUpperCase());
  if (!match) return null;
  const [, year, month, day, hours, minutes = '00', seconds = '00', zoneName, zoneHours = '+00', zoneMinutes = '00'] =
    match;
  if (hours && !zoneName) return null;
  const parsed = parseTimestamp(
    `${year}-${month}-${day}T${hours ?? '00'}:${minutes}:${seconds}${zoneHours}:${zoneMinutes}`,
  );
  return parsed !== null && parsed >= 0n ? parsed : null;
}
