// Signatures, by WebCrypto (3.4, 4.2). The rules on which browsers differ are enforced here.

/** @import { Bytes } from './bytes.js' */
import { MiB, toHex, toRaw } from './bytes.js';
import { Refusal, refuseUnless } from './errors.js';

const fieldPrime = 2n ** 255n - 19n;
const groupOrder = 2n ** 252n + 27742317777372353535851937790883648493n;
/** The y coordinates of the points of small order. */
const smallOrder = [
  0n,
  1n,
  fieldPrime - 1n,
  0x05fc536d880238b13933c6d305acdfd5f098eff289f4c345b027b2c28f95e826n,
  0x7a03ac9277fdc74ec6cc392cfa53202a0f67100d760b3cba4fd84d3d706a17c7n,
];

/** @param {Bytes} bytes */
const littleEndian = (bytes) => BigInt('0x' + toHex(bytes.slice().reverse()));

/**
 * Whether a point is spelled canonically and is not of small order.
 * @param {Bytes} point
 */
function isSoundPoint(point) {
  const y = BigInt.asUintN(255, littleEndian(point));
  return y < fieldPrime && !smallOrder.includes(y);
}

/**
 * The keys that the browser has imported, by their bytes. A pack uses a few keys many times.
 * @type {Map<string, Promise<CryptoKey>>}
 */
const imported = new Map();

/**
 * @param {string} format
 * @param {string} algorithm
 * @param {Bytes} key
 */
function importKey(format, algorithm, key) {
  if (imported.size > 1024) imported.clear();
  const name = toRaw(key);
  const promise =
    imported.get(name) ?? crypto.subtle.importKey(/** @type {'raw'} */ (format), key, algorithm, false, ['verify']);
  imported.set(name, promise);
  return promise;
}

/**
 * Whether the signature's S is reduced, and the browser finds that the Ed25519 equation holds.
 * @param {Bytes} key
 * @param {Bytes} signature
 * @param {Bytes} message
 */
async function passesEquation(key, signature, message) {
  if (signature.length !== 64 || littleEndian(signature.subarray(32)) >= groupOrder) return false;
  try {
    return await crypto.subtle.verify('Ed25519', await importKey('raw', 'Ed25519', key), signature, message);
  } catch (error) {
    // Some browsers refuse to import bytes that are no point; others say false later.
    if (error instanceof DOMException && error.name === 'DataError') return false;
    throw error;
  }
}

/**
 * Verifies a signature by an install's key. A stranger chose that key, so a weak point makes the signature false.
 * @param {Bytes} id
 * @param {Bytes} signature
 * @param {Bytes} message
 */
export async function verifyInstall(id, signature, message) {
  return isSoundPoint(id) && isSoundPoint(signature.subarray(0, 32)) && passesEquation(id, signature, message);
}

/**
 * What came of verifying signatures by the policy's keys. Many receipts carry the same checkpoint.
 * @type {Map<string, Promise<boolean>>} by all that the result depends on
 */
const verified = new Map();
/** How many characters the names in that map have together. */
let verifiedSize = 0;

/**
 * Verifies a signature, unless the same one was verified for this key and message before.
 * @param {(key: Bytes, signature: Bytes, message: Bytes) => Promise<boolean>} verify
 * @param {Bytes} key whose length tells the algorithm
 * @param {Bytes} signature
 * @param {Bytes} message
 */
function verifyOnce(verify, key, signature, message) {
  const name = [key.length, signature.length, toRaw(key), toRaw(signature), toRaw(message)].join(' ');
  const known = verified.get(name);
  if (known) return known;
  if (verifiedSize > 16 * MiB) {
    verified.clear();
    verifiedSize = 0;
  }
  const result = verify(key, signature, message);
  verified.set(name, result);
  verifiedSize += name.length;
  // An error of the browser is no result, and the next check may go better.
  result.catch(() => verified.delete(name));
  return result;
}

/**
 * Verifies a signature by a key of the policy. The auditor chose that key, so a weak one throws a Refusal.
 * @param {Bytes} key
 * @param {Bytes} signature
 * @param {Bytes} message
 */
export function verifyEd25519(key, signature, message) {
  refuseUnless(
    isSoundPoint(key),
    'A key of the policy is a weak Ed25519 point, on which browsers disagree. Anybody could sign with it: take it out.',
  );
  return verifyOnce(passesEquation, key, signature, message);
}

/**
 * Imports an ML-DSA-44 key, or throws a Refusal if the browser cannot.
 * @param {Bytes} key
 */
export async function importMLDSA(key) {
  try {
    return await importKey('raw-public', 'ML-DSA-44', key);
  } catch {
    throw new Refusal(
      'The policy has a witness with an ML-DSA-44 key, which this browser cannot check. ' +
        'Use a newer browser, or the anchorlog command.',
    );
  }
}

/**
 * @param {Bytes} key
 * @param {Bytes} signature
 * @param {Bytes} message
 */
async function passesMLDSA(key, signature, message) {
  return signature.length === 2420 && crypto.subtle.verify('ML-DSA-44', await importMLDSA(key), signature, message);
}

/**
 * @param {Bytes} key
 * @param {Bytes} signature
 * @param {Bytes} message
 */
export const verifyMLDSA = (key, signature, message) => verifyOnce(passesMLDSA, key, signature, message);
