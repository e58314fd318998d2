// The map, epochs and lookups (5).

/** @import { Bytes } from './bytes.js' */
/** @import { Cosigner, Opened } from './checkpoint.js' */
/** @import { End } from './history.js' */
/** @import { Policy } from './policy.js' */
/** @import { Receipt } from './receipt.js' */
/** @import { Statement } from './statement.js' */
import { KiB, equal, fromHex, rawToText, toRaw, uint64 } from './bytes.js';
import { asOfTime, cosigners, parseCheckpoint, requireQuorum, signatureStart } from './checkpoint.js';
import { Failure, attempt, falseUnless, malformedUnless, untrustedUnless } from './errors.js';
import { Cursor, exactBase64, exactHash, exactHex, exactNumber } from './exact.js';
import { leafHash } from './merkle.js';
import { openUnderHistory } from './pins.js';
import { leafOf, openReceipt, parseReceipt } from './receipt.js';
import { sha256 } from './sha256.js';
import { openStatement } from './statement.js';

/**
 * An entry of the map: an install's key there, and the leaf hash and index of its latest statement.
 * @typedef {{key: Bytes, hash: Bytes, index: bigint}} Entry
 */

/**
 * A lookup that is not yet authenticated.
 * @typedef {object} Lookup
 * @property {string} id
 * @property {Bytes[]} path the hashes beside the install's way through the map, from the root down
 * @property {Entry | null} end the entry at the end of that way, which can be another install's
 * @property {Bytes | null} leaf the install's latest statement, if the entry is its own
 * @property {Receipt} receipt for the epoch that commits to the map
 */

/** @typedef {Statement & {index: bigint}} Latest */

/**
 * What a verified lookup shows.
 * @typedef {object} Answer
 * @property {string} id
 * @property {string} origin
 * @property {number | null} time by which the latest statement was in the log
 * @property {number} asOf the time up to which the install had made no later statement
 * @property {Cosigner[]} cosigners of the epoch's checkpoint
 * @property {number} [policy] the number of the earlier policy that names those cosigners
 * @property {boolean} logHasEnded
 * @property {boolean} isFinal whether this is the last word of such a log (11.3)
 * @property {Latest | null} latest null if the log has no statement of the install
 */

export const lookupLimit = 416 * KiB;
/** The hash of a part of the map that is empty. */
export const noEntry = new Uint8Array(32);

/** @param {string} id */
export const mapKey = (id) => sha256(fromHex(id));

/**
 * The bit of a key that chooses the side at a depth of the map.
 * @param {Bytes} key
 * @param {number} depth
 */
export const bit = (key, depth) => (key[depth >> 3] >> (7 - (depth & 7))) & 1;

/** @param {Entry} entry */
export const entryHash = ({ key, hash, index }) => sha256(Uint8Array.of(2), key, hash, uint64(index));

/**
 * The hash of a node of the map, from those of its two sides.
 * @param {Bytes} zero
 * @param {Bytes} one
 */
export const splitHash = (zero, one) => sha256(Uint8Array.of(3), zero, one);

/** @param {Bytes} leaf */
export function parseEpoch(leaf) {
  malformedUnless(leaf.length <= 65535, 'the epoch is too long');
  const cursor = new Cursor(toRaw(leaf));
  cursor.expect('anchorlog/epoch/v1');
  const map = exactHash(cursor.required('map '));
  cursor.expect('');
  malformedUnless(cursor.rest().includes('\n\n' + signatureStart), "the epoch's checkpoint is not signed");
  return { map, checkpoint: parseCheckpoint(cursor.rest()) };
}

/**
 * @param {string} raw
 * @returns {Lookup}
 */
export function parseLookup(raw) {
  malformedUnless(raw.length <= lookupLimit, 'the lookup is over the limit of 416 KiB');
  const cursor = new Cursor(raw);
  cursor.expect('anchorlog/lookup/v1');
  const id = exactHex(cursor.required('install '));
  const path = cursor.hashes('path ', 256);
  const statement = cursor.optional('statement ');
  const other = statement === null ? cursor.optional('other ') : null;
  const leaf = statement === null ? null : exactBase64(statement);
  let end = null;
  if (leaf) {
    end = { key: mapKey(id), hash: leafHash(leaf), index: exactNumber(cursor.required('index ')) };
  } else if (other !== null) {
    end = {
      key: exactHash(other),
      hash: exactHash(cursor.required('leaf ')),
      index: exactNumber(cursor.required('index ')),
    };
    malformedUnless(!equal(end.key, mapKey(id)), "it passes off the install's own entry as another's");
  }
  cursor.expect('');
  return { id, path, end, leaf, receipt: parseReceipt(cursor.rest()) };
}

/**
 * Returns the map root to which a key's path leads.
 * @param {Bytes} key
 * @param {Bytes[]} path
 * @param {Entry | null} end
 */
function rootOfPath(key, path, end) {
  let hash = end ? entryHash(end) : noEntry;
  for (let depth = path.length - 1; depth >= 0; depth--) {
    hash = bit(key, depth) ? splitHash(path[depth], hash) : splitHash(hash, path[depth]);
  }
  return hash;
}

/**
 * Returns the end of the log whose last word a lookup is, or null if the lookup is not final (11.3).
 * @param {Lookup} lookup
 * @param {Policy} policy
 */
function endOfFinal({ id, receipt }, policy) {
  const { checkpoint, index, leaf } = receipt;
  const end = policy.ends.get(checkpoint.origin);
  if (!end || !leaf || index !== end.index || !equal(leafHash(leaf), end.hash)) return null;
  // Evidence from before a late statement is not to blame for lacking its records.
  const late = end.late.get(id);
  return late && checkpoint.size <= late.index ? null : end;
}

/**
 * Returns an install's late statement, if the history has one.
 * @param {End} end
 * @param {string} id
 * @returns {Promise<Latest | null>}
 */
async function lateStatement(end, id) {
  const late = end.late.get(id);
  if (!late) return null;
  const statement = await attempt(() => openStatement(late.leaf));
  untrustedUnless(
    !(statement instanceof Failure) && statement.id === id,
    "the history's late statement of the install is damaged; get the history again",
  );
  return { ...statement, index: late.index };
}

/**
 * What a lookup takes from the checkpoint that dates it.
 * @param {Opened} opened
 */
const witnessedBy = (opened) => ({ time: opened.time, cosigners: cosigners(opened), policy: opened.under?.number });

/**
 * Verifies that a lookup is the answer of this log about this install (5.5).
 * @param {Lookup} lookup
 * @param {string} id
 * @param {string} origin
 * @param {Policy} policy
 * @param {number} now in seconds
 * @returns {Promise<Answer>}
 */
export async function verifyLookup(lookup, id, origin, policy, now) {
  const { path, end, leaf, receipt } = lookup;
  falseUnless(lookup.id === id, 'it is about another install');

  // The epoch is in the log, and is about an earlier checkpoint of the same log.
  const epochLeaf = leafOf(receipt);
  const logEnd = endOfFinal(lookup, policy);
  const logged = logEnd?.last ?? requireQuorum(await openReceipt(receipt, policy));
  const { map, checkpoint } = parseEpoch(epochLeaf);
  const inPlace = checkpoint.origin === receipt.checkpoint.origin && checkpoint.size <= receipt.index;
  falseUnless(inPlace, 'its epoch is out of place');
  const opened = requireQuorum(await openUnderHistory(checkpoint, policy, logged.under));

  // The path is the install's way through the epoch's map.
  const key = mapKey(id);
  const endsOnTheWay = !end || path.every((_, depth) => bit(end.key, depth) === bit(key, depth));
  falseUnless(endsOnTheWay, "its path ends off the install's way");
  falseUnless(equal(rootOfPath(key, path, end), map), "its path does not lead to the epoch's map");

  let latest = null;
  if (leaf && end) {
    falseUnless(end.index < checkpoint.size, 'its statement is later than its epoch');
    latest = { ...(await openStatement(leaf)), index: end.index };
    // Only an install's first statement names its log.
    const isForThisLog = latest.log === null || latest.log === checkpoint.origin;
    falseUnless(latest.id === id && isForThisLog, "its statement is another install's or another log's");
  }
  const late = logEnd && (await lateStatement(logEnd, id));
  falseUnless(checkpoint.origin === origin, `it is from another log, ${rawToText(checkpoint.origin)}`);
  return {
    id,
    origin,
    ...witnessedBy(late ? logged : opened),
    asOf: logEnd ? Math.floor(now) : asOfTime(opened, policy, now),
    logHasEnded: policy.ends.has(origin),
    isFinal: logEnd !== null,
    latest: late ?? latest,
  };
}
