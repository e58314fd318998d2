// The offline audit of a fleet (9.3 to 9.7), and its report (9.8).

/** @import { AuditOptions } from './anchors.js' */
/** @import { ChainAudit, Reading } from './chain.js' */
/** @import { Exception } from './declared.js' */
/** @import { GapReport } from './gaps.js' */
/** @import { Chain, GapEntry, Machine, MachineKey } from './machines.js' */
/** @import { PackAudit } from './matching.js' */
/** @import { Fleet, FleetFacts } from './roster.js' */
/** @import { Progress } from './stream.js' */
/** @import { Finding, Verdict } from './verdict.js' */
import { demandChain } from './chain.js';
import { exceptionOf, gapExceptionsOf, judgeDeclarations, timeOf, whichCameFirst } from './declared.js';
import { refuseUnless } from './errors.js';
import { countRecords } from './gaps.js';
import { Roster, isAtRest } from './machines.js';
import { Matcher } from './matching.js';
import { openPack } from './pack.js';
import { lineUp, proveRoster, readFleetPack } from './roster.js';
import { Spares } from './spares.js';
import { yieldToBrowser } from './stream.js';
import { formatTime } from './time.js';
import { verdict } from './verdict.js';

/**
 * What the auditor gives and requires. The ids are the fleets', and times are in seconds.
 * @typedef {AuditOptions & {machine: string | null, fleetAsOf: number, declaredBefore: number | null}} FleetOptions
 */

/**
 * A file that the auditor gave, and the file of records in it.
 * @typedef {{name: string, sha256: string, file?: string, fileSha256?: string, notes?: string[]}} PackFacts
 */

/**
 * @typedef {object} KeyReport
 * @property {string} id
 * @property {string | null} enrolled
 * @property {number} chain the number of its chain
 * @property {ReturnType<typeof whichCameFirst>} cameFirst
 * @property {{time: string | null, reason: string}} [retired]
 */

/**
 * @typedef {object} ChainReport
 * @property {boolean} job
 * @property {boolean} atRest
 * @property {string} [with] the counterparty whose calls it holds
 * @property {'open' | 'closed' | 'unused' | 'unknown'} state unused if no log has a statement, and unknown if a lookup is not proved
 * @property {number} anchored the most records that a latest statement covers, lost or not
 * @property {number} omitted the most records that one of its audits found not to be shown
 * @property {GapReport} [tooOld] the records that were not demanded because of their age, if no pack was handed over
 * @property {string} [lastAnchor]
 * @property {string} [asOf]
 * @property {(PackFacts & Partial<Reading> & {setAside: boolean})[]} packs
 */

/**
 * What was found of a machine, with the findings in the order in which they arose.
 * @typedef {{name: string, findings: Finding[], keys: KeyReport[], exceptions: Exception[], chains: ChainReport[]}} MachineFacts
 */

/** @typedef {Verdict & MachineFacts} MachineReport */

/** @typedef {Verdict & {exceptions: number, fleets: FleetFacts[], machines: MachineReport[], judged: boolean}} FleetReport */

/**
 * @param {MachineKey} key
 * @param {ChainAudit[]} audits
 * @returns {KeyReport}
 */
function reportKey(key, audits) {
  const { id, enrol, retire, chain } = key;
  const retired = retire?.entry === 'retire' ? { time: timeOf(retire), reason: retire.reason } : undefined;
  return { id, enrolled: timeOf(enrol), chain: chain.number, cameFirst: whichCameFirst(key, audits), retired };
}

/**
 * @param {ChainAudit[]} audits
 * @returns {ChainReport['state']}
 */
function stateOf(audits) {
  if (audits.some(({ asOf }) => asOf === null)) return 'unknown';
  const series = audits.flatMap((audit) => audit.series);
  if (series.length === 0) return 'unused';
  return series.some(({ isOpen }) => isOpen) ? 'open' : 'closed';
}

/**
 * @param {Chain} chain
 * @param {ChainAudit[]} audits those that count
 * @param {Matcher} matcher
 * @returns {ChainReport}
 */
function reportChain(chain, audits, matcher) {
  const state = stateOf(audits);
  const asOf = audits.reduce((oldest, audit) => Math.min(oldest, audit.asOf ?? Infinity), Infinity);
  const lastAnchors = audits.flatMap(({ reading }) => reading?.lastAnchor ?? []);
  /** @param {PackAudit} audit */
  const reportPack = (audit) => {
    const notes = [...(audit.reading?.notes ?? []), ...(audit.pack.notes ?? [])];
    // Records that go on as a later chain are counted there.
    const unanchored = matcher.isTailTakenOver(audit) ? 0 : audit.reading?.unanchored;
    return { ...audit.pack, ...audit.reading, unanchored, notes, setAside: matcher.isSetAside(audit) };
  };
  const { tooOld } = audits[0];
  return {
    job: chain.job,
    atRest: isAtRest(chain),
    with: chain.keys[0].enrol.with,
    state,
    anchored: audits.flatMap(({ series }) => series).reduce((most, { seq }) => Math.max(most, seq), 0),
    omitted: tooOld ? countRecords([tooOld]) : Math.max(...audits.map(({ reading }) => reading?.omitted ?? 0)),
    tooOld,
    lastAnchor: lastAnchors.sort().at(-1),
    asOf: state === 'unknown' ? undefined : formatTime(asOf),
    packs: matcher.allAudits(chain).map(reportPack),
  };
}

/**
 * Judges each chain of a machine: by its audits (9.6 step 3) or by its spare lookups (step 4), and then by its entries (9.7).
 * @param {Machine} machine
 * @param {Matcher} matcher
 * @param {Roster} roster
 * @param {Spares} spares
 * @param {FleetOptions} options
 * @returns {Promise<MachineFacts & {gapEntries: GapEntry[]}>}
 */
async function judgeMachine({ name, chains, keys }, matcher, roster, spares, options) {
  /** @type {Finding[][]} */
  const findings = [];
  /** @type {ChainAudit[][]} for each chain, the audits that count */
  const counted = [];
  for (const chain of chains) {
    const ofPacks = matcher.countedAudits(chain);
    const hasPack = ofPacks.length > 0;
    const audits = hasPack ? ofPacks : [await demandChain(chain, roster, spares, options)];
    findings.push(matcher.doubtsAboutSetAside(chain));
    findings.push(...audits.map((audit) => audit.findings), judgeDeclarations(chain, audits, hasPack, options));
    counted.push(audits);
  }
  const auditsOf = (/** @type {Chain} */ chain) => counted[chain.number - 1];
  const gapExceptions = gapExceptionsOf(counted);
  return {
    name,
    gapEntries: [...gapExceptions.keys()],
    findings: findings.flat().map((finding) => ({ ...finding, machine: name })),
    keys: keys.map((key) => reportKey(key, auditsOf(key.chain))),
    exceptions: [...keys.flatMap((key) => exceptionOf(key, auditsOf(key.chain)) ?? []), ...gapExceptions.values()],
    chains: chains.map((chain) => reportChain(chain, auditsOf(chain), matcher)),
  };
}

/**
 * Withdraws the accusation of withholding, if the packs that could not be opened could be the missing ones.
 * @param {MachineFacts[]} machines
 * @param {number} refused how many packs were refused when they were opened
 * @returns {MachineFacts[]}
 */
function allowForDamage(machines, refused) {
  // A gap is in a pack that was read, so no unreadable pack explains it.
  const isWithheld = (/** @type {Finding} */ { reason, cause }) => reason === 'withheld' && cause !== 'gap';
  if (machines.filter(({ findings }) => findings.some(isWithheld)).length > refused) return machines;
  /** @type {(finding: Finding) => Finding} */
  const softened = (finding) => (isWithheld(finding) ? { ...finding, reason: 'untrusted', cause: 'maybe-unreadable' } : finding);
  return machines.map((machine) => ({ ...machine, findings: machine.findings.map(softened) }));
}

/**
 * Reads the spare lookups of the enrolled ids, from the newest fleet to the oldest.
 * @param {Fleet[]} line
 * @param {Roster} roster
 * @param {FleetOptions} options
 * @param {Progress} progress
 */
async function readSpares(line, roster, { policy }, progress) {
  const spares = new Spares();
  /** @type {(id: string, origin: string) => boolean} */
  const isWanted = (id, origin) => roster.keys.has(id) && (policy.logs.has(origin) || policy.ends.has(origin));
  for (const { file } of [...line].reverse()) {
    await readFleetPack(file, async () => spares.read(await openPack(file, progress), isWanted));
  }
  return spares;
}

/**
 * @param {Fleet[]} fleets
 * @param {Finding[]} findings those that are not about a machine
 * @param {MachineFacts[] | null} machines null if the audit ended before any was judged
 * @param {number} [gapEntries] how many erasures and retentions are in force, for one machine or for several
 * @returns {FleetReport}
 */
function reportFleet(fleets, findings, machines, gapEntries = 0) {
  const all = (machines ?? []).map((machine) => ({ ...machine, ...verdict(machine.findings) }));
  return {
    ...verdict([...findings, ...all.flatMap((machine) => machine.findings)]),
    exceptions: gapEntries + all.flatMap(({ exceptions }) => exceptions).filter(({ kind }) => kind === 'lost').length,
    judged: machines !== null,
    fleets: fleets.map(({ facts }) => facts),
    machines: all,
  };
}

/**
 * Audits a fleet. It throws a Refusal if there is no verdict on the roster.
 * @param {File[]} fleetPacks
 * @param {File[]} machinePacks
 * @param {FleetOptions} options
 * @param {Progress} progress
 */
export async function auditFleet(fleetPacks, machinePacks, options, progress) {
  /** @type {Progress} */
  const rosterProgress = (_, fraction) => progress("Checking the fleet's roster", fraction);
  const { fleets, findings } = await proveRoster(fleetPacks, options, rosterProgress);
  if (findings.some(({ reason }) => reason !== 'declared')) return reportFleet(fleets, findings, null);
  const line = lineUp(fleets);
  const roster = new Roster(line);
  const spares = await readSpares(line, roster, options, rosterProgress);

  const onlyMachine = options.machine === null ? null : roster.machines.get(options.machine);
  refuseUnless(
    onlyMachine !== undefined,
    `The fleet has no machine named "${options.machine}". Leave "Only this machine" empty to see every name.`,
  );
  const matcher = new Matcher(roster, spares, options);
  await matcher.take(machinePacks, progress);
  const hasOnePack = matcher.packs === 1 && matcher.refused === 0;
  if (hasOnePack && onlyMachine?.chains.every((chain) => matcher.allAudits(chain).length === 0)) {
    const detail = "The one machine's pack that you gave holds no key of the machine that you named.";
    return reportFleet(line, [...findings, { reason: 'untrusted', cause: 'other-machine', detail }], null);
  }

  const toJudge = onlyMachine ? [onlyMachine] : [...roster.machines.values()];
  const machines = [];
  const inForce = new Set();
  for (const machine of toJudge) {
    progress('Judging the machines', machines.length / toJudge.length);
    await yieldToBrowser();
    const { gapEntries, ...facts } = await judgeMachine(machine, matcher, roster, spares, options);
    machines.push(facts);
    for (const entry of gapEntries) inForce.add(entry);
  }
  return reportFleet(line, [...findings, ...matcher.findings], allowForDamage(machines, matcher.refused), inForce.size);
}
