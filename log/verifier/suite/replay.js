// The rules (4.3) and the replay of a log (5.3). It keeps every past root, so it suits small logs only.

/** @import { Bytes } from '../src/bytes.js' */
/** @import { Entry } from '../src/lookup.js' */
/** @import { Statement } from '../src/statement.js' */
import { equal, startsWith, toBase64 } from '../src/bytes.js';
import { Failure, attempt } from '../src/errors.js';
import { bit, entryHash, mapKey, noEntry, parseEpoch, splitHash } from '../src/lookup.js';
import { Tree, provesConsistency } from '../src/merkle.js';
import { openStatement, statementStart } from '../src/statement.js';
import { verdict } from '../src/verdict.js';

/**
 * Whether the rules accept a statement after the install's latest.
 * @param {Statement} next
 * @param {Statement | undefined} latest
 * @param {string} origin
 */
function accepts(next, latest, origin) {
  if (!latest) return next.log === origin;
  return (
    !latest.closed && next.prev !== null && equal(next.prev, latest.hash) && provesConsistency(latest, next, next.proof)
  );
}

/**
 * The hash of the part of the map that holds these entries.
 * @param {Entry[]} entries
 * @param {number} depth
 * @returns {Bytes}
 */
function mapRoot(entries, depth) {
  if (entries.length === 0) return noEntry;
  if (entries.length === 1) return entryHash(entries[0]);
  const zeroSide = entries.filter(({ key }) => bit(key, depth) === 0);
  const oneSide = entries.filter(({ key }) => bit(key, depth) === 1);
  return splitHash(mapRoot(zeroSide, depth + 1), mapRoot(oneSide, depth + 1));
}

/**
 * Applies the rules to a log's leaves, and checks each epoch against the tree and the map that it is about.
 * @param {Bytes[]} leaves
 * @param {string} origin raw
 */
export async function replay(leaves, origin) {
  /** @type {Map<string, Statement & Entry>} */
  const latest = new Map();
  const tree = new Tree();
  const accepted = [];
  const currentRoots = () => ({ root: tree.root(), map: mapRoot([...latest.values()], 0) });
  // This has the roots of the tree and of the map for each size that the log has had.
  const history = [currentRoots()];
  for (const [index, leaf] of leaves.entries()) {
    const cheated = (/** @type {string} */ reason) => ({ ...verdict([{ reason, detail: `leaf ${index}` }]), index });
    if (startsWith(leaf, statementStart)) {
      const statement = await attempt(() => openStatement(leaf));
      if (statement instanceof Failure) return cheated('forged-statement');
      if (accepts(statement, latest.get(statement.id), origin)) {
        latest.set(statement.id, { ...statement, key: mapKey(statement.id), index: BigInt(index) });
        accepted.push(index);
      }
    } else if (startsWith(leaf, 'anchorlog/epoch/v1\n')) {
      const epoch = await attempt(() => parseEpoch(leaf));
      if (epoch instanceof Failure) return cheated('wrong-epoch');
      const { checkpoint, map } = epoch;
      const past = history.at(Number(checkpoint.size));
      const rootsAgree = past && equal(past.root, checkpoint.root) && equal(past.map, map);
      if (checkpoint.origin !== origin || !rootsAgree) return cheated('wrong-epoch');
    }
    tree.add(leaf);
    history.push(currentRoots());
  }
  return { ...verdict([]), accepted, map: toBase64(currentRoots().map) };
}
