// The hashes that a batch of lines adds to a records tree (1.4), by WebCrypto.
//
// A worker runs these functions from their own text, which workerScript gives. So they can use each other, and nothing else of the page.

/** @import { Bytes } from './bytes.js' */

/**
 * @typedef {object} Batch
 * @property {Bytes} bytes the lines, one after the other, without their LFs
 * @property {number[]} lengths that of each line
 * @property {number[]} positions where each line's leaf is expected in the tree, from 0 and rising
 */

/**
 * A line's subtree is the largest full subtree that ends with its leaf, and has leaves of this batch only.
 * For lines at the positions 3, 4, 5, 6 and 7, those have 1, 1, 2, 1 and 4 leaves.
 * @typedef {object} Digests
 * @property {Bytes} hashes 32 bytes for each line: its hash
 * @property {Bytes} roots 32 bytes for each line: the root of its subtree
 * @property {number[]} leaves for each line, how many leaves its subtree has
 */

/**
 * Hashes one input for each of some lines, and puts the result in that line's 32 bytes of the output.
 * It asks for all before it waits for any, which in Firefox takes a quarter of the time.
 * @param {number[]} lines
 * @param {(line: number) => Bytes} inputOf may reuse its bytes, since WebCrypto copies them before it returns
 * @param {Bytes} output
 */
async function digestEach(lines, inputOf, output) {
  const subtle = crypto.subtle;
  const digests = await Promise.all(lines.map((line) => subtle.digest('SHA-256', inputOf(line))));
  lines.forEach((line, i) => output.set(new Uint8Array(digests[i]), 32 * line));
}

/**
 * Hashes the lines, then their leaves, and then the tree above those, a level at a time.
 * @param {Batch} batch
 * @returns {Promise<Digests>}
 */
export async function digestBatch({ bytes, lengths, positions }) {
  const all = lengths.map((_, line) => line);
  const starts = [0];
  for (const line of all) starts.push(starts[line] + lengths[line]);
  const hashes = new Uint8Array(32 * all.length);
  await digestEach(all, (line) => bytes.subarray(starts[line], starts[line + 1]), hashes);

  const roots = new Uint8Array(32 * all.length);
  const leaf = new Uint8Array(1 + 32);
  const node = new Uint8Array(1 + 64);
  node[0] = 1;
  /** @param {number} line */
  function leafOf(line) {
    for (let i = 0; i < 32; i++) leaf[1 + i] = hashes[32 * line + i];
    return leaf;
  }
  /**
   * @param {number} left
   * @param {number} right
   */
  function nodeOf(left, right) {
    for (let i = 0; i < 32; i++) {
      node[1 + i] = roots[32 * left + i];
      node[33 + i] = roots[32 * right + i];
    }
    return node;
  }
  await digestEach(all, leafOf, roots);

  const leaves = all.map(() => 1);
  let level = all;
  for (let size = 2; level.length > 0; size *= 2) {
    const endsSubtree = (/** @type {number} */ line) => (positions[line] + 1) % size === 0;
    // Positions rise, so if the first of these lines is in its place, then all are.
    const hasAllLeaves = (/** @type {number} */ line) => line + 1 >= size && positions[line + 1 - size] === positions[line] + 1 - size;
    level = level.filter((line) => endsSubtree(line) && hasAllLeaves(line));
    await digestEach(level, (line) => nodeOf(line - size / 2, line), roots);
    for (const line of level) leaves[line] = size;
  }
  return { hashes, roots, leaves };
}

/**
 * Answers the page, in a worker.
 * @param {MessageEvent<{number: number, batch: Batch}>} event
 */
async function answer({ data: { number, batch } }) {
  try {
    const digests = await digestBatch(batch);
    postMessage({ number, digests }, { transfer: [digests.hashes.buffer, digests.roots.buffer] });
  } catch (error) {
    postMessage({ number, error: String(error) });
  }
}

/** All that a worker runs. */
export const workerScript = `'use strict';
${digestEach}
${digestBatch}
onmessage = ${answer};
addEventListener('messageerror', () => postMessage({ error: 'a batch did not arrive' }));
`;
