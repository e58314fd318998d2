// The offline audit of a pack (7.5).

/** @import { AuditOptions, CheckedLookups, FindLookup, Report } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { Grounds } from './excuses.js' */
/** @import { Fault } from './form.js' */
/** @import { Answer, Latest } from './lookup.js' */
/** @import { Erasure, Retention } from './machines.js' */
/** @import { Pack } from './pack.js' */
/** @import { Series } from './series.js' */
/** @import { Finding } from './verdict.js' */
import { concludeLookups, openSeries, verifyLookups } from './anchors.js';
import { toHex, toRaw } from './bytes.js';
import { parseEntry } from './entries.js';
import { Refusal, refuseUnless } from './errors.js';
import { runsOf, withMoments } from './excuses.js';
import { lineLimit, parseSeal, sealLimit } from './form.js';
import { prefixEnd } from './gapfile.js';
import { horizonOf, reportRuns, reportUnjudged } from './gaps.js';
import { withHashes } from './hashing.js';
import { hasHoles } from './holes.js';
import { lookupLimit, parseLookup } from './lookup.js';
import { judgeSeries } from './mismatch.js';
import { anchorName } from './pack.js';
import { ChainReader } from './reading.js';
import { describeResolution, resolutionOf } from './resolution.js';
import { readSeries } from './series.js';
import { Hasher } from './sha256.js';
import { hasEnded, judgeSilence, lastStatementOf } from './silence.js';
import { linesOf } from './stream.js';
import { formatTime } from './time.js';
import { formatCount, formatNumber, formatRecords, uncheckedStamps } from './verdict.js';

/**
 * What the audit of a fleet changes in the audit of a pack (9.3, 9.5).
 * @typedef {object} Changes
 * @property {FindLookup} [find] gives the lookups, if not all come from the pack
 * @property {(answer: Answer & {latest: Latest}, findings: Finding[]) => Promise<Series | null>} [shorten] gives a series
 *   as its exception leaves it, or null if none applies
 * @property {(stale: Answer) => Promise<Answer>} [renew] may give an answer that is too old a later as-of time
 * @property {boolean} [goesOn] whether the records after the last anchor are left to a later chain
 * @property {(allSeries: Series[]) => number | null} [start] gives the time from which statements are expected
 * @property {boolean} [atRest] whether nobody expects a further statement
 * @property {Erasure[]} [erasures] those that count for this audit (10.5)
 * @property {Retention[]} [retentions]
 * @property {number | null} [declaredBefore] after which no record expires
 * @property {(line: Bytes, claimed: boolean, record: number) => void} [onRecord] is given each record that is shown
 */

/**
 * A pack's audit up to the end of 7.5. In a fleet, all the audits of a pack get this far before any judges its gaps (10.7).
 * @typedef {Awaited<ReturnType<typeof startAudit>>} Started
 * @typedef {Pick<Grounds, 'erasures' | 'covering'>} Shared what those audits together give to one
 */

/**
 * A series holds if the chain matches its latest statement (7.4).
 * @param {Series} series
 */
const holds = (series) => series.lastMatch?.final === true;

/**
 * Step 3: adds a finding for each broken link.
 * @param {Report} report
 * @param {number[]} breaks
 */
function judgeLinks({ findings }, breaks) {
  for (const record of breaks) {
    const detail = `The prevHash of record ${formatNumber(record)} is not the hash of the record before it.`;
    findings.push({ reason: 'broken-link', first: record, last: record, detail });
  }
}

/**
 * The first two rules of step 4: some record has to be anchored, and under strict every record.
 * @param {Report} report
 * @param {boolean} strict
 */
function judgeUnanchored({ findings, anchored, records }, strict) {
  const tail = {
    first: anchored + 1,
    last: records,
    detail: `No anchor covers ${formatRecords(anchored + 1, records)}.`,
  };
  if (anchored === 0) findings.push({ reason: 'never-anchored', ...tail });
  else if (strict) findings.push({ reason: 'unanchored', ...tail });
}

/**
 * The last rule of step 4: judges the records that follow the close of a chain that has ended.
 * @param {Report} report
 * @param {string[]} couldGoOn the ids that are not closed
 * @param {ChainReader} reader
 */
function judgeAfterClose({ findings, anchored, unanchored, records }, couldGoOn, reader) {
  const tail = { first: anchored + 1, last: records };
  const tailText = formatRecords(anchored + 1, records);
  const onlyUnfinished = reader.endsUnfinished && unanchored === 1;
  if (onlyUnfinished && reader.endsTorn) return;
  if (couldGoOn.length > 0) {
    const detail =
      `The chain was closed before ${tailText}, ` +
      `and the install ${couldGoOn[0].slice(0, 8)}…, which could go on, has not anchored that.`;
    findings.push({ reason: 'untrusted', cause: 'handover', ...tail, detail });
  } else if (onlyUnfinished) {
    const detail = `The chain was closed before ${tailText}, which has no line end.`;
    findings.push({ reason: 'untrusted', cause: 'unfinished', ...tail, detail });
  } else {
    const detail = `The install closed the chain after ${formatCount(anchored, 'record')}, yet it goes on with ${tailText}.`;
    findings.push({ reason: 'after-close', ...tail, detail });
  }
}

/**
 * Judges the records' lags (7.7).
 * @param {Report} report
 * @param {ChainReader} reader
 * @param {CheckedLookups} lookups
 * @param {{maxLag: bigint, now: number, allHold: boolean, ownsTail: boolean, allSeries: Series[]}} terms
 */
function judgeLag({ findings }, { timeline, tree, cutShort }, lookups, { maxLag, now, allHold, ownsTail, allSeries }) {
  if (allHold) {
    timeline.judgeAnchored(findings, maxLag, allSeries);
    // A line that was too long to read counts as an unanchored record with no ts.
    if (cutShort) timeline.add(tree.size + 1, null, false);
  }
  if (!ownsTail) return;
  timeline.judgeTailDates(findings, now, lookups.allVerified ? lookups.oldest : null);
  if (lookups.current && lookups.series.length > 0) timeline.judgeOverdue(findings, maxLag, lookups.oldest);
}

/**
 * Returns the pack's lookup of an install in a log, if it has one.
 * @param {Pack} pack
 * @param {string} id
 * @param {string} origin
 */
export async function findLookup(pack, id, origin) {
  const name = anchorName(id, origin) + '.lookup';
  if (!pack.has(name)) return undefined;
  const bytes = await pack.whole(name, lookupLimit);
  refuseUnless(bytes, `${name} is over the limit of 416 KiB. Ask for the pack as "anchorlog pack" wrote it.`);
  return parseLookup(toRaw(bytes));
}

/**
 * Gives the bytes of a series' receipts file.
 * @param {Pack} pack
 * @param {Answer} answer
 */
export const receiptsOf = (pack, { id, origin }) => pack.pieces(anchorName(id, origin) + '.receipts', 'Checking receipts');

/**
 * Verifies the lookups (7.2), and reads the series behind them (7.3).
 * @param {Pack} pack
 * @param {AuditOptions} options
 * @param {Changes} changes
 */
async function readAnchors(pack, options, { find = (id, origin) => findLookup(pack, id, origin), renew, shorten }) {
  const verified = await verifyLookups(options, find, pack.installs(), renew);
  const { findings } = verified.report;
  const shortened = [];
  for (const answer of verified.series) {
    const series = await shorten?.(answer, findings);
    if (series) answer.latest = series.latest;
    shortened.push(series);
  }
  const lookups = concludeLookups(options.ids, verified);
  const lastOfPrefix = prefixEnd(pack.gaps);
  const allSeries = [];
  for (const [i, answer] of lookups.series.entries()) {
    allSeries.push(shortened[i] ?? (await readSeries(receiptsOf(pack, answer), answer, options.policy, findings, lastOfPrefix)));
  }
  return { lookups, allSeries };
}

/**
 * Gives the reader every line of the chain, and returns the hash of the file.
 * @param {Pack} pack
 * @param {ChainReader} reader
 */
async function readChain(pack, reader) {
  const hasher = new Hasher();
  async function* hashedPieces() {
    for await (const piece of pack.pieces('audit.jsonl', 'Reading the chain')) {
      hasher.add(piece);
      yield piece;
    }
  }
  for await (const lines of withHashes(linesOf(hashedPieces(), lineLimit), pack.gaps)) {
    for (const line of lines) reader.read(line);
  }
  return toHex(hasher.finish());
}

/**
 * Returns the chain's damage: the first line that is too long, or that an editor or a transfer has spoiled.
 * @param {ChainReader} reader
 * @param {boolean} sealed
 * @returns {Fault | null}
 */
function damageOf(reader, sealed) {
  if (reader.cutShort) return { reason: 'record-too-large', line: reader.tree.size + 1 };
  // A file with neither links nor a seal is a plain log, whose lines can have any form.
  return reader.linked || sealed ? reader.form.fault : null;
}

/**
 * A seal is never the cause of a finding, so one that cannot be read is as good as none.
 * @param {Pack} pack
 */
async function hasSeal(pack) {
  try {
    return parseSeal(await pack.whole('chain-head.json', sealLimit)) !== null;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

/**
 * Refuses a pack that leaves out records which nobody anchored (10.4).
 * @param {Pack} pack
 * @param {number} anchored
 */
function refuseUnanchoredGap({ gaps }, anchored) {
  const last = gaps.at(-1)?.last ?? 0;
  refuseUnless(
    last <= anchored,
    `The pack has a gap up to record ${formatNumber(last)}, but the anchors cover only ${formatCount(anchored, 'record')}. ` +
      'Check that you gave every id that the machine has had. If you did, ask for a new pack.',
  );
}

/**
 * Reports the gaps that were taken, and judges them (10.5) if the anchors allow that. It returns their runs.
 * @param {Started} started
 * @param {Shared} shared
 */
function judgeGaps({ pack, reader, lookups, allSeries, options: { since }, changes }, shared) {
  const { retentions = [], declaredBefore = null } = changes;
  const { report, allVerified } = lookups;
  const gaps = pack.gaps.slice(0, reader.gapsTaken).filter(({ last }) => last <= report.anchored);
  if (gaps.length === 0 || !allVerified || !allSeries.every(holds)) {
    reportUnjudged(report, gaps);
    return [];
  }
  const grounds = { ...shared, since, packStart: pack.start, retentions: withMoments(retentions, lookups, declaredBefore) };
  const runs = runsOf(gaps, allSeries, reader.roots, grounds);
  reportRuns(report, runs);
  return runs;
}

/**
 * Has the findings that a missing receipt can cause ask for a finer pack.
 * @param {Report} report that of a pack with holes
 */
function blameThinning({ findings }) {
  for (const finding of findings) {
    if (['lag-unknown', 'silence-unknown', 'gap-in-doubt'].includes(finding.cause ?? '')) finding.cause = 'thinned';
  }
}

/**
 * Tells the reader of the report which lines the audit passed over, or counted in an unusual way.
 * @param {Report} report
 * @param {ChainReader} reader
 */
function addNotes({ notes }, reader) {
  if (reader.halfWritten) notes.push('The last line is half-written, and was not taken as a record.');
  if (reader.hiddenRecords > 0) {
    notes.push('Some lines after the last anchor hold several records, as other programs read them. Each is counted.');
  }
}

/**
 * Returns notes on the files that no audit has read, if the pack has any.
 * @param {Pack} pack
 */
export function notesOnUnread(pack) {
  const isStamps = (/** @type {string} */ name) => /^anchors\/\w+\/\w+\.stamps$/.test(name);
  const notes = pack.unread().some(isStamps) ? [uncheckedStamps] : [];
  const unread = pack.unread().filter((name) => !isStamps(name));
  if (unread.length === 0) return notes;
  // An id is cut short, so that nobody copies it from the evidence into the form.
  const example = unread[0].replace(/([0-9a-f]{8})[0-9a-f]{56}/g, '$1…');
  return [...notes, `The verdict says nothing of ${formatCount(unread.length, 'other file')} in the pack, such as "${example}".`];
}

/**
 * Verifies a pack's lookups and receipts, reads its chain against them, and judges what the reading found, up to the end of 7.5.
 * @param {Pack} pack
 * @param {AuditOptions} options
 * @param {Changes} changes
 */
export async function startAudit(pack, options, changes) {
  await pack.readGaps();
  const { lookups, allSeries } = await readAnchors(pack, options, changes);
  const { report, current } = lookups;
  const hasSeries = allSeries.length > 0;
  const wholeSeries = allSeries.filter(({ shortened }) => !shortened);
  const allShortened = hasSeries && wholeSeries.length === 0;
  const ownsTail = !allShortened && !changes.goesOn;
  if (ownsTail && current && hasSeries) refuseUnanchoredGap(pack, report.anchored);

  const rootsWanted = (changes.erasures ?? []).map(({ statement }) => statement.records);
  const extras = { gaps: pack.gaps, allowsGaps: pack.allowsGaps, rootsWanted, onRecord: changes.onRecord };
  const reader = new ChainReader(allSeries, report.anchored, options, extras);
  const fileSha256 = await readChain(pack, reader);
  const file = pack.pathOf('audit.jsonl');
  if (file) report.chain = { file, fileSha256 };
  const damage = damageOf(reader, await hasSeal(pack));

  const allHold = allSeries.every(holds);
  report.records = reader.tree.size + reader.hiddenRecords;
  // Step 2: a line that was too long to read, after all that is anchored, is one more record.
  if (reader.cutShort && allHold) report.records++;
  report.unanchored = Math.max(0, report.records - report.anchored);
  report.matched = report.anchored;
  report.linksChecked = reader.linked;

  let explainedByDamage = false;
  for (const series of allSeries.filter((series) => !holds(series))) {
    if (judgeSeries(report, series, damage)) explainedByDamage = true;
  }
  if (reader.linked && !explainedByDamage) judgeLinks(report, reader.breaks);
  if (ownsTail && current && hasSeries && report.unanchored > 0) {
    judgeUnanchored(report, options.strict);
    const openIDs = openSeries(allSeries).map(({ id }) => id);
    if (hasEnded(allSeries)) judgeAfterClose(report, [...openIDs, ...lookups.unused], reader);
  }
  return { pack, options, changes, lookups, allSeries, wholeSeries, allShortened, allHold, ownsTail, reader };
}

/**
 * Judges the gaps, the lags and the silences. Beside the report it returns what the audit of a fleet goes on from.
 * @param {Started} started
 * @param {Shared} shared
 */
export function finishAudit(started, shared) {
  const { pack, options, changes, lookups, allSeries, wholeSeries, allShortened, allHold, ownsTail, reader } = started;
  const { now, since, maxLag, maxSilence } = options;
  const { report, allVerified } = lookups;
  const runs = judgeGaps(started, shared);

  report.ranges = reader.timeline.ranges(report.matched);
  const lastStatement = lastStatementOf(wholeSeries);
  if (allVerified && lastStatement !== null) report.lastStatement = formatTime(lastStatement);
  if (allHold) {
    report.wholeHistory = allVerified && allSeries.every((series) => series.complete);
    report.longestLag = reader.timeline.longestLag();
    report.resolution = resolutionOf(allSeries, prefixEnd(pack.gaps));
    if (report.resolution) report.notes.push(describeResolution(report.resolution));
  }
  if (maxLag !== null) judgeLag(report, reader, lookups, { maxLag, now, allHold, ownsTail, allSeries });
  if (maxSilence !== null && allVerified && wholeSeries.length > 0 && allHold) {
    const expected = { atRest: changes.atRest ?? false, start: changes.start?.(allSeries) ?? null, horizon: horizonOf(since, runs) };
    judgeSilence(report, wholeSeries, lookups.oldest, maxSilence, expected);
  }
  if (hasHoles(allSeries)) blameThinning(report);
  addNotes(report, reader);
  return { report, lookups, allSeries, allShortened, runs, timeline: reader.timeline };
}

/**
 * Audits a pack on which no other audit bears.
 * @param {Pack} pack
 * @param {AuditOptions} options
 * @param {Changes} changes
 */
export async function examinePack(pack, options, changes) {
  const started = await startAudit(pack, options, changes);
  return finishAudit(started, { erasures: [], covering: started.allSeries });
}

/**
 * Audits a pack that stands alone.
 * @param {Pack} pack
 * @param {AuditOptions} options
 * @returns {Promise<Report>}
 */
export async function auditPack(pack, options) {
  /** @type {boolean | undefined} */
  let isRoster;
  /** @param {Bytes} line */
  function onRecord(line) {
    isRoster ??= parseEntry(line)?.entry === 'fleet';
  }
  const { report } = await examinePack(pack, options, { onRecord });
  if (isRoster) {
    report.isRoster = true;
    report.notes.push(
      "This is a fleet's pack. It holds the roster, and no machine was checked. " +
        'To check the machines, choose "A whole fleet", and give their packs with this one.',
    );
  }
  report.notes.push(...notesOnUnread(pack));
  return report;
}
