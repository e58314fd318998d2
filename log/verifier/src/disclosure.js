// Disclosures: their format (6.3) and their audit (7.8).

/** @import { AuditOptions, Report } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { Lookup } from './lookup.js' */
/** @import { Cause } from './verdict.js' */
import { checkLookups, describeSeries, emptyReport } from './anchors.js';
import { MiB, isWhiteSpace, lineFeed, rawToText, toRaw, toText } from './bytes.js';
import { Failure, Refusal, attempt, falseUnless, malformedUnless } from './errors.js';
import { Cursor, exactCount, exactHash } from './exact.js';
import { recordTimeOf } from './lines.js';
import { parseLookup } from './lookup.js';
import { provesConsistency, provesInclusion } from './merkle.js';
import { leafOf, openReceipt, parseReceipt } from './receipt.js';
import { sha256 } from './sha256.js';
import { openStatement } from './statement.js';
import { formatDuration, formatTime, lagOf, toNanoseconds, toSeconds } from './time.js';
import { toleranceOf } from './timeline.js';

/**
 * A disclosure that is not yet authenticated.
 * @typedef {object} Disclosure
 * @property {number} number the record's, from 1
 * @property {{seq: number, root: Bytes}} tree a records tree that holds the record
 * @property {Bytes[]} proof that the record is in that tree
 * @property {Item[]} lookups
 * @property {Item | null} receipt
 * @property {Bytes} record
 */

/**
 * A lookup or a receipt inside a disclosure, with the proof that leads from its statement to the disclosure's tree.
 * @typedef {{raw: string, proof: Bytes[]}} Item
 */

/**
 * A time by which the record existed, and the statement that shows it.
 * @typedef {{time: number, origin: string, index: bigint}} Dating
 */

export const disclosureLimit = 72 * MiB;

/**
 * Reads the next item, if it is of this kind.
 * @param {Cursor} cursor
 * @param {'lookup' | 'receipt'} kind
 * @returns {Item | null}
 */
function parseItem(cursor, kind) {
  const lengthText = cursor.optional(kind + ' ');
  if (lengthText === null) return null;
  const length = exactCount(lengthText);
  const raw = cursor.raw.slice(cursor.at, cursor.at + length);
  cursor.at += length;
  malformedUnless(length > 0 && raw.length === length, `its ${kind} is cut off`);
  return { raw, proof: cursor.hashes('proof ', 64) };
}

/**
 * @param {Bytes} bytes
 * @returns {Disclosure}
 */
function parseDisclosure(bytes) {
  // Only what comes before the record is parsed as lines.
  const cursor = new Cursor(toRaw(bytes.subarray(0, 8 * MiB)));
  cursor.expect('anchorlog/disclosure/v1');
  const number = exactCount(cursor.required('record '));
  const [size, root = '', ...more] = cursor.required('tree ').split(' ');
  malformedUnless(number > 0 && more.length === 0, 'its record or tree line is wrong');
  const tree = { seq: exactCount(size), root: exactHash(root) };
  const proof = cursor.hashes('proof ', 64);

  const lookups = [];
  for (;;) {
    const lookup = parseItem(cursor, 'lookup');
    if (!lookup) break;
    lookups.push(lookup);
  }
  const receipt = parseItem(cursor, 'receipt');
  cursor.expect('');

  const rest = bytes.subarray(cursor.at);
  const end = rest.includes(lineFeed) ? rest.indexOf(lineFeed) : rest.length;
  malformedUnless(isWhiteSpace(rest.subarray(end)), 'something follows its record');
  return { number, tree, proof, lookups, receipt, record: rest.subarray(0, end) };
}

/**
 * Steps 1 to 6: proves the record, and puts what the lookups show into the report. A step that fails throws a Failure.
 * @param {Report} report
 * @param {Disclosure} disclosure
 * @param {AuditOptions} options
 * @returns {Promise<Dating | null>} null if no anchor covers the record, and a finding about the lookups says why
 */
async function prove(report, disclosure, options) {
  const { number, tree, proof, record } = disclosure;
  /** @type {Map<string, {lookup: Lookup, proof: Bytes[]}>} by id and origin, joined */
  const found = new Map();
  for (const item of disclosure.lookups) {
    const lookup = parseLookup(item.raw);
    const key = lookup.id + lookup.receipt.checkpoint.origin;
    falseUnless(!found.has(key), 'it has two lookups for one install in one log');
    found.set(key, { lookup, proof: item.proof });
  }
  const installs = Array.from(found.values(), ({ lookup }) => lookup.id);
  const lookups = await checkLookups(options, async (id, origin) => found.get(id + origin)?.lookup, installs);
  Object.assign(report, lookups.report, { records: 1 });

  const inTree = provesInclusion(BigInt(number - 1), BigInt(tree.seq), sha256(record), proof, tree.root);
  falseUnless(inTree, `its text is not that of record ${number} in its tree`);

  /** @type {Dating | null} */
  let earliest = null;
  for (const { id, origin, latest, time } of lookups.series) {
    const proofToTree = found.get(id + origin)?.proof ?? [];
    falseUnless(
      provesConsistency(latest, tree, proofToTree),
      `its tree is not the one anchored by ${describeSeries(id, origin)}`,
    );
    if (latest.seq < number || time === null) continue;
    if (!earliest || time < earliest.time) earliest = { time, origin, index: latest.index };
  }
  if (!earliest && report.findings.length > 0) return null;
  falseUnless(earliest, `no anchor covers record ${number}`);
  return dateByReceipt(disclosure, earliest, options);
}

/**
 * Step 6: checks the receipt, if there is one, and lets it date the record if it can do so as early as the lookups.
 * @param {Disclosure} disclosure
 * @param {Dating} byLookup
 * @param {AuditOptions} options
 * @returns {Promise<Dating>}
 */
async function dateByReceipt({ number, tree, receipt: item }, byLookup, { policy, ids }) {
  if (!item) return byLookup;
  const receipt = parseReceipt(item.raw);
  const opened = await attempt(() => openReceipt(receipt, policy));
  if (opened instanceof Failure) {
    if (opened.kind === 'untrusted') return byLookup;
    throw opened;
  }
  const statement = await openStatement(leafOf(receipt));
  falseUnless(
    statement.seq >= number && provesConsistency(statement, tree, item.proof),
    'its receipt does not cover the record',
  );
  if (opened.time === null || opened.time > byLookup.time || !ids.includes(statement.id)) return byLookup;
  return { time: opened.time, origin: receipt.checkpoint.origin, index: receipt.index };
}

/**
 * Step 8: says why the record is not shown to be anchored in time, or returns null if it is.
 * @param {bigint | null} ts
 * @param {number} time
 * @param {bigint} maxLag
 * @returns {{cause: Cause, detail: string} | null}
 */
function doubtAboutLag(ts, time, maxLag) {
  if (ts === null) {
    return { cause: 'undated', detail: 'The record has no readable ts, or more than one, so its lag is unknown.' };
  }
  if (ts - toNanoseconds(time) > toleranceOf(maxLag)) {
    return {
      cause: 'postdated',
      detail: 'The record has a ts after a time at which it already existed, so its lag is unknown.',
    };
  }
  const lag = lagOf(time, ts);
  if (lag <= maxLag) return null;
  const waited = formatDuration(toSeconds(lag));
  const detail = `The record is shown to be anchored only ${waited} after its ts. An earlier receipt could exist.`;
  return { cause: 'lag-unknown', detail };
}

/**
 * @param {Bytes} bytes
 * @param {AuditOptions} options
 * @returns {Promise<Report>}
 */
export async function auditDisclosure(bytes, options) {
  const { maxLag, maxSilence, strict } = options;
  const disclosure = await attempt(() => parseDisclosure(bytes));
  if (disclosure instanceof Failure) {
    throw new Refusal(`The disclosure cannot be read: ${disclosure.message}. Get it again, as a file.`);
  }
  const { number, record } = disclosure;
  const thisRecord = { first: number, last: number };
  const report = { ...emptyReport(), records: 1 };

  const dating = await attempt(() => prove(report, disclosure, options));
  if (dating instanceof Failure) {
    const detail = `The disclosure does not hold: ${dating.message}.`;
    report.findings.push({ reason: 'bad-proof', ...thisRecord, detail });
    return report;
  }
  if (!dating) return report;

  // Step 7: the record is proved.
  report.matched = 1;
  report.ranges = [{ ...thisRecord, by: formatTime(dating.time), log: rawToText(dating.origin), index: dating.index }];
  report.disclosed = { number, text: toText(record) };
  const ts = recordTimeOf(record, options);
  if (ts !== null) report.longestLag = { record: number, seconds: toSeconds(lagOf(dating.time, ts)), exact: false };

  const doubt = maxLag === null ? null : doubtAboutLag(ts, dating.time, maxLag);
  if (doubt) report.findings.push({ reason: 'untrusted', ...thisRecord, ...doubt });

  // Step 9: a demand that one record cannot meet must not pass unchecked.
  /** @param {string} what */
  const cannotShow = (what) => {
    report.findings.push({ reason: 'untrusted', cause: 'needs-pack', detail: `A disclosure cannot show ${what}.` });
  };
  if (strict) cannotShow('that every record is anchored');
  if (maxSilence !== null) cannotShow('that the install was never silent');
  return report;
}
