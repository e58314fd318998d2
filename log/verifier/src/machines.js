// What a fleet's entries mean (9.4): its machines, their chains and their keys.

/** @import { EnrolEntry, LostEntry } from './entries.js' */
/** @import { DatedEntry, Fleet } from './roster.js' */

/**
 * @typedef {object} MachineKey
 * @property {string} id
 * @property {Chain} chain
 * @property {DatedEntry & EnrolEntry} enrol
 * @property {DatedEntry | null} retire
 * @property {(DatedEntry & LostEntry) | null} lost
 */

/**
 * @typedef {object} Chain
 * @property {Machine} machine
 * @property {number} number its place among the machine's chains, from 1
 * @property {MachineKey[]} keys
 * @property {boolean} job
 * @property {DatedEntry | null} replacedBy
 */

/**
 * @typedef {object} Machine
 * @property {string} name
 * @property {Chain[]} chains
 * @property {MachineKey[]} keys
 * @property {Map<string | undefined, Chain>} current the chain that a new key joins, by its entry's "with"
 */

/**
 * Whether nobody expects further statements of a chain.
 * @param {Chain} chain
 */
export function isAtRest({ replacedBy, keys }) {
  const counts = (/** @type {DatedEntry | null} */ entry) => entry !== null && !entry.late;
  return counts(replacedBy) || keys.every(({ retire }) => counts(retire));
}

/** The machines and keys that the entries name. */
export class Roster {
  /** @type {Map<string, Machine>} by name, in the order of their first enrolment */
  machines = new Map();
  /** @type {Map<string, MachineKey>} by id */
  keys = new Map();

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
    const key = this.keys.get(entry.id);
    if (entry.entry === 'enrol' && !key) this.#enrol(entry, entry.job === true && !disowned);
    if (!key || disowned) return;
    if (entry.entry === 'retire') key.retire ??= entry;
    if (entry.entry === 'lost') key.lost = entry;
  }

  /**
   * @param {DatedEntry & EnrolEntry} entry
   * @param {boolean} job
   */
  #enrol(entry, job) {
    /** @type {Machine} */
    const machine = this.machines.get(entry.machine) ?? { name: entry.machine, chains: [], keys: [], current: new Map() };
    this.machines.set(machine.name, machine);

    let chain = job ? undefined : machine.current.get(entry.with);
    if (!chain || entry.newChain) {
      if (chain) chain.replacedBy = entry;
      chain = { machine, number: machine.chains.length + 1, keys: [], job, replacedBy: null };
      machine.chains.push(chain);
      if (!job) machine.current.set(entry.with, chain);
    }
    const key = { id: entry.id, chain, enrol: entry, retire: null, lost: null };
    chain.keys.push(key);
    machine.keys.push(key);
    this.keys.set(key.id, key);
  }
}
