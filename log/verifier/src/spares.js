// The spare lookups in a fleet's pack (9.2), and when one may stand in for a pack's own (9.5).
// The spare receipts beside them date the records of a machine that hands nothing over (10.7).

/** @import { AuditOptions, FindLookup } from './anchors.js' */
/** @import { Answer, Latest, Lookup } from './lookup.js' */
/** @import { Pack } from './pack.js' */
/** @import { Policy } from './policy.js' */
import { findLookup } from './audit.js';
import { MiB, equal, toBase64, toRaw } from './bytes.js';
import { Failure, attempt, refuseUnless } from './errors.js';
import { parseLookup, verifyLookup } from './lookup.js';
import { leafOf, openReceipt, parseReceipt } from './receipt.js';
import { stringOnLine } from './series.js';
import { openStatement, statementStart } from './statement.js';
import { linesOf } from './stream.js';

/**
 * Gives a function the string on each line of a file in a fleet's pack. A line on which it fails is ignored.
 * @param {Pack} pack
 * @param {string} name
 * @param {(raw: string) => void | Promise<void>} take
 */
async function forEachString(pack, name, take) {
  for await (const lines of linesOf(pack.pieces(name, 'Reading the lookups'), MiB)) {
    for (const { bytes } of lines) {
      refuseUnless(bytes, `A line of ${name} is over the limit of 1 MiB. Ask for the pack as "anchorlog fleet pack" wrote it.`);
      await attempt(() => take(stringOnLine(bytes)));
    }
  }
}

/** The first lookup and the first receipt of each id from each log. None is verified yet. */
export class Spares {
  /** @type {Map<string, string>} as raw strings, which take less memory than parsed lookups */
  #lookups = new Map();
  /** @type {Map<string, string>} */
  #receipts = new Map();

  /**
   * Adds the lookups and the receipts of a fleet's pack. Call it for the newest fleet first.
   * @param {Pack} pack
   * @param {(id: string, origin: string) => boolean} isWanted
   */
  async read(pack, isWanted) {
    await forEachString(pack, 'fleet.lookups', (raw) => this.#addLookup(raw, isWanted));
    await forEachString(pack, 'fleet.receipts', (raw) => this.#addReceipt(raw, isWanted));
  }

  /**
   * @param {string} raw
   * @param {(id: string, origin: string) => boolean} isWanted
   */
  #addLookup(raw, isWanted) {
    const { id, receipt } = parseLookup(raw);
    const { origin } = receipt.checkpoint;
    if (isWanted(id, origin) && !this.#lookups.has(id + origin)) this.#lookups.set(id + origin, raw);
  }

  /**
   * @param {string} raw
   * @param {(id: string, origin: string) => boolean} isWanted
   */
  async #addReceipt(raw, isWanted) {
    const receipt = parseReceipt(raw);
    const leaf = leafOf(receipt);
    const id = toRaw(leaf.subarray(statementStart.length, statementStart.length + 64));
    const { origin } = receipt.checkpoint;
    if (!isWanted(id, origin) || this.#receipts.has(id + origin)) return;
    const statement = await attempt(() => openStatement(leaf));
    const isMalformed = statement instanceof Failure && statement.kind === 'malformed';
    if (!isMalformed) this.#receipts.set(id + origin, raw);
  }

  /**
   * Says by when all the records of a series existed. The time is Infinity if the spare receipt shows none.
   * @param {Answer & {latest: Latest}} series
   * @param {Policy} policy
   * @returns {Promise<{time: number, hasUntimed: boolean}>} hasUntimed says that the receipt would show one, but is untrusted
   */
  async dateOf({ id, origin, latest }, policy) {
    const undated = { time: Infinity, hasUntimed: false };
    const raw = this.#receipts.get(id + origin);
    if (raw === undefined) return undated;
    const receipt = parseReceipt(raw);
    const statement = await attempt(() => openStatement(leafOf(receipt)));
    if (statement instanceof Failure || statement.seq !== latest.seq || !equal(statement.root, latest.root)) return undated;
    const opened = await attempt(() => openReceipt(receipt, policy));
    if (opened instanceof Failure) return { ...undated, hasUntimed: opened.kind === 'untrusted' };
    return { time: opened.time ?? Infinity, hasUntimed: opened.time === null };
  }

  /**
   * @param {string} id
   * @param {string} origin
   * @returns {Lookup | undefined}
   */
  get(id, origin) {
    const raw = this.#lookups.get(id + origin);
    return raw === undefined ? undefined : parseLookup(raw);
  }
}

/**
 * Whether a pack was made after a statement: it has a lookup of its own from that log, for one of the ids, with a later epoch.
 * A final lookup has no later epoch to show, so for that a later checkpoint will do (11.3).
 * @param {Pack} pack
 * @param {string} origin
 * @param {bigint} index the statement's
 * @param {AuditOptions} options
 */
async function isMadeAfter(pack, origin, index, { ids, policy, now }) {
  for (const id of ids) {
    const lookup = await attempt(() => findLookup(pack, id, origin));
    if (!lookup || lookup instanceof Failure || lookup.receipt.checkpoint.size <= index) continue;
    const answer = await attempt(() => verifyLookup(lookup, id, origin, policy, now));
    if (!(answer instanceof Failure) && (answer.isFinal || lookup.receipt.index > index)) return true;
  }
  return false;
}

/**
 * Returns a function that gives the pack's lookup of a key or, failing that, the spare one.
 * @param {Pack} pack
 * @param {Spares} spares
 * @param {AuditOptions} options
 * @returns {FindLookup}
 */
export function ownOrSpare(pack, spares, options) {
  return async (id, origin) => {
    const own = await findLookup(pack, id, origin);
    if (own) return own;
    const spare = spares.get(id, origin);
    if (!spare) return undefined;
    const answer = await attempt(() => verifyLookup(spare, id, origin, options.policy, options.now));
    if (answer instanceof Failure || !answer.latest) return spare;
    // A pack that is older than the statement is not to blame for lacking its records.
    return (await isMadeAfter(pack, origin, answer.latest.index, options)) ? spare : undefined;
  };
}

/**
 * Gives an old answer the as-of time of the spare lookup, if that shows that no statement has come since.
 * @param {Answer} stale
 * @param {Spares} spares
 * @param {AuditOptions} options
 * @returns {Promise<Answer>}
 */
export async function renewed(stale, spares, { policy, now }) {
  const { id, origin } = stale;
  const spare = spares.get(id, origin);
  if (!spare) return stale;
  const fresh = await attempt(() => verifyLookup(spare, id, origin, policy, now));
  if (fresh instanceof Failure || fresh.asOf <= stale.asOf) return stale;
  const [before, after] = [stale, fresh].map(({ latest }) => (latest ? toBase64(latest.hash) : null));
  return before === after ? { ...stale, asOf: fresh.asOf } : stale;
}
