// Matching the machines' packs to chains (9.6). Packs are read one after another, and only a summary of each audit is kept.

/** @import { ChainAudit } from './chain.js' */
/** @import { FleetOptions, PackFacts } from './fleet.js' */
/** @import { Chain, Roster } from './machines.js' */
/** @import { Spares } from './spares.js' */
/** @import { Progress } from './stream.js' */
/** @import { Finding } from './verdict.js' */
import { notesOnUnread } from './audit.js';
import { auditChain } from './chain.js';
import { Refusal, orRefusal } from './errors.js';
import { openPack } from './pack.js';
import { fingerprint, yieldToBrowser } from './stream.js';
import { formatNumber, saysWrong } from './verdict.js';

/**
 * An audit of a pack for a chain, with the chains that the pack serves.
 * @typedef {ChainAudit & {pack: PackFacts, served: Chain[]}} PackAudit
 */

/**
 * @param {File} file
 * @param {Refusal} refusal
 * @returns {Finding}
 */
const unreadable = (file, refusal) => ({ reason: 'error', cause: 'unreadable-pack', pack: file.name, detail: refusal.message });

/** Audits packs for the chains of a roster, and says which audits count. */
export class Matcher {
  /** @type {Finding[]} about packs that belong to no chain */
  findings = [];
  /** How many packs were taken, apart from those that hold a fleet id. */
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
    if (ids.some((id) => held.has(id))) return;
    this.packs++;
    const chains = [...new Set([...held].flatMap((id) => this.#roster.keys.get(id)?.chain ?? []))];
    if (chains.length === 0) {
      const detail = 'The pack holds no id that the fleet has enrolled.';
      this.findings.push({ reason: 'untrusted', cause: 'stray-pack', pack: file.name, detail });
      return;
    }
    // If the pack bears on the one machine, it is audited for other machines too, since it may be a clone's (step 2).
    if (machine !== null && !chains.some((chain) => chain.machine.name === machine)) return;

    const facts = { name: file.name, sha256: await fingerprint(file, progress), notes: /** @type {string[]} */ ([]) };
    /** @type {Chain[]} */
    const served = [];
    for (const chain of chains) {
      const goesOn = chains.some((other) => other.machine === chain.machine && other.number > chain.number);
      const result = await orRefusal(() => auditChain(pack, chain, goesOn, this.#spares, this.#options));
      /** @type {ChainAudit} */
      const audit = result instanceof Refusal ? { findings: [unreadable(file, result)], series: [], asOf: null } : result;
      if (audit.reading?.matched && !audit.findings.some(saysWrong)) served.push(chain);
      const findings = audit.findings.map((finding) => ({ ...finding, pack: file.name }));
      this.#audits.set(chain, [...this.allAudits(chain), { ...audit, findings, pack: facts, served }]);
    }
    facts.notes = notesOnUnread(pack);
  }

  /** @param {Chain} chain */
  allAudits(chain) {
    return this.#audits.get(chain) ?? [];
  }

  /**
   * Step 2: whether an audit fails only because its pack holds the records of another chain.
   * @param {PackAudit} audit
   * @param {Chain} chain
   */
  isSetAside({ findings, served }, chain) {
    const hasSecondAudit = this.allAudits(chain).length > 1;
    const isEarlier = (/** @type {Chain} */ other) => other.machine === chain.machine && other.number < chain.number;
    return findings.some(saysWrong) && served.some((other) => hasSecondAudit || !isEarlier(other));
  }
}
