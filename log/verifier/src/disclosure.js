// Disclosures: their format (6.3) and their audit (7.8).

/** @import { Question, Report } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { Lookup } from './lookup.js' */
/** @import { Cause } from './verdict.js' */
import { checkLookups, describe, emptyReport } from './anchors.js';
import { MiB, isWhiteSpace, rawToText, toRaw, toText } from './bytes.js';
import { Failure, Refusal, attempt, proved, wellFormed } from './errors.js';
import { Cursor, exactCount, exactHash } from './exact.js';
import { tsOf } from './form.js';
import { agreedTsOf } from './lines.js';
import { parseLookup } from './lookup.js';
import { consistent, included } from './merkle.js';
import { leafOf, openReceipt, parseReceipt } from './receipt.js';
import { sha256 } from './sha256.js';
import { openStatement } from './statement.js';
import { formatDuration, formatTime, lagOf, toNanoseconds, toSeconds } from './time.js';
import { toleranceOf } from './timeline.js';

/** @typedef {ReturnType<typeof parseDisclosure>} Disclosure */

export const disclosureLimit = 72 * MiB;

/** @param {Bytes} bytes */
function parseDisclosure(bytes) {
  const cursor = new Cursor(toRaw(bytes.subarray(0, 8 * MiB)));
  /** @param {string} word */
  const item = (word) => {
    const length = cursor.optional(word + ' ');
    if (length === null) return null;
    const n = exactCount(length), raw = cursor.raw.slice(cursor.at, (cursor.at += n));
    wellFormed(n > 0 && raw.length === n, `its ${word} is cut off`);
    return { raw, proof: cursor.hashes('proof ', 64) };
  };
  cursor.expect('anchorlog/disclosure/v1');
  const number = exactCount(cursor.required('record '));
  const [size, root = '', ...more] = cursor.required('tree ').split(' ');
  wellFormed(number > 0 && more.length === 0, 'its record or tree line is wrong');
  const tree = { seq: exactCount(size), root: exactHash(root) };
  const proof = cursor.hashes('proof ', 64);
  const lookups = [];
  for (let next; (next = item('lookup')); ) lookups.push(next);
  const receipt = item('receipt');
  cursor.expect('');
  const rest = bytes.subarray(cursor.at), end = rest.includes(10) ? rest.indexOf(10) : rest.length;
  wellFormed(isWhiteSpace(rest.subarray(end)), 'something follows its record');
  return { number, tree, proof, lookups, receipt, record: rest.subarray(0, end) };
}

/** Steps 1 to 6, which fill in the report. Returns what dates the record. @param {Report} report @param {Disclosure} disclosure @param {Question} question */
async function prove(report, { number, tree, proof, lookups, receipt, record }, question) {
  /** @type {Map<string, {lookup: Lookup, proof: Bytes[]}>} */
  const found = new Map();
  for (const item of lookups) {
    const lookup = parseLookup(item.raw), key = lookup.id + lookup.receipt.checkpoint.origin;
    proved(!found.has(key), 'it has two lookups for one install in one log');
    found.set(key, { lookup, proof: item.proof });
  }
  const installs = Array.from(found.values(), ({ lookup }) => lookup.id);
  const { series, report: started } = await checkLookups(question, async (id, origin) => found.get(id + origin)?.lookup, installs);
  Object.assign(report, started, { records: 1 });
  proved(included(BigInt(number - 1), BigInt(tree.seq), sha256(record), proof, tree.root), `its text is not that of record ${number} in its tree`);

  let dated = null;
  for (const { id, origin, latest, time } of series) {
    proved(consistent(latest, tree, found.get(id + origin)?.proof ?? []), `its tree is not the one anchored by ${describe(id, origin)}`);
    if (latest.seq >= number && time !== null && (!dated || time < dated.time)) dated = { time, origin, index: latest.index };
  }
  if (!dated && report.findings.length > 0) return null;
  proved(dated, `no anchor covers record ${number}`);
  if (!receipt) return dated;

  const parsed = parseReceipt(receipt.raw), opened = await attempt(() => openReceipt(parsed, question.policy));
  if (opened instanceof Failure) {
    if (opened.kind === 'untrusted') return dated;
    throw opened;
  }
  const statement = await openStatement(leafOf(parsed));
  proved(statement.seq >= number && consistent(statement, tree, receipt.proof), 'its receipt does not cover the record');
  const sooner = opened.time !== null && opened.time <= dated.time && question.ids.includes(statement.id);
  return sooner ? { time: /** @type {number} */ (opened.time), origin: parsed.checkpoint.origin, index: parsed.index } : dated;
}

/** Step 8. @param {bigint | null} ts @param {number} time @param {bigint} maxLag @returns {{cause: Cause, detail: string} | null} */
function doubtAboutLag(ts, time, maxLag) {
  if (ts === null) return { cause: 'undated', detail: 'The record has no readable ts, or more than one, so its lag is unknown.' };
  if (ts - toNanoseconds(time) > toleranceOf(maxLag)) {
    return { cause: 'postdated', detail: 'The record has a ts after a time at which it already existed, so its lag is unknown.' };
  }
  const lag = lagOf(time, ts);
  if (lag <= maxLag) return null;
  const detail = `The record is shown to be anchored only ${formatDuration(toSeconds(lag))} after its ts. An earlier receipt could exist.`;
  return { cause: 'lag-unknown', detail };
}

/** @param {Bytes} bytes @param {Question} question @returns {Promise<Report>} */
export async function auditDisclosure(bytes, question) {
  const disclosure = await attempt(() => parseDisclosure(bytes));
  if (disclosure instanceof Failure) throw new Refusal(`The disclosure cannot be read: ${disclosure.message}. Get it again, as a file.`);
  const { number, record } = disclosure, report = { ...emptyReport(), records: 1 };
  const itself = { first: number, last: number }, { maxLag, maxSilence, strict } = question;

  const dated = await attempt(() => prove(report, disclosure, question));
  if (dated instanceof Failure) report.findings.push({ reason: 'bad-proof', ...itself, detail: `The disclosure does not hold: ${dated.message}.` });
  if (dated instanceof Failure || !dated) return report;

  report.matched = 1;
  report.ranges = [{ first: number, last: number, by: formatTime(dated.time), log: rawToText(dated.origin), index: dated.index }];
  report.disclosed = { number, text: toText(record) };
  const ts = maxLag === null ? tsOf(record) : agreedTsOf(record);
  if (ts !== null) report.longestLag = { record: number, seconds: toSeconds(lagOf(dated.time, ts)), exact: false };
  const doubt = maxLag === null ? null : doubtAboutLag(ts, dated.time, maxLag);
  if (doubt) report.findings.push({ reason: 'untrusted', ...itself, ...doubt });
  /** @param {string} what */
  const unmet = (what) => report.findings.push({ reason: 'untrusted', cause: 'needs-pack', detail: `A disclosure cannot show ${what}.` });
  if (strict) unmet('that every record is anchored');
  if (maxSilence !== null) unmet('that the install was never silent');
  return report;
}
