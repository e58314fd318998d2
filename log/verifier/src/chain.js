// The audit of one chain of a fleet: in a pack (9.5), or by its spare lookups alone (9.6 step 4).

/** @import { VerifiedLookups } from './anchors.js' */
/** @import { Started } from './audit.js' */
/** @import { LostEntry } from './entries.js' */
/** @import { Grounds, Run } from './excuses.js' */
/** @import { FleetOptions } from './fleet.js' */
/** @import { GapReport } from './gaps.js' */
/** @import { Answer, Latest } from './lookup.js' */
/** @import { Chain, GapEntry, MachineKey, Roster } from './machines.js' */
/** @import { Pack } from './pack.js' */
/** @import { Policy } from './policy.js' */
/** @import { AnchorPoint, Series } from './series.js' */
/** @import { Spares } from './spares.js' */
/** @import { Cause, Finding } from './verdict.js' */
import { describeSeries, openSeries, verifyLookups } from './anchors.js';
import { finishAudit, receiptsOf, startAudit } from './audit.js';
import { toBase64 } from './bytes.js';
import { rows, ruleOnPrefix, withMoments } from './excuses.js';
import { prefixEnd } from './gapfile.js';
import { findingOn, omittedByEntry, reportRun } from './gaps.js';
import { owedToHistory } from './historyshow.js';
import { isAtRest } from './machines.js';
import { emptyRoot } from './merkle.js';
import { readSeries } from './series.js';
import { lastStatementOf } from './silence.js';
import { ownOrSpare, renewed } from './spares.js';
import { formatTime } from './time.js';
import { formatRecords } from './verdict.js';

/**
 * What is kept of a series once its pack is put away.
 * @typedef {object} SeriesFacts
 * @property {string} id
 * @property {string} origin
 * @property {number} seq that of its latest statement, before any shortening
 * @property {boolean} isOpen whether that statement leaves the series open (11.4)
 * @property {number | null} shortenedTo the seq that took its place, if an exception applied
 * @property {AnchorPoint | null} first its first mark with records, if the series is complete from its start and that has a time
 * @property {boolean} [endsInGap] whether its final mark was passed over
 */

/**
 * What one audit showed of a chain.
 * @typedef {object} ChainAudit
 * @property {Finding[]} findings
 * @property {SeriesFacts[]} series
 * @property {number | null} asOf the oldest as-of time, if every lookup verified
 * @property {Reading} [reading] if a pack was read
 * @property {Map<GapEntry, number>} [excused] how many records lie in the runs of each entry
 * @property {GapReport} [tooOld] the records that nobody has to hand over, if no pack was read
 */

/**
 * What an audit made of a pack's records.
 * @typedef {object} Reading
 * @property {number} records
 * @property {number} anchored
 * @property {number} matched
 * @property {number} unanchored
 * @property {number} [omitted]
 * @property {GapReport[]} [gaps]
 * @property {boolean} goesOn whether the tail was left to a later chain
 * @property {boolean} allShortened whether every series is shortened, in which case the tail was not judged either
 * @property {boolean} linksChecked
 * @property {boolean} closed
 * @property {string} [lastAnchor] a time by which the most recent statement was in its log, even if its records are lost
 * @property {string} [file]
 * @property {string} [fileSha256]
 * @property {string[]} notes
 */

/**
 * An audit of a pack for a chain, which waits for the pack's other audits.
 * The originals are each series' latest statement, before any shortening.
 * @typedef {{chain: Chain, started: Started, originals: Latest[]}} StartedChain
 */

/**
 * Returns a key's exception, if that applies to the series with this latest statement.
 * @param {MachineKey | undefined} key
 * @param {Latest} latest
 */
function exceptionFor(key, { seq, root }) {
  // Every statement that an entry names is above its "after".
  const isNamed = key?.lost?.statements.some((named) => named.records === seq && named.root === toBase64(root));
  return isNamed ? key?.lost : null;
}

/**
 * Reads a series whose tail is lost, and puts its last statement before the loss in the place of its latest.
 * @param {Pack} pack
 * @param {Answer & {latest: Latest}} answer
 * @param {LostEntry} lost
 * @param {Policy} policy
 * @param {Finding[]} findings
 * @returns {Promise<Series>}
 */
async function readShortened(pack, answer, { after }, policy, findings) {
  const findingsBefore = findings.length;
  const series = await readSeries(after === 0 ? [] : receiptsOf(pack, answer), answer, policy, findings, prefixEnd(pack.gaps));
  const reachesLoss = series.fromStart || (series.complete && series.points[0].seq <= after);
  if (after > 0 && !reachesLoss && findings.length === findingsBefore) {
    const detail = `The pack lacks receipts for ${describeSeries(answer.id, answer.origin)}, so nothing shows what came before the loss.`;
    findings.push({ reason: 'untrusted', cause: 'lost-history', detail });
  }
  const kept = reachesLoss ? series.points.filter(({ seq }) => seq <= after) : [];
  const { seq, root, head, index } = kept.at(-1) ?? { seq: 0, root: emptyRoot, head: null, index: 0n };
  const final = { seq, root, head, index, time: answer.time, policy: answer.policy, size: 0n, ts: null, final: true };
  const latest = { ...answer.latest, seq, root, head, index, closed: false };
  const firstWithRecords = kept.find((point) => point.seq > 0) ?? null;
  return { ...series, latest, points: [...kept, final], firstWithRecords, shortened: true };
}

/**
 * Rewords a finding that speaks of ids which the auditor gave. In a fleet they come from the roster.
 * @param {Finding} finding
 * @param {Cause} missingLookup the cause to give to a lookup that is missing
 * @returns {Finding}
 */
function reworded(finding, missingLookup) {
  if (finding.reason === 'never-anchored') return { ...finding, cause: 'nothing-anchored' };
  const isMissing = ['other-install', 'missing-install', 'no-lookups'].includes(finding.cause ?? '');
  return isMissing ? { ...finding, cause: missingLookup } : finding;
}

/** @param {VerifiedLookups} lookups */
const asOfOf = ({ allVerified, oldest }) => (allVerified ? oldest : null);

/**
 * Returns the time of a chain's first enrolment, or of the latest exception that shortened one of its series.
 * @param {Chain} chain
 * @param {Series[]} allSeries
 */
function startOf({ keys }, allSeries) {
  const shortened = keys.filter((key) => allSeries.some((series) => series.id === key.id && series.shortened));
  const entries = [keys[0].enrol, ...shortened.map((key) => key.lost)];
  const times = entries.flatMap((entry) => entry?.anchoring?.time ?? []);
  return times.length > 0 ? Math.max(...times) : null;
}

/**
 * Returns the erasures that count for the audit of a pack for a chain (10.5), the oldest first.
 * @param {Pack} pack
 * @param {Chain} chain
 * @param {Roster} roster
 */
function erasuresFor(pack, chain, roster) {
  const heldKeys = [...pack.ids()].flatMap((id) => roster.keys.get(id) ?? []);
  const keys = new Set([...chain.keys, ...heldKeys]);
  return [...keys].flatMap(({ erasures }) => erasures).sort((a, b) => a.order - b.order);
}

/**
 * Starts the audit of a pack for a chain.
 * @param {Pack} pack
 * @param {Chain} chain
 * @param {boolean} goesOn whether the pack holds a key of a later chain
 * @param {Roster} roster
 * @param {Spares} spares
 * @param {FleetOptions} fleetOptions
 * @returns {Promise<StartedChain>}
 */
export async function startChain(pack, chain, goesOn, roster, spares, fleetOptions) {
  const keys = new Map(chain.keys.map((key) => [key.id, key]));
  const options = { ...fleetOptions, ids: [...keys.keys()], maxSilence: chain.job ? null : fleetOptions.maxSilence };
  /** @type {Latest[]} */
  const originals = [];
  const started = await startAudit(pack, options, {
    goesOn,
    erasures: erasuresFor(pack, chain, roster),
    retentions: roster.retentions,
    declaredBefore: options.declaredBefore,
    atRest: isAtRest(chain),
    start: (allSeries) => startOf(chain, allSeries),
    find: ownOrSpare(pack, spares, options),
    renew: (stale) => renewed(stale, spares, options),
    async shorten(answer, findings) {
      originals.push(answer.latest);
      const lost = exceptionFor(keys.get(answer.id), answer.latest);
      return lost ? readShortened(pack, answer, lost, options.policy, findings) : null;
    },
  });
  return { chain, started, originals };
}

/**
 * Finishes the audit of a pack for a chain, with what the pack's other audits show (10.7).
 * @param {StartedChain} audit
 * @param {StartedChain[]} siblings all the audits of the pack, this one included
 * @returns {ChainAudit}
 */
export function finishChain({ chain, started, originals }, siblings) {
  const { goesOn = false, erasures = [] } = started.changes;
  /** @param {string} id */
  function lastRecordOf(id) {
    const owner = siblings.find((other) => other.chain.keys.some((key) => key.id === id));
    if (owner?.chain === chain) return Infinity;
    const ownersSeries = owner?.started.allSeries ?? [];
    return Math.max(0, ...ownersSeries.map(({ lastMatch }) => lastMatch?.seq ?? 0));
  }
  const { report, lookups, allSeries, allShortened, runs } = finishAudit(started, {
    erasures: erasures.map((entry) => ({ entry, upTo: lastRecordOf(entry.id) })),
    covering: siblings.flatMap((other) => other.started.allSeries),
  });

  const { records, anchored, matched, unanchored, omitted, gaps, linksChecked = false, closed } = report;
  const notes = [...report.notes, ...owedToHistory([...report.ranges, ...report.anchors])];
  const counts = { records, anchored, matched, unanchored, omitted };
  const unshortened = allSeries.map((series, i) => ({ ...series, latest: originals[i] }));
  const open = openSeries(unshortened);
  const lastTime = lastStatementOf(allSeries);
  const lastAnchor = lastTime === null ? undefined : formatTime(lastTime);
  const findings = report.findings.filter(({ reason }) => records > 0 || reason !== 'never-anchored');
  return {
    findings: findings.map((finding) => reworded(finding, 'key-left-out')),
    asOf: asOfOf(lookups),
    series: allSeries.map(({ id, origin, latest, shortened, fromStart, firstWithRecords, endsInGap }, i) => ({
      id,
      origin,
      seq: originals[i].seq,
      isOpen: open.includes(unshortened[i]),
      shortenedTo: shortened ? latest.seq : null,
      first: fromStart && firstWithRecords?.time ? firstWithRecords : null,
      endsInGap,
    })),
    excused: omittedByEntry(runs),
    reading: { ...counts, gaps, goesOn, allShortened, linksChecked, closed, lastAnchor, ...report.chain, notes },
  };
}

/**
 * Takes all the records of a series as one gap at the chain's start, and rules on that by its spare receipt (10.7).
 * @param {Answer & {latest: Latest}} answer
 * @param {Grounds['retentions']} retentions
 * @param {Spares} spares
 * @param {FleetOptions} options
 * @returns {Promise<Run & {id: string}>}
 */
async function runOfSeries(answer, retentions, spares, { policy, since }) {
  const cover = { ...(await spares.dateOf(answer, policy)), lowestIndex: new Map() };
  return { id: answer.id, first: 1, last: answer.latest.seq, cover, ...ruleOnPrefix(cover, { since, packStart: null, retentions }) };
}

/**
 * Returns the run with the most records, if there is any.
 * @param {Run[]} runs which all start at record 1
 */
const longestOf = (runs) => [...runs].sort((a, b) => b.last - a.last).at(0);

/** @param {Run} run */
const isOwed = ({ row }) => row === rows.withheld || row === rows.inDoubt;

/**
 * Returns the finding for a key of which nothing was handed over, if it has one.
 * @param {string} id
 * @param {Run[]} runs one for each of its demanded series
 * @returns {Finding[]}
 */
function demandKey(id, runs) {
  const owed = longestOf(runs.filter(isOwed));
  if (owed) {
    const detail = `The key ${id.slice(0, 8)}… anchored ${formatRecords(1, owed.last)}, which no pack hands over.`;
    const isSure = runs.some(({ row }) => row === rows.withheld);
    return [isSure ? { reason: 'withheld', first: 1, last: owed.last, detail } : findingOn(owed)];
  }
  const declared = longestOf(runs.filter(({ row }) => row === rows.expiredNotEarly));
  return declared ? [findingOn(declared)] : [];
}

/**
 * Judges a chain of which nothing was handed over, and demands the records that its spare lookups prove.
 * @param {Chain} chain
 * @param {Roster} roster
 * @param {Spares} spares
 * @param {FleetOptions} options
 * @returns {Promise<ChainAudit>}
 */
export async function demandChain(chain, roster, spares, options) {
  const keys = new Map(chain.keys.map((key) => [key.id, key]));
  const lookups = await verifyLookups({ ...options, ids: [...keys.keys()] }, async (id, origin) => spares.get(id, origin), []);
  const findings = lookups.report.findings.map((finding) => reworded(finding, 'no-spare'));
  const open = openSeries(lookups.series);
  const series = lookups.series.map((answer) => {
    const { id, origin, latest } = answer;
    const allLost = exceptionFor(keys.get(id), latest)?.after === 0;
    return { id, origin, seq: latest.seq, isOpen: open.includes(answer), shortenedTo: allLost ? 0 : null, first: null };
  });
  const demanded = lookups.series.filter((_, i) => series[i].seq > 0 && series[i].shortenedTo === null);
  const retentions = withMoments(roster.retentions, lookups, options.declaredBefore);
  const runs = await Promise.all(demanded.map((answer) => runOfSeries(answer, retentions, spares, options)));
  for (const id of keys.keys()) {
    const ofKey = runs.filter((run) => run.id === id);
    findings.push(...demandKey(id, ofKey));
  }

  /** @type {Map<GapEntry, number>} */
  const excused = new Map();
  for (const { entry, last } of runs) {
    if (entry) excused.set(entry, Math.max(last, excused.get(entry) ?? 0));
  }
  const tooOld = longestOf(runs.filter((run) => !isOwed(run)));
  return { findings, series, asOf: asOfOf(lookups), excused, tooOld: tooOld && reportRun(tooOld) };
}
