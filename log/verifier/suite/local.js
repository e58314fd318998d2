// The local check of a home (2.5).

/** @import { Bytes } from '../src/bytes.js' */
/** @import { Finding } from '../src/verdict.js' */
import { KiB, equal, fromText, hashFromHex, ordinaryText, readBlob, toHex, toText } from '../src/bytes.js';
import { Refusal } from '../src/errors.js';
import { Form, firstLink, lineLimit, parseSeal, prevHashOf, sealLimit } from '../src/form.js';
import { gapFileLimit, gapFileName, parseGaps } from '../src/gapfile.js';
import { sha256 } from '../src/sha256.js';
import { linesOf, piecesOf } from '../src/stream.js';
import { verdict } from '../src/verdict.js';
import { HomeGaps } from './homegaps.js';
import { meetsSchema } from './schema.js';

/**
 * @param {Bytes} secret
 * @param {string} message
 */
async function hmac(secret, message) {
  const key = await crypto.subtle.importKey('raw', secret, { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
  return new Uint8Array(await crypto.subtle.sign('HMAC', key, fromText(message)));
}

/**
 * Reads a home's key, which is 32 bytes or their hex. It returns null if the file is neither.
 * @param {Blob} file
 */
async function readKey(file) {
  const bytes = await readBlob(file.slice(0, KiB));
  if (bytes.length === 32) return bytes;
  const trimmed = toText(ordinaryText(bytes)).replace(/^\p{White_Space}+|\p{White_Space}+$/gu, '');
  return hashFromHex(trimmed);
}

/**
 * Reads a home's gaps. It returns null if their file is malformed.
 * @param {Partial<Record<string, Blob>>} home
 */
async function readGaps(home) {
  const file = home[gapFileName];
  if (!file || !home['audit.jsonl']) return [];
  try {
    return await parseGaps(file.size > gapFileLimit ? null : await readBlob(file));
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
}

/**
 * Checks a home's links, and then its seal.
 * @param {Partial<Record<string, Blob>>} home by file name
 * @param {boolean} schema whether each record is also held against the schema
 */
export async function checkHome(home, schema) {
  const { 'audit.jsonl': chain = new Blob(), 'chain-head.json': sealFile, 'redaction.key': keyFile } = home;
  /** @type {Finding[]} */
  const findings = [];
  const gapList = await readGaps(home);
  const gaps = new HomeGaps(gapList ?? []);
  const form = new Form(gapList ?? []);
  const checked = { hmac: false };
  let head = firstLink;
  let brokenAt = 0;
  /**
   * Returns the verdict, with one last finding if there is a reason.
   * @param {string} [reason]
   * @param {string} [detail]
   */
  const stop = (reason, detail = '') => ({
    ...verdict(reason ? [...findings, { reason, detail }] : findings),
    records: form.records,
    dropped: gaps.dropped || null,
    brokenAt: brokenAt || null,
    checked,
  });

  if (!gapList) return stop('gaps-unparseable');
  for await (const lines of linesOf(piecesOf(chain), lineLimit)) {
    for (const line of lines) {
      const prevHash = line.bytes && prevHashOf(line.bytes);
      if (!form.take(line, prevHash) || !line.bytes) continue;
      const detail = `record ${form.records}`;
      if (!gaps.justTaken && (!prevHash || !equal(prevHash, head))) {
        brokenAt ||= form.records;
        if (findings.length < 100) findings.push({ reason: 'prev-hash-mismatch', detail });
      }
      if (schema && findings.length < 100 && !meetsSchema(line.bytes)) findings.push({ reason: 'schema', detail });
      head = sha256(line.bytes);
      gaps.take(line.bytes);
    }
  }
  if (form.fault) return stop(form.fault.reason, `line ${form.fault.line}`);
  if (!gaps.recorded) findings.push({ reason: 'gaps-unrecorded', detail: '' });
  if (!sealFile && (form.records > 0 || form.halfWritten)) return stop('chain-head-missing');
  if (!sealFile) return stop(keyFile && 'chain-head-missing-on-initialized-home');

  const seal = parseSeal(await readBlob(sealFile.slice(0, sealLimit + 1)));
  if (!seal) return stop('chain-head-unparseable');
  const key = keyFile && (await readKey(keyFile));
  if (key === null) findings.push({ reason: 'key-unparseable', detail: '' });
  if (key) {
    checked.hmac = true;
    const sealKey = await hmac(key, 'signat-chain-head-v1');
    const expected = await hmac(sealKey, `${seal.seq}:${toHex(seal.headHash)}`);
    if (!equal(expected, seal.hmac)) findings.push({ reason: 'chain-head-forged', detail: '' });
  }
  if (seal.seq !== form.records || gaps.justTaken || !equal(seal.headHash, head)) return stop('chain-head-mismatch');
  return stop(form.halfWritten ? 'half-written-line' : undefined);
}
