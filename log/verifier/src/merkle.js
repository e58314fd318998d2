// Merkle trees (1.4).

/** @import { Bytes } from './bytes.js' */
import { equal } from './bytes.js';
import { sha256 } from './sha256.js';

const leafPrefix = Uint8Array.of(0);
const nodePrefix = Uint8Array.of(1);

export const emptyRoot = sha256();

/** @param {Bytes} leaf */
export const leafHash = (leaf) => sha256(leafPrefix, leaf);

/**
 * @param {Bytes} left
 * @param {Bytes} right
 */
export const nodeHash = (left, right) => sha256(nodePrefix, left, right);

/** @param {bigint} n */
const isOdd = (n) => (n & 1n) === 1n;

/**
 * A full subtree that was hashed ahead, over lines that were expected to become leaves. No two lines are given the same position.
 * @typedef {object} Subtree
 * @property {Bytes} root
 * @property {number} leaves how many it has
 * @property {number} position where the last of them was expected, from 0
 */

/** A growing tree that keeps only the roots of its full subtrees. */
export class Tree {
  size = 0;
  /** @type {Bytes[]} the roots of the full subtrees, the largest first */
  #peaks = [];
  /** How many of the last leaves are all at the positions where they were expected. */
  #asExpected = 0;

  /**
   * @param {Bytes} leaf
   * @param {Subtree} [subtree] one that ends with this leaf. It saves the hashing, if all its leaves came where they were expected.
   */
  add(leaf, subtree) {
    this.#asExpected = subtree?.position === this.size ? this.#asExpected + 1 : 0;
    if (!subtree || subtree.leaves > this.#asExpected) {
      this.#append(leafHash(leaf), 1);
      return;
    }
    // The subtree's other leaves are in the tree already, under peaks of 1, 2, 4 and more leaves. It takes their place.
    for (let leaves = 1; leaves < subtree.leaves; leaves *= 2) {
      this.#peaks.pop();
      this.size -= leaves;
    }
    this.#append(subtree.root, subtree.leaves);
  }

  /**
   * @param {Bytes} root that of a full subtree
   * @param {number} leaves how many it has: a power of two that divides the tree's size
   */
  addSubtree(root, leaves) {
    this.#asExpected = 0;
    this.#append(root, leaves);
  }

  /**
   * @param {Bytes} root
   * @param {number} leaves
   */
  #append(root, leaves) {
    let hash = root;
    // Each 1 at the low end of the old size, counted in such subtrees, stands for a full subtree that the new one merges with.
    for (let size = this.size / leaves; size % 2 === 1; size = (size - 1) / 2) {
      const left = /** @type {Bytes} */ (this.#peaks.pop());
      hash = nodeHash(left, hash);
    }
    this.#peaks.push(hash);
    this.size += leaves;
  }

  root() {
    return this.size === 0 ? emptyRoot : this.#peaks.reduceRight((right, left) => nodeHash(left, right));
  }

  /**
   * The root that one more leaf would give.
   * @param {Bytes} leaf
   */
  rootWith(leaf) {
    return this.#peaks.reduceRight((right, left) => nodeHash(left, right), leafHash(leaf));
  }
}

/**
 * Climbs from a node to the root along a proof, which is the loop that both kinds of proof share.
 * @param {bigint} position of the starting node in its level
 * @param {bigint} last the position of the last node in that level
 * @param {Bytes[]} proof
 * @param {Bytes} start the starting node's hash
 * @returns {{older: Bytes, newer: Bytes} | null} the roots of the tree that ends with the node and of the whole tree,
 *   or null if the proof has the wrong length
 */
function climb(position, last, proof, start) {
  let older = start;
  let newer = start;
  for (const sibling of proof) {
    if (last === 0n) return null;
    const siblingIsLeft = isOdd(position) || position === last;
    if (siblingIsLeft) {
      older = nodeHash(sibling, older);
      newer = nodeHash(sibling, newer);
      // A node on the tree's right edge has no sibling in the levels where it is a left child.
      while (!isOdd(position) && position !== 0n) {
        position >>= 1n;
        last >>= 1n;
      }
    } else {
      newer = nodeHash(newer, sibling);
    }
    position >>= 1n;
    last >>= 1n;
  }
  return last === 0n ? { older, newer } : null;
}

/**
 * Whether the proof shows the leaf at this index, in the tree of this size and root.
 * @param {bigint} index
 * @param {bigint} size
 * @param {Bytes} leaf
 * @param {Bytes[]} proof
 * @param {Bytes} root
 */
export function provesInclusion(index, size, leaf, proof, root) {
  if (index >= size) return false;
  const roots = climb(index, size - 1n, proof, leafHash(leaf));
  return roots !== null && equal(roots.newer, root);
}

/** @typedef {{seq: number, root: Bytes}} TreeHead the size and the root of a records tree */

/**
 * Whether the proof shows that the newer tree starts with the older one's leaves.
 * @param {{seq: number | bigint, root: Bytes}} older
 * @param {{seq: number | bigint, root: Bytes}} newer
 * @param {Bytes[]} proof
 */
export function provesConsistency(older, newer, proof) {
  const oldSize = BigInt(older.seq);
  const newSize = BigInt(newer.seq);
  if (oldSize > newSize) return false;
  if (oldSize === 0n && !equal(older.root, emptyRoot)) return false;
  if (oldSize === newSize) return proof.length === 0 && equal(older.root, newer.root);
  if (oldSize === 0n) return proof.length === 0;
  if (proof.length === 0) return false;

  // The climb starts at the older tree's last full subtree. If that is the whole tree, the proof leaves its root out.
  const isPowerOfTwo = (oldSize & (oldSize - 1n)) === 0n;
  const [start, ...siblings] = isPowerOfTwo ? [older.root, ...proof] : proof;
  let position = oldSize - 1n;
  let last = newSize - 1n;
  while (isOdd(position)) {
    position >>= 1n;
    last >>= 1n;
  }
  const roots = climb(position, last, siblings, start);
  return roots !== null && equal(roots.older, older.root) && equal(roots.newer, newer.root);
}
