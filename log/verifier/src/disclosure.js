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
import { parseSelectedLines, parseSelectedNumbers, provesSelection } from './selection.js';
import { sha256 } from './sha256.js';
import { openStatement } from './statement.js';
import { formatDuration, formatTime, lagOf, toNanoseconds, toSeconds } from './time.js';
import { toleranceOf } from './timeline.js';
import { uncheckedStamps } from './verdict.js';

/**
 * A disclosure that is not yet authenticated.
 * @typedef {object} Disclosure
 * @property {number[]} numbers the records', from 1 and ascending
 * @property {{seq: number, root: Bytes}} tree a records tree that holds the records
 * @property {Bytes[]} proof that the records are in that tree
 * @property {Item[]} lookups
 * @property {Item[]} receipts
 * @property {boolean} isSelection whether it has the second form
 * @property {boolean} hasStamps whether there is a block for time stamps
 * @property {Bytes[]} records
 */

/**
 * A lookup or a receipt inside a disclosure, with the proof that leads from its statement to the disclosure's tree.
 * @typedef {{raw: string, proof: Bytes[]}} Item
 */

/**
 * A time by which the first seq records existed, and the statement that shows it.
 * @typedef {{seq: number, time: number, policy?: number, origin: string, index: bigint, byReceipt: boolean}} Dating
 */

export const disclosureLimit = 72 * MiB;
const selectionHeader = 'anchorlog/disclosure/v2';
const mostReceipts = 1000;

/**
 * Reads the next embedded block, if it is of this kind.
 * @param {Cursor} cursor
 * @param {'lookup' | 'receipt' | 'stamps'} kind
 */
function parseBlock(cursor, kind) {
  const lengthText = cursor.optional(kind + ' ');
  if (lengthText === null) return null;
  const length = exactCount(lengthText);
  const raw = cursor.raw.slice(cursor.at, cursor.at + length);
  cursor.at += length;
  malformedUnless(raw.length === length && raw.endsWith('\n'), `its ${kind} is cut off`);
  return raw;
}

/**
 * Reads the next items of this kind, up to a limit.
 * @param {Cursor} cursor
 * @param {'lookup' | 'receipt'} kind
 * @param {number} most
 */
function parseItems(cursor, kind, most) {
  /** @type {Item[]} */
  const items = [];
  while (items.length < most) {
    const raw = parseBlock(cursor, kind);
    if (raw === null) break;
    items.push({ raw, proof: cursor.hashes('proof ', 64) });
  }
  return items;
}

/**
 * Takes what follows the head of a disclosure of one record.
 * @param {Bytes} body
 */
function parseOnlyLine(body) {
  const end = body.includes(lineFeed) ? body.indexOf(lineFeed) : body.length;
  malformedUnless(isWhiteSpace(body.subarray(end)), 'something follows its record');
  return body.subarray(0, end);
}

/**
 * @param {Bytes} bytes
 * @returns {Disclosure}
 */
function parseDisclosure(bytes) {
  const isSelection = toRaw(bytes.subarray(0, selectionHeader.length)) === selectionHeader;
  // Only what comes before the records is parsed as lines.
  const cursor = new Cursor(toRaw(isSelection ? bytes : bytes.subarray(0, 8 * MiB)));
  cursor.expect(isSelection ? selectionHeader : 'anchorlog/disclosure/v1');
  const numbers = isSelection
    ? parseSelectedNumbers(cursor.required('records '))
    : [exactCount(cursor.required('record '))];
  const [size, root = '', ...more] = cursor.required('tree ').split(' ');
  malformedUnless(numbers[0] > 0 && more.length === 0, 'its record or tree line is wrong');
  const tree = { seq: exactCount(size), root: exactHash(root) };
  const proof = cursor.hashes('proof ', isSelection ? Infinity : 64);
  const lookups = parseItems(cursor, 'lookup', Infinity);
  const receipts = parseItems(cursor, 'receipt', isSelection ? mostReceipts : 1);
  const hasStamps = isSelection && parseBlock(cursor, 'stamps') !== null;
  cursor.expect('');
  malformedUnless(!isSelection || numbers.length > 1 || hasStamps, 'it has the form for several records, and names only one');

  const body = bytes.subarray(cursor.at);
  const records = isSelection ? parseSelectedLines(body, numbers.length) : [parseOnlyLine(body)];
  return { numbers, tree, proof, lookups, receipts, isSelection, hasStamps, records };
}

/**
 * Step 3.
 * @param {Disclosure} disclosure
 */
function checkRecordsInTree({ numbers, tree, proof, records, isSelection }) {
  if (isSelection) {
    falseUnless(provesSelection(numbers, records, proof, tree), 'its texts are not those of these records in its tree');
    return;
  }
  const inTree = provesInclusion(BigInt(numbers[0] - 1), BigInt(tree.seq), sha256(records[0]), proof, tree.root);
  falseUnless(inTree, `its text is not that of record ${numbers[0]} in its tree`);
}

/**
 * Steps 1 to 6: proves the records, and puts what the lookups show into the report. A step that fails throws a Failure.
 * @param {Report} report
 * @param {Disclosure} disclosure
 * @param {AuditOptions} options
 * @returns {Promise<Dating[] | null>} null if no anchor covers a record, and a finding about the lookups says why
 */
async function prove(report, disclosure, options) {
  const { numbers, tree } = disclosure;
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
  Object.assign(report, lookups.report, { records: numbers.length });
  checkRecordsInTree(disclosure);

  /** @type {Dating[]} */
  const datings = [];
  for (const { id, origin, latest, time, policy } of lookups.series) {
    const proofToTree = found.get(id + origin)?.proof ?? [];
    falseUnless(
      provesConsistency(latest, tree, proofToTree),
      `its tree is not the one anchored by ${describeSeries(id, origin)}`,
    );
    if (time !== null) datings.push({ seq: latest.seq, time, policy, origin, index: latest.index, byReceipt: false });
  }
  const last = numbers[numbers.length - 1];
  const allCovered = datings.some(({ seq }) => seq >= last);
  if (!allCovered && report.findings.length > 0) return null;
  falseUnless(allCovered, `no anchor covers record ${last}`);
  for (const item of disclosure.receipts) {
    const dating = await dateByReceipt(item, disclosure, options);
    if (dating) datings.push(dating);
  }
  return datings;
}

/**
 * Step 6: checks a receipt, and returns the time that it gives, if it gives one.
 * @param {Item} item
 * @param {Disclosure} disclosure
 * @param {AuditOptions} options
 * @returns {Promise<Dating | null>}
 */
async function dateByReceipt(item, { numbers, tree }, { policy, ids }) {
  const receipt = parseReceipt(item.raw);
  const opened = await attempt(() => openReceipt(receipt, policy));
  if (opened instanceof Failure) {
    if (opened.kind === 'untrusted') return null;
    throw opened;
  }
  const statement = await openStatement(leafOf(receipt));
  falseUnless(
    statement.seq >= numbers[0] && provesConsistency(statement, tree, item.proof),
    `a receipt does not cover record ${numbers[0]}`,
  );
  if (opened.time === null || !ids.includes(statement.id)) return null;
  const { checkpoint, index } = receipt;
  return { seq: statement.seq, time: opened.time, policy: opened.under?.number, origin: checkpoint.origin, index, byReceipt: true };
}

/**
 * Picks the dating that gives a record its time. At least one covers it, and a receipt wins a tie.
 * @param {Dating[]} datings those of the lookups, and then those of the receipts
 * @param {number} number
 */
const earliestDating = (datings, number) =>
  datings
    .filter(({ seq }) => seq >= number)
    .reduce((best, next) => (next.time < best.time || (next.byReceipt && next.time === best.time) ? next : best));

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
 * Steps 7 and 8: reports the records, which are proved, with their times.
 * @param {Report} report
 * @param {Disclosure} disclosure
 * @param {Dating[]} datings
 * @param {AuditOptions} options
 */
function reportDisclosed(report, { numbers, records }, datings, options) {
  const { maxLag } = options;
  let dating = earliestDating(datings, numbers[0]);
  let longest = -1n;
  let doubt = null;
  for (const [i, number] of numbers.entries()) {
    // The earliest dating stays the earliest for as long as it covers the records.
    const outgrown = dating.seq < number;
    if (outgrown) dating = earliestDating(datings, number);
    if (outgrown || numbers[i - 1] !== number - 1) {
      const { time, policy, origin, index } = dating;
      report.ranges.push({ first: number, last: number, by: formatTime(time), log: rawToText(origin), index, policy });
    }
    report.ranges[report.ranges.length - 1].last = number;

    const ts = recordTimeOf(records[i], options);
    if (ts !== null && lagOf(dating.time, ts) > longest) {
      longest = lagOf(dating.time, ts);
      report.longestLag = { record: number, seconds: toSeconds(longest), exact: false };
    }
    if (maxLag === null || doubt) continue;
    doubt = doubtAboutLag(ts, dating.time, maxLag);
    if (doubt) report.findings.push({ reason: 'untrusted', first: number, last: number, ...doubt });
  }
  report.matched = numbers.length;
  const disclosed = numbers.map((number, i) => ({ number, text: toText(records[i]) }));
  if (disclosed.length > 1) {
    report.selection = disclosed;
    report.notes.push(
      'This selection is not proved complete. Its maker chose the records, and may have left out others that belong with them.',
    );
  } else {
    report.disclosed = disclosed[0];
  }
}

/**
 * @param {Bytes} bytes
 * @param {AuditOptions & {since?: unknown}} options
 * @returns {Promise<Report>}
 */
export async function auditDisclosure(bytes, options) {
  const { maxSilence, strict, since = null } = options;
  const disclosure = await attempt(() => parseDisclosure(bytes));
  if (disclosure instanceof Failure) {
    throw new Refusal(`The disclosure cannot be read: ${disclosure.message}. Get it again, as a file.`);
  }
  const { numbers } = disclosure;
  const report = { ...emptyReport(), records: numbers.length };

  const datings = await attempt(() => prove(report, disclosure, options));
  if (disclosure.hasStamps) report.notes.push(uncheckedStamps);
  if (datings instanceof Failure) {
    const detail = `The disclosure does not hold: ${datings.message}.`;
    report.findings.push({ reason: 'bad-proof', first: numbers[0], last: numbers[numbers.length - 1], detail });
    return report;
  }
  if (!datings) return report;
  reportDisclosed(report, disclosure, datings, options);

  // Step 9: a demand that a disclosure cannot meet must not pass unchecked.
  /** @param {string} what */
  const cannotShow = (what) => {
    report.findings.push({ reason: 'untrusted', cause: 'needs-pack', detail: `A disclosure cannot show ${what}.` });
  };
  if (strict) cannotShow('that every record is anchored');
  if (since !== null) cannotShow('every record of a period');
  if (maxSilence !== null) cannotShow('that the install was never silent');
  return report;
}
