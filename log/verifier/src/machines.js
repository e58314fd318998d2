// What a fleet's entries mean (9.4): its machines, their chains and their keys.

/** @import { EnrolEntry, ErasedEntry, LostEntry, RetainEntry } from './entries.js' */
/** @import { DatedEntry, Fleet } from './roster.js' */

/**
 * The exceptions that excuse gaps (10.7). The order of one is how many of either kind came before it.
 * @typedef {DatedEntry & ErasedEntry & {order: number}} Erasure
 * @typedef {DatedEntry & RetainEntry & {order: number, next?: DatedEntry}} Retention
 * @typedef {Erasure | Retention} GapEntry
 */

/**
 * @typedef {object} MachineKey
 * @property {string} id
 * @property {Chain} chain
 * @property {DatedEntry & EnrolEntry} enrol
 * @property {DatedEntry | null} retire
 * @property {(DatedEntry & LostEntry) | null} lost
 * @property {Erasure[]} erasures
 */

/**
 * @typedef {object} Chain
 * @property {Machine} machine
 * @property {number} number its place among the machine's chains, from 1
 * @property {number} order how many keys of any machine were enrolled before its first
 * @property {MachineKey[]} keys
 * @property {boolean} job whether it is judged as a job
 * @property {DatedEntry | null} replacedBy
 * @property {DatedEntry | null} lastRetire the last entry that retired one of its keys
 */

/**
 * @typedef {object} Machine
 * @property {string} name
 * @property {Chain[]} chains
 * @property {MachineKey[]} keys
 * @property {Map<string | undefined, Chain>} current the chain that a new key joins, by its entry's "with"
 */

/**
 * Returns the entry that put a chain at rest, if one has.
 * @param {Chain} chain
 */
export function restingEntryOf({ replacedBy, lastRetire, keys }) {
  const retiredBy = keys.every(({ retire }) => retire) ? lastRetire : null;
  if (!replacedBy || !retiredBy) return replacedBy ?? retiredBy;
  const timeOf = (/** @type {DatedEntry} */ { anchoring }) => anchoring?.time ?? Infinity;
  return timeOf(retiredBy) < timeOf(replacedBy) ? retiredBy : replacedBy;
}

/**
 * Whether nobody expects further statements of a chain.
 * @param {Chain} chain
 */
export const isAtRest = (chain) => restingEntryOf(chain) !== null;

/** The machines and keys that the entries name. */
export class Roster {
  /** @type {Map<string, Machine>} by name, in the order of their first enrolment */
  machines = new Map();
  /** @type {Map<string, MachineKey>} by id */
  keys = new Map();
  /** @type {Retention[]} the oldest first */
  retentions = [];
  #gapEntries = 0;

  /** @param {Fleet[]} line the oldest fleet first */
  constructor(line) {
    for (const { entries, last } of line) {
      entries.forEach((entry, i) => this.#take(entry, i >= last));
    }
  }

  /**
   * @param {DatedEntry} entry
   * @param {boolean} disowned
   */
  #take(entry, disowned) {
    if (entry.entry === 'retain') {
      // Even a disowned one ends the one before it.
      const present = this.retentions.at(-1);
      if (present) present.next ??= entry;
      if (!disowned) this.retentions.push({ ...entry, order: this.#gapEntries++ });
      return;
    }
    const key = this.keys.get(entry.id);
    if (entry.entry === 'enrol' && !key) this.#enrol(entry, disowned);
    if (!key || disowned) return;
    if (entry.entry === 'retire' && !key.retire) {
      key.retire = entry;
      key.chain.lastRetire = entry;
    }
    if (entry.entry === 'lost') key.lost = entry;
    if (entry.entry === 'erased') key.erasures.push({ ...entry, order: this.#gapEntries++ });
  }

  /**
   * @param {DatedEntry & EnrolEntry} entry
   * @param {boolean} disowned such an entry softens nothing: it replaces no chain, and its job is judged as any chain is
   */
  #enrol(entry, disowned) {
    /** @type {Machine} */
    const machine = this.machines.get(entry.machine) ?? { name: entry.machine, chains: [], keys: [], current: new Map() };
    this.machines.set(machine.name, machine);

    let chain = entry.job ? undefined : machine.current.get(entry.with);
    if (!chain || entry.newChain) {
      if (chain && !disowned) chain.replacedBy = entry;
      const job = entry.job === true && !disowned;
      chain = { machine, number: machine.chains.length + 1, order: this.keys.size, keys: [], job, replacedBy: null, lastRetire: null };
      machine.chains.push(chain);
      if (!entry.job) machine.current.set(entry.with, chain);
    }
    const key = { id: entry.id, chain, enrol: entry, retire: null, lost: null, erasures: [] };
    chain.keys.push(key);
    machine.keys.push(key);
    this.keys.set(key.id, key);
  }
}
