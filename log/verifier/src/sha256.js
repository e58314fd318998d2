// SHA-256 (FIPS 180-4). WebCrypto hashes a chain's records (digests.js), but it cannot stream, and takes a promise for each digest.
// This one is for the fingerprints of files, and for the few hashes of a proof or a root. browser.js holds it against the browser's.

/** @import { Bytes } from './bytes.js' */

/**
 * The first 64 primes, from which the standard derives its constants.
 * @type {number[]}
 */
const primes = [];
for (let n = 2; primes.length < 64; n++) {
  if (primes.every((prime) => n % prime !== 0)) primes.push(n);
}

/**
 * The first 32 bits of the fraction of a prime's square or cube root.
 * @param {number} prime
 * @param {bigint} degree
 */
function fraction(prime, degree) {
  // This finds the root times 2^32, one bit at a time.
  const scaledPrime = BigInt(prime) << (32n * degree);
  let root = 0n;
  for (let bit = 1n << 40n; bit > 0n; bit >>= 1n) {
    if ((root | bit) ** degree <= scaledPrime) root |= bit;
  }
  return Number(BigInt.asIntN(32, root));
}

const initial = Int32Array.from(primes.slice(0, 8), (prime) => fraction(prime, 2n));
const constants = Int32Array.from(primes, (prime) => fraction(prime, 3n));
/** The message schedule, which every block reuses. */
const w = new Int32Array(64);

/**
 * Mixes the 64 bytes at an offset into the state. The short names are those of the standard.
 * @param {Int32Array} state
 * @param {Bytes} bytes
 * @param {number} at
 */
function compress(state, bytes, at) {
  for (let i = 0; i < 16; i++, at += 4) {
    w[i] = (bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3];
  }
  for (let i = 16; i < 64; i++) {
    const x = w[i - 15];
    const y = w[i - 2];
    const s0 = ((x >>> 7) | (x << 25)) ^ ((x >>> 18) | (x << 14)) ^ (x >>> 3);
    const s1 = ((y >>> 17) | (y << 15)) ^ ((y >>> 19) | (y << 13)) ^ (y >>> 10);
    w[i] = (w[i - 16] + s0 + w[i - 7] + s1) | 0;
  }
  let a = state[0];
  let b = state[1];
  let c = state[2];
  let d = state[3];
  let e = state[4];
  let f = state[5];
  let g = state[6];
  let h = state[7];
  for (let i = 0; i < 64; i++) {
    const s1 = ((e >>> 6) | (e << 26)) ^ ((e >>> 11) | (e << 21)) ^ ((e >>> 25) | (e << 7));
    const s0 = ((a >>> 2) | (a << 30)) ^ ((a >>> 13) | (a << 19)) ^ ((a >>> 22) | (a << 10));
    const t1 = (h + s1 + (g ^ (e & (f ^ g))) + constants[i] + w[i]) | 0;
    const t2 = (s0 + ((a & b) | (c & (a | b)))) | 0;
    h = g;
    g = f;
    f = e;
    e = (d + t1) | 0;
    d = c;
    c = b;
    b = a;
    a = (t1 + t2) | 0;
  }
  state[0] += a;
  state[1] += b;
  state[2] += c;
  state[3] += d;
  state[4] += e;
  state[5] += f;
  state[6] += g;
  state[7] += h;
}

/** Hashes bytes that come in pieces. */
export class Hasher {
  #state = initial.slice();
  /** Holds the bytes that do not fill a block yet. */
  #block = new Uint8Array(64);
  #length = 0;

  /** @param {Bytes} bytes */
  add(bytes) {
    const block = this.#block;
    let held = this.#length % 64;
    this.#length += bytes.length;
    let at = 0;
    while (at < bytes.length) {
      if (held === 0 && at + 64 <= bytes.length) {
        compress(this.#state, bytes, at);
        at += 64;
        continue;
      }
      while (held < 64 && at < bytes.length) block[held++] = bytes[at++];
      if (held === 64) {
        compress(this.#state, block, 0);
        held = 0;
      }
    }
  }

  /**
   * Returns the digest, and starts afresh.
   * @returns {Bytes}
   */
  finish() {
    const block = this.#block;
    const state = this.#state;
    const held = this.#length % 64;
    // The padding is one bit, then zeros, and the length in bits in the last 8 bytes of a block.
    block.fill(0, held);
    block[held] = 0x80;
    if (held >= 56) {
      compress(state, block, 0);
      block.fill(0);
    }
    let bits = this.#length * 8;
    for (let i = 63; bits > 0; i--) {
      block[i] = bits % 256;
      bits = Math.floor(bits / 256);
    }
    compress(state, block, 0);
    const digest = new Uint8Array(32);
    for (let i = 0; i < 32; i++) digest[i] = state[i >> 2] >>> (24 - 8 * (i & 3));
    state.set(initial);
    this.#length = 0;
    return digest;
  }
}

const shared = new Hasher();

/** @param {...Bytes} parts */
export function sha256(...parts) {
  for (const part of parts) shared.add(part);
  return shared.finish();
}
