// Timestamps (2.2) and durations. A witnessed time is a number of seconds; a record's ts and a lag are nanoseconds, as bigint.

export const second = 1_000_000_000n;
export const minute = 60n * second;

const timestamp = /^(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([+-])(\d\d):?(\d\d))$/;

/** @param {string | null} text @returns {bigint | null} */
export function parseTimestamp(text) {
  const match = text === null ? null : timestamp.exec(text);
  if (!match) return null;
  const [, year, month, day, hour, minute, sec, fraction = '', sign, zoneHours = '0', zoneMinutes = '0'] = match;
  const date = new Date(0);
  date.setUTCFullYear(+year, +month - 1, +day);
  if (date.getUTCMonth() !== +month - 1 || date.getUTCDate() !== +day) return null;
  if (+hour > 23 || +minute > 59 || +sec > 59 || +zoneHours > 24 || +zoneMinutes > 60) return null;
  const zone = (sign === '-' ? -60 : 60) * (+zoneHours * 60 + +zoneMinutes);
  const seconds = date.getTime() / 1000 + +hour * 3600 + +minute * 60 + +sec - zone;
  return BigInt(seconds) * second + BigInt(fraction.slice(0, 9).padEnd(9, '0'));
}

/** @param {number} seconds */
export const formatTime = (seconds) => new Date(seconds * 1000).toISOString().replace('.000Z', 'Z');

/** How long after ts the time is, or 0. @param {number} time @param {bigint} ts */
export function lagOf(time, ts) {
  const lag = BigInt(time) * second - ts;
  return lag > 0n ? lag : 0n;
}

/** @param {bigint} lag */
export const toSeconds = (lag) => Number(lag / second) + Number(lag % second) / 1e9;

/** @param {number} seconds to the millisecond */
export const toNanoseconds = (seconds) => BigInt(Math.round(seconds * 1000)) * 1_000_000n;

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 120) return `${+seconds.toFixed(3)} s`;
  const [size, name] = seconds < 7200 ? [60, 'minutes'] : seconds < 172800 ? [3600, 'hours'] : [86400, 'days'];
  return `${+(seconds / size).toFixed(1)} ${name}`;
}
