// The offline audit of a pack (7.5).

/** @import { Question, Report } from './anchors.js' */
/** @import { Series } from './marks.js' */
/** @import { Pack } from './pack.js' */
/** @import { Cause } from './verdict.js' */
import { checkLookups, describe } from './anchors.js';
import { toHex, toRaw } from './bytes.js';
import { Refusal, readable } from './errors.js';
import { formFaults, lineLimit, parseSeal, sealLimit } from './form.js';
import { lookupLimit, parseLookup } from './lookup.js';
import { readMarks } from './marks.js';
import { anchorName } from './pack.js';
import { Reading } from './reading.js';
import { Hasher } from './sha256.js';
import { hasEnded, judgeSilence, lastStatementOf } from './silence.js';
import { linesOf } from './stream.js';
import { formatTime } from './time.js';
import { count, figure, span } from './verdict.js';

/** @param {Series} series */
const holds = (series) => series.good?.final === true;

/** A chain that lost its start is as short as one that lost its end. @param {number} records @param {number} proved @param {number} anchored */
function describeLoss(records, proved, anchored) {
  if (proved === records) return `The chain ends at record ${figure(records)} of the ${figure(anchored)} that were anchored`;
  const loss = `The chain has ${count(records, 'record')}, but ${figure(anchored)} were anchored.`;
  if (proved === 0) return `${loss} None of them is proved, and nothing shows which are missing`;
  return `${loss} The proof reaches only ${span(1, proved)}, and nothing shows which of the later ones are missing`;
}

/**
 * Step 1, for a series that does not hold. Returns whether damage to the file accounts for that.
 * @param {Report} report @param {Series} series @param {{reason: string, line: number} | null} damage
 */
function judgeSeries(report, { id, origin, latest: { seq: n }, good, bad }, damage) {
  const g = Math.min(good?.seq ?? 0, n - 1), { records } = report, whose = describe(id, origin);
  /** @param {string} reason @param {number} first @param {number} last @param {string} detail @param {Cause} [cause] */
  const find = (reason, first, last, detail, cause) => report.findings.push({ reason, cause, first, last, detail });
  report.matched = Math.min(report.matched, g);

  if (damage && damage.line > g && damage.line <= (bad?.seq ?? n) && (bad || g === 0 || damage.reason === 'record-too-large')) {
    const fault = `Line ${figure(damage.line)} ${formFaults[damage.reason]}.`;
    find('rewritten', g + 1, n, `The chain is not as anchored, from ${span(g + 1, n)} (${whose}). ${fault}`, 'damaged');
    return true;
  }
  if (records === 0) {
    find('erased', 1, n, `There are no records, but the log holds an anchor for ${span(1, n)} (${whose}).`);
  } else if (records < n) {
    find('truncated', g + 1, n, `${describeLoss(records, g, n)} (${whose}).`);
  }
  if (bad) {
    const first = Math.min(g + 1, bad.seq);
    const detail = `The first change is in ${span(first, bad.seq)}: the chain does not match the statement at index ${bad.index} (${whose}).`;
    find('rewritten', first, bad.seq, detail);
  }
  return false;
}

/** Step 4, without what it says of a close. @param {Report} report @param {boolean} strict */
function judgeUnanchored({ findings, anchored, records }, strict) {
  const tail = { first: anchored + 1, last: records, detail: `No anchor covers ${span(anchored + 1, records)}.` };
  if (anchored === 0) findings.push({ reason: 'never-anchored', ...tail });
  else if (strict) findings.push({ reason: 'unanchored', ...tail });
}

/** For a chain that has ended, and goes on. @param {Report} report @param {string[]} couldGoOn the ids that are not closed @param {Reading} reading */
function judgeAfterClose({ findings, anchored, unanchored, records }, couldGoOn, reading) {
  const tail = { first: anchored + 1, last: records }, named = span(anchored + 1, records);
  const onlyUnfinished = reading.endsUnfinished && unanchored === 1;
  if (onlyUnfinished && reading.endsTorn) return;
  if (couldGoOn.length > 0) {
    const detail = `The chain was closed before ${named}, and the install ${couldGoOn[0].slice(0, 8)}…, which could go on, has not anchored that.`;
    findings.push({ reason: 'untrusted', cause: 'handover', ...tail, detail });
  } else if (onlyUnfinished) {
    const detail = `The chain was closed before ${named}, which has no line end.`;
    findings.push({ reason: 'untrusted', cause: 'unfinished', ...tail, detail });
  } else {
    const detail = `The install closed the chain after ${count(anchored, 'record')}, yet it goes on with ${named}.`;
    findings.push({ reason: 'after-close', ...tail, detail });
  }
}

/** Gives the reading every line, and returns the hash of the file. @param {Pack} pack @param {Reading} reading */
async function readChain(pack, reading) {
  const hasher = new Hasher();
  async function* hashed() {
    for await (const piece of pack.pieces('audit.jsonl', 'Reading the chain')) {
      hasher.add(piece);
      yield piece;
    }
  }
  for await (const lines of linesOf(hashed(), lineLimit)) for (const line of lines) reading.read(line);
  return toHex(hasher.finish());
}

/** A seal is never the cause of a finding, so one that cannot be read is as good as none. @param {Pack} pack */
async function hasSeal(pack) {
  try {
    return parseSeal(await pack.whole('chain-head.json', sealLimit)) !== null;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

/** @param {Report} report @param {Pack} pack @param {Reading} reading */
function addNotes({ notes }, pack, reading) {
  const unread = pack.unread();
  if (reading.halfWritten) notes.push('The last line is half-written, and was not taken as a record.');
  if (reading.hidden > 0) notes.push('Some lines after the last anchor hold several records, as other programs read them. Each is counted.');
  if (unread.length === 0) return;
  // An id is cut short, so that nobody copies it from the evidence into the form.
  const example = unread[0].replace(/([0-9a-f]{8})[0-9a-f]{56}/g, '$1…');
  notes.push(`The verdict says nothing of ${count(unread.length, 'other file')} in the pack, such as "${example}".`);
}

/** @param {Pack} pack @param {Question} question @returns {Promise<Report>} */
export async function auditPack(pack, question) {
  const lookups = await checkLookups(question, async (id, origin) => {
    const name = anchorName(id, origin) + '.lookup';
    if (!pack.has(name)) return undefined;
    const bytes = await pack.whole(name, lookupLimit);
    readable(bytes, `${name} is over the limit of 416 KiB. Ask for the pack as "anchorlog pack" wrote it.`);
    return parseLookup(toRaw(bytes));
  }, pack.installs());
  const { report, current, allVerified, oldest: asOf } = lookups, { maxLag, maxSilence } = question;
  const all = [];
  for (const answer of lookups.series) {
    const receipts = pack.pieces(anchorName(answer.id, answer.origin) + '.receipts', 'Checking receipts');
    all.push(await readMarks(receipts, answer, question.policy, report.findings));
  }
  const reading = new Reading(all, report.anchored, question);
  const fileSha256 = await readChain(pack, reading), file = pack.pathOf('audit.jsonl');
  if (file) report.chain = { file, fileSha256 };

  const sealed = await hasSeal(pack);
  const tooLarge = reading.cutShort ? { reason: 'record-too-large', line: reading.tree.size + 1 } : null;
  const damage = tooLarge ?? (reading.linked || sealed ? reading.form.fault : null);
  const allHold = all.every(holds);
  report.records = reading.tree.size + reading.hidden + (reading.cutShort && allHold ? 1 : 0);
  report.unanchored = Math.max(0, report.records - report.anchored);
  report.matched = report.anchored;
  report.linksChecked = reading.linked;

  const damaged = all.filter((series) => !holds(series)).map((series) => judgeSeries(report, series, damage)).includes(true);
  for (const record of reading.linked && !damaged ? reading.breaks : []) {
    const detail = `The prevHash of record ${figure(record)} is not the hash of the record before it.`;
    report.findings.push({ reason: 'broken-link', first: record, last: record, detail });
  }
  const established = current && all.length > 0;
  if (established && report.unanchored > 0) {
    judgeUnanchored(report, question.strict);
    const open = all.filter(({ latest }) => !latest.closed).map(({ id }) => id);
    if (hasEnded(all)) judgeAfterClose(report, [...open, ...lookups.unused], reading);
  }

  const { timeline } = reading, lastStatement = lastStatementOf(all);
  report.ranges = timeline.ranges(report.matched);
  if (allVerified && lastStatement !== null) report.lastStatement = formatTime(lastStatement);
  if (allHold) {
    report.wholeHistory = allVerified && all.every((series) => series.complete);
    report.longestLag = timeline.longestLag();
  }
  if (maxLag !== null) {
    if (allHold) timeline.judgeAnchored(report.findings, maxLag);
    if (allHold && tooLarge) timeline.add(tooLarge.line, null, false);
    timeline.judgeTailDates(report.findings, question.now, allVerified ? asOf : null);
    if (established) timeline.judgeOverdue(report.findings, maxLag, asOf);
  }
  if (maxSilence !== null && allVerified && all.length > 0 && allHold) judgeSilence(report, all, asOf, maxSilence);
  addNotes(report, pack, reading);
  return report;
}
