// The entries of a fleet's chain (9.1, 10.7).

/** @import { Bytes } from './bytes.js' */
import { KiB, fromBase64, fromText, isUTF8, toBase64, toText } from './bytes.js';
import { isJSONObject } from './json.js';

/**
 * @typedef {{entry: 'fleet', id: string, format: string, succeeds?: string, last?: number}} FleetEntry
 * @typedef {{entry: 'enrol', id: string, machine: string, job?: true, newChain?: true, did?: string, with?: string}} EnrolEntry
 * @typedef {{entry: 'retire', id: string, reason: string}} RetireEntry
 * @typedef {{entry: 'lost', id: string, reason: string, after: number, statements: {records: number, root: string}[]}} LostEntry
 * @typedef {{entry: 'erased', id: string, reason: string, records: string, statement: {records: number, root: string}}} ErasedEntry
 * @typedef {{entry: 'retain', reason: string, seconds: number}} RetainEntry
 * @typedef {FleetEntry | EnrolEntry | RetireEntry | LostEntry | ErasedEntry | RetainEntry} FleetRecord
 */

/**
 * A rule is a test of one member's value, which is undefined if the member is missing. It may look at the whole object too.
 * @typedef {(value: any, object: any) => boolean} Rule
 */

/** No entry that is understood comes near this length, even with every character escaped. */
const longestEntry = 128 * KiB;

const hundredYears = 3_153_600_000;

/** @param {unknown} value */
const isID = (value) => typeof value === 'string' && /^[0-9a-f]{64}$/.test(value);

/** @param {unknown} value */
const isNumber = (value) => Number.isSafeInteger(value) && Number(value) >= 0;

/** @param {unknown} value */
function isHash(value) {
  const hash = typeof value === 'string' ? fromBase64(value) : null;
  return hash?.length === 32 && toBase64(hash) === value;
}

/**
 * Half of a surrogate pair, which only an escape can give, is not UTF-8.
 * @param {unknown} value
 * @param {number} mostBytes
 */
const isText = (value, mostBytes) =>
  typeof value === 'string' && value !== '' && !/[^ -~\x80-\u{10ffff}]|\p{Cs}/u.test(value) && fromText(value).length <= mostBytes;

/**
 * @param {Rule} rule
 * @returns {Rule}
 */
const optional = (rule) => (value, object) => value === undefined || rule(value, object);

/**
 * Whether a value is an object that meets each rule, and has no member without one.
 * @param {any} object
 * @param {Record<string, Rule>} rules
 */
function hasMembers(object, rules) {
  if (typeof object !== 'object' || object === null) return false;
  const allKnown = Object.keys(object).every((name) => Object.hasOwn(rules, name));
  return allKnown && Object.entries(rules).every(([name, rule]) => rule(object[name], object));
}

/** @type {Rule} */
function areStatements(list, { after }) {
  /** @type {Record<string, Rule>} */
  const rules = { records: (records) => isNumber(records) && records > after, root: isHash };
  return Array.isArray(list) && list.length >= 1 && list.length <= 16 && list.every((item) => hasMembers(item, rules));
}

/**
 * Reads a list such as "7,12-40".
 * @param {string} records
 */
export function rangesOf(records) {
  return records.split(',').map((item) => {
    const [first, last = first] = item.split('-').map(Number);
    return { first, last };
  });
}

/**
 * Whether a list of records has its one exact form, and stays within the entry's statement.
 * @type {Rule}
 */
function areRecords(records, { statement }) {
  if (!isText(records, 100_000)) return false;
  const ranges = rangesOf(records);
  const respelled = ranges.map(({ first, last }) => (last > first ? `${first}-${last}` : `${first}`)).join(',');
  const inOrder = ranges.every(({ first }, i) => first >= (i === 0 ? 1 : ranges[i - 1].last + 2));
  return respelled === records && inOrder && ranges.every(({ first, last }) => [first, last].every(isNumber) && last <= statement?.records);
}

/** @type {Record<string, Rule>} */
const everyEntry = { entry: () => true, id: isID };

/**
 * The members of each kind of entry.
 * @type {Record<string, Record<string, Rule>>}
 */
const kinds = {
  fleet: {
    ...everyEntry,
    format: (format) => format === 'anchorlog/fleet/v1',
    succeeds: optional((older, { id }) => isID(older) && older !== id),
    last: (last, { succeeds }) => (succeeds === undefined ? last === undefined : isNumber(last) && last >= 1),
  },
  enrol: {
    ...everyEntry,
    machine: (name) => isText(name, 200),
    job: optional((job) => job === true),
    newChain: optional((newChain) => newChain === true),
    did: optional((did) => isText(did, 500)),
    with: optional((counterparty, { did }) => did !== undefined && isText(counterparty, 500)),
  },
  retire: { ...everyEntry, reason: (reason) => isText(reason, 1000) },
  lost: { ...everyEntry, reason: (reason) => isText(reason, 1000), after: isNumber, statements: areStatements },
  erased: {
    ...everyEntry,
    reason: (reason) => isText(reason, 1000),
    statement: (statement) => hasMembers(statement, { records: isNumber, root: isHash }),
    records: areRecords,
  },
  retain: {
    entry: () => true,
    reason: (reason) => isText(reason, 1000),
    seconds: (seconds) => isNumber(seconds) && seconds >= 1 && seconds <= hundredYears,
  },
};

/** Given these names, JSON.stringify writes the members of every object in their order, as RFC 8785 asks. */
const sortedNames = [...Object.values(kinds).flatMap(Object.keys), 'records', 'root'].sort();

/**
 * Reads one entry. Whether it may stand at its place in the chain is for the caller to say.
 * @param {Bytes} line
 * @returns {FleetRecord | null} null if it is not understood
 */
export function parseEntry(line) {
  if (line.length > longestEntry || !isUTF8(line) || !isJSONObject(line)) return null;
  const text = toText(line);
  const entry = JSON.parse(text);
  const isKnownKind = typeof entry.entry === 'string' && Object.hasOwn(kinds, entry.entry);
  if (!isKnownKind || !hasMembers(entry, kinds[entry.entry])) return null;
  return JSON.stringify(entry, sortedNames) === text ? entry : null;
}
