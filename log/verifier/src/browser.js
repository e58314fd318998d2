// Makes sure that this browser can do the job, so that what it lacks is never held against the evidence.

import { equal, fromHex, fromText } from './bytes.js';
import { Refusal, refuseUnless } from './errors.js';
import { sha256 } from './sha256.js';
import { verifyInstall } from './signatures.js';
import { gather } from './stream.js';
import { inflate } from './zip.js';

// The key is 7·B plus the point of order 2. Both signatures are of "anchorlog" and pass the equation
// with the cofactor; only the first passes the one without, which is the one specified (4.2).
const mixedKey = '359dbf604a3b3bedc20d5408b9d4770fbe52c922979b3178d02ab8d41c9c3a4e';
const validSignature =
  'd4b4f5784868c3020403246717ec169ff79e26608ea126a1ab69ee77d1b16712' +
  '0e63b59fdceb26c59e3e4239bd86b60c2fe20fd55882ab504d354b8c513b0e07';
const cofactorSignature =
  'c9a3f86aae465f0e56513864510f3997561fa2c9e85ea21dc2292309f3cd6022' +
  '6ae44b4448c9b78198e812bd58d347532662cb1862c1fb37304f6d2557032604';

const useAnotherBrowser = 'That says nothing about your evidence. Use a current browser, or the anchorlog command.';

/**
 * Whether the browser takes these bytes for a whole deflate stream.
 * @param {number[]} bytes
 */
async function inflates(bytes) {
  try {
    await gather(inflate(new Blob([Uint8Array.from(bytes)]), ''), 0);
    return true;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

async function checkEd25519() {
  /** @param {string} signature */
  const verify = (signature) => verifyInstall(fromHex(mixedKey), fromHex(signature), fromText('anchorlog'));
  const answers = await Promise.all([verify(validSignature), verify(cofactorSignature)]).catch(() => null);
  refuseUnless(answers, `This browser has no Ed25519, so it cannot check signatures. ${useAnotherBrowser}`);
  const [takesValid, takesCofactor] = answers;
  refuseUnless(
    takesValid && !takesCofactor,
    `This browser's Ed25519 does not follow the specified rules. ${useAnotherBrowser}`,
  );
}

/** Compares our SHA-256 with the browser's, on lengths that take each path through the padding. */
async function checkSHA256() {
  for (const length of [0, 55, 56, 64, 1000]) {
    const sample = Uint8Array.from({ length }, (_, i) => i * 31);
    const ours = sha256(sample);
    const browsers = new Uint8Array(await crypto.subtle.digest('SHA-256', sample));
    refuseUnless(equal(ours, browsers), `SHA-256 goes wrong in this browser. ${useAnotherBrowser}`);
  }
}

async function checkInflate() {
  const emptyStream = [3, 0];
  const canInflate = await inflates(emptyStream).catch(() => false);
  refuseUnless(canInflate, `This browser cannot unzip. ${useAnotherBrowser}`);
  const ignoresExtraByte = await inflates([...emptyStream, 0]);
  refuseUnless(!ignoresExtraByte, `This browser does not notice bytes that are hidden in a zip. ${useAnotherBrowser}`);
}

/** Throws a Refusal if the browser lacks something that the check needs, or gets it wrong. */
export async function checkBrowser() {
  refuseUnless(
    crypto.subtle,
    'Browsers keep their cryptography from a page that came over plain HTTP. Save this page and open it from your disk.',
  );
  await checkEd25519();
  await checkSHA256();
  await checkInflate();
}
