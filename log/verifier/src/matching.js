// Matching the machines' packs to chains (9.6). Packs are read one after another, and only a summary of each audit is kept.

/** @import { ChainAudit } from './chain.js' */
/** @import { FleetOptions, PackFacts } from './fleet.js' */
/** @import { Chain, Roster } from './machines.js' */
/** @import { Spares } from './spares.js' */
/** @import { Progress } from './stream.js' */
/** @import { Finding } from './verdict.js' */
import { notesOnUnread } from './audit.js';
import { finishChain, startChain } from './chain.js';
import { Refusal, orRefusal } from './errors.js';
import { openPack } from './pack.js';
import { fingerprint, yieldToBrowser } from './stream.js';
import { formatNumber, formatRecords } from './verdict.js';

/**
 * An audit of a pack for a chain. Its siblings are all the audits of that pack, itself included.
 * @typedef {ChainAudit & {chain: Chain, pack: PackFacts, siblings: PackAudit[]}} PackAudit
 */

/**
 * @param {File} file
 * @param {Refusal} refusal
 * @returns {Finding}
 */
const unreadable = (file, refusal) => ({ reason: 'error', cause: 'unreadable-pack', pack: file.name, detail: refusal.message });

/**
 * @param {File} file
 * @param {Refusal} refusal
 * @returns {ChainAudit}
 */
const refusedAudit = (file, refusal) => ({ findings: [unreadable(file, refusal)], series: [], asOf: null });

/** The reasons that say that a pack does not have a chain's records. */
const mismatches = ['erased', 'truncated', 'rewritten', 'never-anchored', 'bad-proof'];

/** @param {ChainAudit} audit */
const differs = ({ findings }) => findings.some(({ reason }) => mismatches.includes(reason));

/** @param {ChainAudit} audit */
const serves = (audit) => Boolean(audit.reading?.matched) && !differs(audit);

/** @param {ChainAudit} audit */
const endsInGap = (audit) => audit.series.some((series) => series.endsInGap);

/** @param {PackAudit} audit */
const skippedTail = ({ reading }) => Boolean(reading?.goesOn || reading?.allShortened);

/**
 * Returns how many records an audit shows to be its chain's, or are declared to have survived that chain's loss.
 * @param {PackAudit} audit
 */
function recordsPassedOn({ chain, series, reading }) {
  const shortened = chain.keys.filter((key) => series.some(({ id, shortenedTo }) => id === key.id && shortenedTo !== null));
  return Math.max(reading?.matched ?? 0, ...shortened.map(({ lost }) => lost?.after ?? 0));
}

/**
 * Step 3: returns an audit's findings, without the accusation that a record is late which an earlier key may have anchored in time.
 * @param {PackAudit} audit
 * @returns {Finding[]}
 */
function allowForInheritance({ chain, findings, siblings }) {
  const earlier = siblings.filter((other) => other.chain.order < chain.order);
  const inherited = Math.max(0, ...earlier.map(recordsPassedOn));
  const late = findings.find(({ reason, last = Infinity }) => reason === 'late' && last <= inherited);
  if (!late) return findings;
  const detail = `The lag cannot be checked: the chain took over ${formatRecords(1, inherited)} from an earlier one.`;
  return [{ ...late, reason: 'untrusted', cause: 'inherited', detail }, ...findings.filter((finding) => finding !== late)];
}

/** Audits packs for the chains of a roster, and says which audits count. */
export class Matcher {
  /** @type {Finding[]} about packs that belong to no chain */
  findings = [];
  /** How many packs were taken, apart from a fleet's own. */
  packs = 0;
  /** How many of those were refused when they were opened. */
  refused = 0;

  /** @type {Map<Chain, PackAudit[]>} */
  #audits = new Map();
  #roster;
  #spares;
  #options;

  /**
   * @param {Roster} roster
   * @param {Spares} spares
   * @param {FleetOptions} options
   */
  constructor(roster, spares, options) {
    this.#roster = roster;
    this.#spares = spares;
    this.#options = options;
  }

  /**
   * Takes the machines' packs. The progress that it reports is that of all together.
   * @param {File[]} files
   * @param {Progress} progress
   */
  async take(files, progress) {
    for (const [i, file] of files.entries()) {
      const step = `Checking pack ${formatNumber(i + 1)} of ${formatNumber(files.length)}`;
      progress(step, i / files.length);
      await yieldToBrowser();
      await this.#takePack(file, (_, fraction) => progress(step, (i + fraction) / files.length));
    }
  }

  /**
   * Step 1: audits a pack for each chain of which it holds a key.
   * @param {File} file
   * @param {Progress} progress
   */
  async #takePack(file, progress) {
    const { ids, machine } = this.#options;
    const pack = await orRefusal(() => openPack(file, progress));
    if (pack instanceof Refusal) {
      this.packs++;
      this.refused++;
      this.findings.push(unreadable(file, pack));
      return;
    }
    const held = pack.ids();
    const chains = [...new Set([...held].flatMap((id) => this.#roster.keys.get(id)?.chain ?? []))];
    if (chains.length === 0 && ids.some((id) => held.has(id))) return;
    this.packs++;
    if (chains.length === 0) {
      const detail = 'The pack holds no id that the fleet has enrolled.';
      this.findings.push({ reason: 'untrusted', cause: 'stray-pack', pack: file.name, detail });
      return;
    }
    // If the pack bears on the one machine, it is audited for other machines too, since it may be a clone's (step 2).
    if (machine !== null && !chains.some((chain) => chain.machine.name === machine)) return;

    const facts = { name: file.name, sha256: await fingerprint(file, progress), notes: /** @type {string[]} */ ([]) };
    const results = [];
    for (const chain of chains) {
      const goesOn = chains.some((other) => other.order > chain.order);
      results.push(await orRefusal(() => startChain(pack, chain, goesOn, this.#roster, this.#spares, this.#options)));
    }
    const started = results.flatMap((result) => (result instanceof Refusal ? [] : [result]));
    /** @type {PackAudit[]} */
    const siblings = [];
    for (const [i, result] of results.entries()) {
      const chain = chains[i];
      const audit = result instanceof Refusal ? refusedAudit(file, result) : finishChain(result, started);
      const findings = audit.findings.map((finding) => ({ ...finding, pack: file.name }));
      const packAudit = { ...audit, findings, chain, pack: facts, siblings };
      siblings.push(packAudit);
      this.#audits.set(chain, [...this.allAudits(chain), packAudit]);
    }
    for (const audit of siblings) audit.findings = allowForInheritance(audit);
    facts.notes = notesOnUnread(pack);
  }

  /** @param {Chain} chain */
  allAudits(chain) {
    return this.#audits.get(chain) ?? [];
  }

  /**
   * Step 2: whether an audit fails only because its pack holds the records of another chain.
   * @param {PackAudit} audit
   */
  isSetAside(audit) {
    const { reading, chain, siblings } = audit;
    const hasSecondAudit = this.allAudits(chain).length > 1;
    const earlierCounts = hasSecondAudit || reading?.anchored === 0;
    const isEarlier = (/** @type {Chain} */ other) => other.machine === chain.machine && other.number < chain.number;
    const servesAnother = siblings.some((other) => serves(other) && (earlierCounts || !isEarlier(other.chain)));
    const awaitsAnchor = (/** @type {PackAudit} */ other) =>
      other.chain.order > chain.order && other.findings.some(({ reason }) => reason === 'never-anchored');
    if (differs(audit)) return servesAnother || (hasSecondAudit && siblings.some(awaitsAnchor));
    // A clone's gap can lie over its original's latest statement (10.7).
    const servesLater = siblings.some((other) => serves(other) && other.chain.order > chain.order);
    return endsInGap(audit) && servesLater && this.allAudits(chain).some((other) => serves(other) && !endsInGap(other));
  }

  /**
   * Step 2: the findings for a chain's audits that were set aside, though their packs serve only earlier chains.
   * @param {Chain} chain
   * @returns {Finding[]}
   */
  doubtsAboutSetAside(chain) {
    const servesLater = (/** @type {PackAudit} */ other) => serves(other) && other.chain.order > chain.order;
    const isDoubtful = (/** @type {PackAudit} */ audit) =>
      this.isSetAside(audit) && audit.reading?.anchored !== 0 && !audit.siblings.some(servesLater);
    const detail = 'The pack names this chain and differs from it, and is not shown to be a later chain\'s.';
    return this.allAudits(chain)
      .filter(isDoubtful)
      .map(({ pack }) => ({ reason: 'untrusted', cause: 'changed-or-older', pack: pack.name, detail }));
  }

  /**
   * Whether an audit skipped its tail, and another audit of that pack answers for those records.
   * @param {PackAudit} audit
   */
  isTailTakenOver(audit) {
    const { machine } = this.#options;
    /** @param {PackAudit} other */
    const answers = (other) => {
      if (skippedTail(other) || this.isSetAside(other)) return false;
      // A finding speaks for the tail only if it gets into the report.
      if (other.findings.length > 0) return machine === null || other.chain.machine.name === machine;
      return (other.reading?.matched ?? 0) >= (audit.reading?.anchored ?? 0);
    };
    return skippedTail(audit) && audit.siblings.some(answers);
  }

  /**
   * Step 3: returns a chain's audits that are not set aside, each with a finding if no audit has judged its tail.
   * @param {Chain} chain
   * @returns {PackAudit[]}
   */
  countedAudits(chain) {
    const counted = this.allAudits(chain).filter((audit) => !this.isSetAside(audit));
    return counted.map((audit) => {
      const { reading, findings, pack } = audit;
      if (!reading?.unanchored || !skippedTail(audit) || this.isTailTakenOver(audit)) return audit;
      // Records that outlive a loss are expected, and matter only if the auditor demands something of every record.
      if (reading.allShortened && !this.#options.strict && this.#options.maxLag === null) return audit;
      const first = reading.anchored + 1;
      const last = reading.records;
      const detail = `No chain of which the pack holds a key accounts for ${formatRecords(first, last)}.`;
      return { ...audit, findings: [...findings, { reason: 'untrusted', cause: 'orphan-tail', first, last, pack: pack.name, detail }] };
    });
  }
}
