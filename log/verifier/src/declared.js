// What the organisation said of a chain, and when (9.7).

/** @import { ChainAudit, SeriesFacts } from './chain.js' */
/** @import { Chain, GapEntry, MachineKey } from './machines.js' */
/** @import { DatedEntry } from './roster.js' */
/** @import { Finding } from './verdict.js' */
import { exceptionFacts } from './gaps.js';
import { isAtRest, restingEntryOf } from './machines.js';
import { notBefore } from './silence.js';
import { formatDuration, formatTime, toNanoseconds, toSeconds } from './time.js';

/**
 * A lost tail that is in force, as the report gives it (9.8).
 * @typedef {object} Loss
 * @property {'lost'} kind
 * @property {string} install
 * @property {string} reason
 * @property {string | null} declared the entry's time
 * @property {number} after the records after this one are lost or replaced
 * @property {number} records the last of those
 * @property {number} proved the records up to this one were held against a statement
 */

/**
 * An erasure or a retention that is in force, as the report gives it (10.7).
 * @typedef {object} GapException
 * @property {'erased' | 'retain'} kind
 * @property {string} reason
 * @property {string | null} declared the entry's time
 * @property {number} omitted how many records lie in its runs
 * @property {string} [install] of an erasure
 * @property {number} [seconds] of a retention
 */

/** @typedef {Loss | GapException} Exception */

/** @param {DatedEntry} entry */
export const timeOf = ({ anchoring }) => anchoring && formatTime(anchoring.time);

/** @param {DatedEntry} entry */
const describeTime = (entry) => (entry.anchoring ? `by ${timeOf(entry)}` : 'at an unknown time');

/**
 * Returns a key's series that have records in an audit.
 * @param {MachineKey} key
 * @param {ChainAudit} audit
 */
const seriesWithRecords = (key, audit) => audit.series.filter(({ id, seq }) => id === key.id && seq > 0);

/**
 * Returns a key's exception, if it is in force.
 * @param {MachineKey} key
 * @param {ChainAudit[]} audits of its chain, without those that were set aside
 * @returns {Loss | null}
 */
export function exceptionOf(key, audits) {
  const { id, lost } = key;
  const shortenedTo = audits.flatMap((audit) => seriesWithRecords(key, audit)).flatMap((series) => series.shortenedTo ?? []);
  if (!lost || shortenedTo.length === 0) return null;
  const records = Math.max(...lost.statements.map((named) => named.records));
  const { reason, after } = lost;
  return { kind: 'lost', install: id, reason, declared: timeOf(lost), after, records, proved: Math.max(...shortenedTo) };
}

/**
 * Returns the erasures and retentions that are in force for a machine, in the order of their entries.
 * @param {ChainAudit[][]} auditsByChain without those that were set aside
 * @returns {Map<GapEntry, GapException>}
 */
export function gapExceptionsOf(auditsByChain) {
  const entries = new Set(auditsByChain.flat().flatMap(({ excused }) => [...(excused?.keys() ?? [])]));
  const exceptions = new Map();
  for (const entry of [...entries].sort((a, b) => a.order - b.order)) {
    const byChain = auditsByChain.map((audits) => Math.max(...audits.map(({ excused }) => excused?.get(entry) ?? 0)));
    const omitted = byChain.reduce((sum, count) => sum + count, 0);
    const install = entry.entry === 'erased' ? entry.id : undefined;
    exceptions.set(entry, { kind: entry.entry, install, ...exceptionFacts(entry), omitted });
  }
  return exceptions;
}

/**
 * Returns how far a series' first statement with records lies after its key's enrolment, in the same log.
 * @param {MachineKey} key
 * @param {SeriesFacts} series
 * @returns {bigint} less than 0 if it lies before, and 0 if the two cannot be compared
 */
function distanceFromEnrolment({ enrol: { anchoring } }, { origin, first }) {
  return first && anchoring?.origin === origin ? first.index - anchoring.index : 0n;
}

/**
 * Says which came first, a key's enrolment or its records.
 * @param {MachineKey} key
 * @param {ChainAudit[]} audits
 * @returns {'enrolment' | 'records' | 'unknown' | undefined} undefined if it has no records
 */
export function whichCameFirst(key, audits) {
  const byAudit = audits.map((audit) => seriesWithRecords(key, audit).map((series) => distanceFromEnrolment(key, series)));
  const withRecords = byAudit.filter((distances) => distances.length > 0);
  if (withRecords.length === 0) return undefined;
  if (withRecords.some((distances) => distances.every((distance) => distance > 0n))) return 'enrolment';
  return withRecords.flat().some((distance) => distance < 0n) ? 'records' : 'unknown';
}

/**
 * Step 1: an exception in force has to be early.
 * @param {MachineKey} key
 * @param {ChainAudit[]} audits
 * @returns {Finding[]}
 */
function judgeException(key, audits) {
  const { id, lost } = key;
  if (!lost || lost.early || !exceptionOf(key, audits)) return [];
  const detail = `Records of the key ${id.slice(0, 8)}… were declared lost ${describeTime(lost)}.`;
  return [{ reason: 'declared', cause: lost.late ? 'late-exception' : 'undated-exception', detail }];
}

/**
 * Step 2: a key that was enrolled late must have no records from before there was a motive.
 * @param {MachineKey} key
 * @param {ChainAudit[]} audits of packs
 * @param {number | null} declaredBefore
 * @returns {Finding[]}
 */
function judgeEnrolment(key, audits, declaredBefore) {
  if (declaredBefore === null || !key.enrol.late || audits.length === 0) return [];
  /** @param {SeriesFacts} series */
  const isCleared = (series) => {
    const { first } = series;
    // If a receipt's checkpoint ends with the statement, no earlier checkpoint holds it.
    const beganAfterwards = first !== null && first.size === first.index + 1n && first.time !== null && first.time >= declaredBefore;
    return beganAfterwards || distanceFromEnrolment(key, series) > 0n;
  };
  if (audits.some((audit) => seriesWithRecords(key, audit).every(isCleared))) return [];
  const detail =
    `The key ${key.id.slice(0, 8)}… was enrolled ${describeTime(key.enrol)}, ` +
    `and may have records from before ${formatTime(declaredBefore)}.`;
  return [{ reason: 'declared', cause: 'late-enrolment', detail }];
}

/**
 * Whether some key of a chain has a statement, and no exception in force.
 * @param {Chain} chain
 * @param {ChainAudit[]} audits
 */
function isHeard({ keys }, audits) {
  const withStatement = new Set(audits.flatMap(({ series }) => series.map(({ id }) => id)));
  return keys.some((key) => withStatement.has(key.id) && !exceptionOf(key, audits));
}

/**
 * Returns the time since which a chain of which no key is heard has been silent.
 * @param {Chain} chain
 * @param {ChainAudit[]} audits
 * @returns {number | null} null if one of the entries has no time
 */
function silentSince({ keys }, audits) {
  const entries = [keys[0].enrol, ...keys.flatMap((key) => (key.lost && exceptionOf(key, audits) ? [key.lost] : []))];
  const times = entries.flatMap(({ anchoring }) => anchoring?.time ?? []);
  return times.length === entries.length ? Math.max(...times) : null;
}

/**
 * Step 3: a chain that is expected to anchor has to have been heard from.
 * @param {Chain} chain
 * @param {ChainAudit[]} audits
 * @param {boolean} hasPack whether those are audits of packs
 * @param {bigint | null} maxSilence
 * @param {number | null} periodStart
 * @returns {Finding[]}
 */
function judgeHeardFrom(chain, audits, hasPack, maxSilence, periodStart) {
  if (maxSilence === null || chain.job || isAtRest(chain)) return [];
  if (isHeard(chain, audits)) {
    const detail = 'The machine has made statements, but no pack has their receipts.';
    return hasPack ? [] : [{ reason: 'untrusted', cause: 'silence-unknown', detail }];
  }

  const since = notBefore(silentSince(chain, audits), periodStart);
  const asOfTimes = audits.flatMap(({ asOf }) => asOf ?? []);
  const asOf = Math.min(...asOfTimes);
  if (since === null || asOfTimes.length < audits.length || toNanoseconds(asOf - since) <= maxSilence) {
    const detail = "No statement shows a sign of life, and the roster's entry could be older than its receipt.";
    return [{ reason: 'untrusted', cause: 'silence-unknown', detail }];
  }
  const detail =
    `No statement was made from ${formatTime(since)} to ${formatTime(asOf)}, ` +
    `which is ${formatDuration(asOf - since)}, and you allow ${formatDuration(toSeconds(maxSilence))}.`;
  return [{ reason: 'silent', detail }];
}

/**
 * Step 4: a chain that has not closed must not be put at rest late, or that could excuse its silence.
 * @param {Chain} chain
 * @param {ChainAudit[]} audits
 * @param {bigint | null} maxSilence
 * @returns {Finding[]}
 */
function judgeRest(chain, audits, maxSilence) {
  const resting = restingEntryOf(chain);
  if (maxSilence === null || chain.job || !resting?.late || audits.every(({ reading }) => reading?.closed)) return [];
  const detail = `The chain was retired or replaced ${describeTime(resting)}, and is not shown to have closed.`;
  return [{ reason: 'declared', cause: 'late-rest', detail }];
}

/**
 * Returns the findings that come after a chain's others.
 * @param {Chain} chain
 * @param {ChainAudit[]} audits those that were not set aside or, if there is none, that of the spare lookups
 * @param {boolean} hasPack whether those are audits of packs
 * @param {{declaredBefore: number | null, maxSilence: bigint | null, since: number | null}} options
 */
export function judgeDeclarations(chain, audits, hasPack, { declaredBefore, maxSilence, since }) {
  return [
    ...chain.keys.flatMap((key) => judgeException(key, audits)),
    ...chain.keys.flatMap((key) => judgeEnrolment(key, hasPack ? audits : [], declaredBefore)),
    ...judgeHeardFrom(chain, audits, hasPack, maxSilence, since),
    ...judgeRest(chain, audits, maxSilence),
  ];
}
