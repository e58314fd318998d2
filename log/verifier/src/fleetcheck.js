// The way in for a fleet: from a heap of files and what the auditor typed to a verdict.

/** @import { Bytes } from './bytes.js' */
/** @import { Typed } from './check.js' */
/** @import { FleetOptions, FleetReport } from './fleet.js' */
/** @import { HistoryFacts } from './historyshow.js' */
/** @import { Policy } from './policy.js' */
/** @import { Progress } from './stream.js' */
/** @import { Verdict } from './verdict.js' */
import { checkBrowser } from './browser.js';
import { toHex } from './bytes.js';
import { explain, kindOf, openPolicy, parseAsOf, parseIDs, parseOptionalTime, parseOptions, withAdvice } from './check.js';
import { Refusal, orRefusal, refuseUnless } from './errors.js';
import { auditFleet } from './fleet.js';
import { describeHistory } from './historyshow.js';
import { idsInZip } from './pack.js';
import { policyWarnings } from './policy.js';
import { sha256 } from './sha256.js';
import { yieldToBrowser } from './stream.js';
import { formatTime } from './time.js';
import { formatCount, noVerdict } from './verdict.js';

/**
 * The form's fields for a fleet, as the auditor typed them.
 * @typedef {Omit<Typed, 'installs'> & {fleets: string, machine: string, fleetAsOf: string, declaredBefore: string}} FleetTyped
 */

/**
 * All that the page shows and saves of the audit of a fleet.
 * @typedef {FleetReport & {since?: string, notes: string[], policySha256: string, history?: HistoryFacts,
 *   checkedAt: string, given: FleetTyped}} FleetOutcome
 */

/** @typedef {{fleetPacks: File[], machinePacks: File[], notes: string[]}} SortedPacks */

/**
 * @param {Policy} policy
 * @param {FleetTyped} typed
 * @param {number} now
 * @returns {FleetOptions}
 */
function parseFleetOptions(policy, typed, now) {
  const { fleets, machine, fleetAsOf, declaredBefore } = typed;
  const ids = parseIDs(fleets, "A fleet's");
  refuseUnless(ids.length > 0, "Give the fleet's id. Take it from your own records, and not from the evidence.");
  const options = parseOptions(policy, { ...typed, installs: fleets }, now);
  const typedAsOf = parseAsOf(fleetAsOf, 'Fleet as of', now);
  return {
    ...options,
    machine: machine === '' ? null : machine,
    // An earlier "As of" does not make an old roster do, since that would hide the entries that came later.
    fleetAsOf: fleetAsOf.trim() ? typedAsOf : Math.max(typedAsOf, options.asOf),
    declaredBefore: parseOptionalTime(declaredBefore, 'Declared before', now),
  };
}

/**
 * Returns a note that counts some files and names the first, if there are any.
 * @param {File[]} files
 * @param {string} why
 */
const noteOn = (files, why) => (files.length > 0 ? [`${why}: ${formatCount(files.length, 'file')}, such as "${files[0].name}".`] : []);

/**
 * Tells the fleets' packs from the machines' by the ids that they hold. A pack that cannot be read counts as a machine's.
 * @param {File[]} files
 * @param {string[]} fleetIDs
 * @param {Progress} progress
 * @returns {Promise<SortedPacks>}
 */
async function sortPacks(files, fleetIDs, progress) {
  const fleetPacks = [];
  const machinePacks = [];
  const repeats = [];
  const others = [];
  const unreadable = [];
  const lacking = new Set(fleetIDs);
  // A machine's pack does not escape its audit by holding a fleet's id too (9.6).
  const holdsOthers = (/** @type {Set<string>} */ held) => [...held].some((id) => !fleetIDs.includes(id));
  for (const [i, file] of files.entries()) {
    progress("Looking for the fleet's pack", i / files.length);
    await yieldToBrowser();
    const held = await orRefusal(async () => ((await kindOf(file)) === 'pack' ? idsInZip(file) : null));
    if (held instanceof Refusal) {
      unreadable.push(file);
      machinePacks.push(file);
    } else if (held === null) {
      others.push(file);
    } else if (!fleetIDs.some((id) => held.has(id))) {
      machinePacks.push(file);
    } else if ([...lacking].some((id) => held.has(id))) {
      fleetPacks.push(file);
      held.forEach((id) => lacking.delete(id));
      if (holdsOthers(held)) machinePacks.push(file);
    } else if (holdsOthers(held)) {
      machinePacks.push(file);
    } else {
      repeats.push(file);
    }
  }
  const notes = [
    ...noteOn(others, 'Left out, because only packs are checked'),
    ...noteOn(repeats, "Left out, because only the first pack with a fleet's id is checked"),
    ...noteOn(lacking.size > 0 ? unreadable : [], "The fleet's pack may be among those that cannot be read"),
  ];
  return { fleetPacks, machinePacks, notes };
}

/**
 * Checks a fleet. It never throws: whatever goes wrong becomes "no verdict".
 * @param {File[] | SortedPacks} files in any order, or sorted already, as the conformance suite has them
 * @param {Bytes} policyBytes
 * @param {FleetTyped} typed
 * @param {number} now in seconds
 * @param {Progress} progress
 * @returns {Promise<FleetOutcome | Verdict>}
 */
export async function checkFleet(files, policyBytes, typed, now, progress) {
  try {
    await checkBrowser();
    refuseUnless(!Array.isArray(files) || files.length > 0, "Choose the fleet's pack, and the packs of its machines.");
    const policy = await openPolicy(policyBytes);
    const options = parseFleetOptions(policy, typed, now);
    const { fleetPacks, machinePacks, notes } = Array.isArray(files) ? await sortPacks(files, options.ids, progress) : files;
    const report = await auditFleet(fleetPacks, machinePacks, options, progress);
    const isAhead = options.declaredBefore !== null && options.declaredBefore > now;
    const aheadNote = '"Declared before" is in the future, so even what the organisation declares today counts as made in time.';
    const since = options.since === null ? undefined : formatTime(options.since);
    return {
      ...report,
      since,
      findings: report.findings.map(withAdvice),
      notes: [...policyWarnings(policy), ...notes, ...(isAhead ? [aheadNote] : [])],
      policySha256: toHex(sha256(policyBytes)),
      history: describeHistory(policy),
      checkedAt: formatTime(Math.floor(now)),
      given: typed,
    };
  } catch (error) {
    return noVerdict(explain(error));
  }
}
