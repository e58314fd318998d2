// Proving a fleet's roster (9.3).

/** @import { Anchor } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { FleetRecord } from './entries.js' */
/** @import { FleetOptions, PackFacts } from './fleet.js' */
/** @import { Progress } from './stream.js' */
/** @import { Finding } from './verdict.js' */
import { examinePack } from './audit.js';
import { parseEntry } from './entries.js';
import { Refusal, orRefusal, refuseUnless } from './errors.js';
import { owedToHistory } from './historyshow.js';
import { openPack } from './pack.js';
import { fingerprint } from './stream.js';
import { formatCount, formatNumber } from './verdict.js';

/**
 * When an entry was anchored, and by which statement. No statement below the earliest index (10.5) anchored it.
 * @typedef {{time: number, origin: string, index: bigint, earliestIndex: bigint, isCertain: boolean}} Anchoring
 */

/**
 * An entry with its place in time. It has no anchoring if no range holds it, as when an older fleet's receipts are untrusted.
 * @typedef {FleetRecord & {anchoring: Anchoring | null, early: boolean, late: boolean}} DatedEntry
 */

/**
 * What the audit of one fleet's pack showed.
 * @typedef {object} Fleet
 * @property {string} id
 * @property {File} file
 * @property {Finding[]} findings
 * @property {DatedEntry[]} entries up to the first that is not shown, or not understood
 * @property {number} anchored
 * @property {number} matched
 * @property {number} last the number of the last entry that is not disowned, or Infinity
 * @property {FleetFacts} facts
 */

/**
 * What the report says of a fleet.
 * @typedef {PackFacts & {id: string, entries: number, asOf?: string, anchors: Anchor[], notes: string[]}} FleetFacts
 */

const mostEntries = 1_000_000;

/** @param {string} id */
const describeFleet = (id) => `the fleet ${id.slice(0, 8)}…`;

/**
 * Reads a fleet's pack. If that is refused, so is the whole audit, and the refusal names the file.
 * @template T
 * @param {File} file
 * @param {() => Promise<T>} read
 */
export async function readFleetPack(file, read) {
  const result = await orRefusal(read);
  if (result instanceof Refusal) throw new Refusal(`The fleet's pack "${file.name}" cannot be read. ${result.message}`);
  return result;
}

/**
 * Gives each entry the time of the range that holds it.
 * @param {FleetRecord[]} entries
 * @param {(Anchoring & {last: number})[]} ranges which start at the first entry, and leave no gap
 * @param {number | null} declaredBefore
 * @returns {DatedEntry[]}
 */
function dateEntries(entries, ranges, declaredBefore) {
  let at = 0;
  return entries.map((entry, i) => {
    while (at < ranges.length && ranges[at].last <= i) at++;
    const anchoring = ranges.at(at) ?? null;
    const early = declaredBefore !== null && anchoring !== null && anchoring.time < declaredBefore;
    return { ...entry, anchoring, early, late: declaredBefore !== null && !early };
  });
}

/**
 * Words a finding of the audit of a fleet's pack, so that nobody takes it to be about a machine.
 * @param {Finding} finding
 * @returns {Finding}
 */
function aboutRoster(finding) {
  const worded = { ...finding, detail: `In the fleet's own records: ${finding.detail}` };
  if (finding.reason === 'stale') return { ...worded, cause: 'roster-stale' };
  if (['withheld', 'partial'].includes(finding.reason)) return { ...worded, cause: 'roster-gap' };
  if (['erased', 'truncated', 'rewritten'].includes(finding.reason)) return { ...worded, cause: 'roster-changed' };
  return worded;
}

/**
 * Steps 2 and 3: audits a fleet's pack, and reads its entries.
 * @param {string} id
 * @param {File} file
 * @param {FleetOptions} options
 * @param {Progress} progress
 * @returns {Promise<Fleet>}
 */
async function auditFleetPack(id, file, { policy, now, fleetAsOf, declaredBefore }, progress) {
  /** @type {FleetRecord[]} */
  const understood = [];
  /** The first record that is not understood. */
  let unknown = Infinity;
  /**
   * @param {Bytes} line
   * @param {boolean} claimed
   * @param {number} record
   */
  function onRecord(line, claimed, record) {
    if (record > unknown || !claimed || record > mostEntries) return;
    const entry = parseEntry(line);
    const isInPlace = record === 1 ? entry?.entry === 'fleet' && entry.id === id : entry?.entry !== 'fleet';
    if (!entry || !isInPlace) unknown = record;
    else if (record === understood.length + 1) understood.push(entry);
  }
  const noDemands = { since: null, maxLag: null, maxSilence: null, strict: false, acceptBreaks: new Set() };
  const options = { policy, now, ids: [id], asOf: fleetAsOf, plain: true, ...noDemands };
  const { report, timeline } = await examinePack(await openPack(file, progress), options, { onRecord });
  const { anchored, matched, asOf, anchors } = report;
  refuseUnless(matched <= mostEntries, `The fleet has more than ${formatNumber(mostEntries)} entries.`);

  const findings = report.findings.map(aboutRoster);
  // A gap that was judged is a finding already. Any other hides an entry (10.7).
  unknown = Math.min(unknown, report.gaps?.find(({ reason }) => !reason)?.first ?? Infinity);
  if (unknown <= matched) {
    const detail = `Record ${formatNumber(unknown)} of ${describeFleet(id)} is not an entry that this verifier understands.`;
    findings.push({ reason: 'untrusted', cause: unknown === 1 ? 'no-fleet' : 'unknown-entry', first: unknown, last: unknown, detail });
  }
  if (findings.length === 0 && matched === 0) {
    findings.push({ reason: 'untrusted', cause: 'no-fleet', detail: `The id ${id.slice(0, 8)}… has anchored no entry.` });
  } else if (findings.length === 0 && !report.wholeHistory) {
    const detail = `The pack does not have the receipt of every statement of ${describeFleet(id)}.`;
    findings.push({ reason: 'untrusted', cause: 'roster-undated', detail });
  }
  const entries = dateEntries(understood.slice(0, matched), timeline.allRanges(), declaredBefore);
  const packFacts = { name: file.name, sha256: await fingerprint(file, progress), ...report.chain };
  const notes = owedToHistory([...report.ranges, ...anchors]);
  const facts = { id, ...packFacts, entries: matched, asOf, anchors, notes };
  return { id, file, findings, entries, anchored, matched, last: Infinity, facts };
}

/**
 * Returns the id of the fleet that this one succeeds, and the last of its entries that this one stands by.
 * @param {Fleet} fleet
 */
function successionOf({ entries }) {
  const first = entries.at(0);
  return first?.entry === 'fleet' && first.succeeds ? { olderID: first.succeeds, last: first.last ?? 0 } : null;
}

/**
 * Step 4: holds a successor against the fleet that it succeeds.
 * @param {Fleet} successor
 * @param {Fleet[]} fleets those that have a pack
 * @param {string[]} ids all that the auditor gave
 */
function judgeSuccession(successor, fleets, ids) {
  const succession = successionOf(successor);
  if (!succession) return;
  const { olderID, last } = succession;
  if (!ids.includes(olderID)) {
    const detail = `This fleet succeeds ${describeFleet(olderID)}, whose id you did not give.`;
    successor.findings.push({ reason: 'untrusted', cause: 'older-fleet', detail });
  }
  const older = fleets.find(({ id }) => id === olderID);
  if (!older) return;
  older.last = last;
  if (older.anchored < last) {
    const detail =
      `This fleet stands by ${formatCount(last, 'record')} of ${describeFleet(olderID)}, ` +
      `but the lookups of that fleet show only ${formatNumber(older.anchored)}.`;
    successor.findings.push({ reason: 'untrusted', cause: 'older-fleet', detail });
  }
  const others = older.findings.filter(({ reason }) => reason !== 'truncated' && reason !== 'rewritten');
  if (older.matched >= last && others.length < older.findings.length) {
    const detail =
      `The organisation disowns what ${describeFleet(olderID)} anchored after entry ${formatNumber(last)}, ` +
      `and does not show what it anchored after entry ${formatNumber(older.matched)}.`;
    older.findings = [...others, { reason: 'declared', cause: 'unseen-entries', detail }];
  }
}

/**
 * Steps 1 to 4: audits the pack of each fleet.
 * @param {File[]} files the fleet packs
 * @param {FleetOptions} options
 * @param {Progress} progress
 * @returns {Promise<{fleets: Fleet[], findings: Finding[]}>}
 */
export async function proveRoster(files, options, progress) {
  /** @type {Map<string, File>} */
  const packOf = new Map();
  for (const file of files) {
    const held = (await readFleetPack(file, () => openPack(file, progress))).ids();
    for (const id of options.ids) {
      if (held.has(id) && !packOf.has(id)) packOf.set(id, file);
    }
  }

  /** @type {Finding[]} */
  const missing = [];
  const fleets = [];
  for (const id of options.ids) {
    const file = packOf.get(id);
    if (file) fleets.push(await readFleetPack(file, () => auditFleetPack(id, file, options, progress)));
    else missing.push({ reason: 'untrusted', cause: 'no-fleet-pack', detail: `No pack is that of ${describeFleet(id)}.` });
  }
  for (const fleet of fleets) judgeSuccession(fleet, fleets, options.ids);
  const found = fleets.flatMap(({ findings, file }) => findings.map((finding) => ({ ...finding, pack: file.name })));
  return { fleets, findings: [...missing, ...found] };
}

/**
 * Step 6: puts the fleets in order, the oldest first.
 * @param {Fleet[]} fleets
 */
export function lineUp(fleets) {
  const line = [];
  let next = fleets.find((fleet) => !successionOf(fleet));
  while (next) {
    line.push(next);
    const { id } = next;
    next = fleets.find((fleet) => successionOf(fleet)?.olderID === id);
  }
  refuseUnless(
    line.length === fleets.length,
    'These fleets do not succeed one another in one line. Give several ids only if the key of one fleet was replaced.',
  );
  return line;
}
