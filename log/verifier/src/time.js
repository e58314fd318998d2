// Timestamps (2.2) and durations.
// A witnessed time is a number of seconds; a record's ts and a lag are nanoseconds, as bigint.

export const second = 1_000_000_000n;
export const minute = 60n * second;

const timestamp = /^(\d{4}-\d\d-\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([+-])(\d\d):?(\d\d))$/;

/**
 * The date that was read last. A record mostly has the date of the one before it.
 * @type {{text: string, midnight: number | null}}
 */
let lastDate = { text: '', midnight: null };

/**
 * Returns the start of a day in Unix seconds, or null if there is no such day.
 * @param {string} text such as 2026-08-02
 */
function midnightOf(text) {
  if (text === lastDate.text) return lastDate.midnight;
  const [year, month, day] = text.split('-').map(Number);
  // A Date turns a day that does not exist, such as the 30th of February, into another.
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  const exists = date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  lastDate = { text, midnight: exists ? date.getTime() / 1000 : null };
  return lastDate.midnight;
}

/**
 * Reads a timestamp with its zone.
 * @param {string | null} text
 * @returns {bigint | null} in nanoseconds, or null if the text is none
 */
export function parseTimestamp(text) {
  const match = text === null ? null : timestamp.exec(text);
  if (!match) return null;
  const midnight = midnightOf(match[1]);
  const hours = Number(match[2]);
  const minutes = Number(match[3]);
  const seconds = Number(match[4]);
  const fraction = match[5] ?? '';
  const zoneSign = match[6];
  const zoneHours = Number(match[7] ?? 0);
  const zoneMinutes = Number(match[8] ?? 0);
  if (midnight === null || hours > 23 || minutes > 59 || seconds > 59 || zoneHours > 24 || zoneMinutes > 60) return null;

  const zoneSeconds = (zoneSign === '-' ? -60 : 60) * (zoneHours * 60 + zoneMinutes);
  const unixSeconds = midnight + hours * 3600 + minutes * 60 + seconds - zoneSeconds;
  const nanoseconds = Number(fraction.slice(0, 9).padEnd(9, '0'));
  return BigInt(unixSeconds) * second + BigInt(nanoseconds);
}

// From 2001 to 2286, a Unix time has ten digits of seconds. So the number of digits tells the unit.
const unixTime = /^([1-9]\d{9})((?:\d{3}){0,3})(?:\.(\d+))?$/;

/**
 * Reads Unix seconds, milliseconds, microseconds or nanoseconds (7.7).
 * @param {string} text
 * @returns {bigint | null} in nanoseconds, or null if the text is none
 */
export function parseUnixTime(text) {
  const match = unixTime.exec(text);
  if (!match) return null;
  const [seconds, smallerUnits, fraction = ''] = match.slice(1);
  return BigInt(seconds) * second + BigInt((smallerUnits + fraction).slice(0, 9).padEnd(9, '0'));
}

/** @param {number} seconds */
export const formatTime = (seconds) => new Date(seconds * 1000).toISOString().replace('.000Z', 'Z');

/**
 * How long after ts the time is, or 0.
 * @param {number} time
 * @param {bigint} ts
 */
export function lagOf(time, ts) {
  const lag = BigInt(time) * second - ts;
  return lag > 0n ? lag : 0n;
}

/** @param {bigint} lag */
export const toSeconds = (lag) => Number(lag / second) + Number(lag % second) / 1e9;

/** @param {number} seconds to the millisecond */
export const toNanoseconds = (seconds) => BigInt(Math.round(seconds * 1000)) * 1_000_000n;

/**
 * Writes a duration in the largest unit of which it has at least two.
 * @param {number} seconds
 */
export function formatDuration(seconds) {
  /**
   * @param {number} unit in seconds
   * @param {number} decimals at most
   */
  const inUnits = (unit, decimals) => Number((seconds / unit).toFixed(decimals));
  if (seconds < 2 * 60) return `${inUnits(1, 3)} s`;
  if (seconds < 2 * 3600) return `${inUnits(60, 1)} minutes`;
  if (seconds < 2 * 86400) return `${inUnits(3600, 1)} hours`;
  return `${inUnits(86400, 1)} days`;
}
