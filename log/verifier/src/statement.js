// Statements (4.1, 4.2).

/** @import { Bytes } from './bytes.js' */
import { equal, fromHex, fromRaw, isUTF8, toHex, toRaw } from './bytes.js';
import { signatureStart } from './checkpoint.js';
import { falseUnless, malformedUnless } from './errors.js';
import { Cursor, exactBase64, exactCount, exactHash, exactHex } from './exact.js';
import { emptyRoot, leafHash } from './merkle.js';
import { keyID, keyTypes } from './policy.js';
import { verifyInstall } from './signatures.js';

/**
 * @typedef {object} Statement
 * @property {string} id the install's public key, in hex
 * @property {number} seq how many records it covers
 * @property {Bytes} root of the tree of those records
 * @property {Bytes | null} head the hash of the last of them, unless the install keeps that private
 * @property {string | null} log the raw origin of its log, in an install's first statement only
 * @property {Bytes | null} prev the leaf hash of the statement before it, in every other
 * @property {Bytes[]} proof that its tree extends that statement's
 * @property {boolean} closed whether it ends its series
 * @property {Bytes} hash its leaf hash
 */

export const statementStart = 'anchorlog/install/v1/';

/**
 * Parses a statement and verifies its signature. Whether a log accepted it is another matter (4.3).
 * @param {Bytes} leaf
 * @returns {Promise<Statement>}
 */
export async function openStatement(leaf) {
  malformedUnless(leaf.length <= 4096, 'the statement is longer than 4,096 bytes');
  const cursor = new Cursor(toRaw(leaf));
  const id = exactHex(cursor.required(statementStart));
  const seq = exactCount(cursor.line());
  const root = exactHash(cursor.line());
  const headHex = cursor.optional('head ');
  const head = headHex === null ? null : fromHex(exactHex(headHex));
  malformedUnless(seq > 0 || (!head && equal(root, emptyRoot)), 'the statement has no records, but a root or a head');
  const log = cursor.optional('log ');
  if (log !== null) {
    malformedUnless(/^[ -\xff]+$/.test(log) && isUTF8(fromRaw(log)), "the statement's origin is not text");
  }
  const prev = log === null ? exactHash(cursor.required('prev ')) : null;
  const proof = prev ? cursor.hashes('proof ', Infinity) : [];
  const close = cursor.optional('close');
  malformedUnless(!close, 'the statement has more than "close" on that line');
  const text = leaf.subarray(0, cursor.at);
  cursor.expect('');

  const name = statementStart + id;
  const key = fromHex(id);
  const signed = exactBase64(cursor.required(`${signatureStart}${name} `));
  // The line has 4 bytes of key id, and 64 of signature.
  const isOwnLine = signed.length === 68 && toHex(signed.subarray(0, 4)) === keyID(name, keyTypes.log, key);
  malformedUnless(isOwnLine, "the statement's signature line is not its install's");
  malformedUnless(cursor.rest() === '', "something follows the statement's signature");
  falseUnless(await verifyInstall(key, signed.subarray(4), text), "the statement's signature is false");
  return { id, seq, root, head, log, prev, proof, closed: close !== null, hash: leafHash(leaf) };
}
