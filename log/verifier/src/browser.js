// Makes sure that this browser can do the job, so that what it lacks is never held against the evidence.

import { equal, fromHex, fromText } from './bytes.js';
import { Refusal, readable } from './errors.js';
import { sha256 } from './sha256.js';
import { verifyInstall } from './signatures.js';
import { gather } from './stream.js';
import { inflate } from './zip.js';

// The key is 7·B plus the point of order 2. Both signatures are of "anchorlog" and pass the equation
// with the cofactor; only the first passes the one without, which is the one specified (4.2).
const mixedKey = '359dbf604a3b3bedc20d5408b9d4770fbe52c922979b3178d02ab8d41c9c3a4e';
const validSignature = 'd4b4f5784868c3020403246717ec169ff79e26608ea126a1ab69ee77d1b167120e63b59fdceb26c59e3e4239bd86b60c2fe20fd55882ab504d354b8c513b0e07';
const cofactorSignature = 'c9a3f86aae465f0e56513864510f3997561fa2c9e85ea21dc2292309f3cd60226ae44b4448c9b78198e812bd58d347532662cb1862c1fb37304f6d2557032604';

const instead = 'That says nothing about your evidence. Use a current browser, or the anchorlog command.';

/** @param {number[]} bytes */
async function inflates(bytes) {
  try {
    await gather(inflate(new Blob([Uint8Array.from(bytes)]), ''), 0);
    return true;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

export async function checkBrowser() {
  readable(crypto.subtle, 'Browsers keep their cryptography from a page that came over plain HTTP. Save this page and open it from your disk.');
  const verify = (/** @type {string} */ signature) => verifyInstall(fromHex(mixedKey), fromHex(signature), fromText('anchorlog'));
  const answers = await Promise.all([verify(validSignature), verify(cofactorSignature)]).catch(() => null);
  readable(answers, `This browser has no Ed25519, so it cannot check signatures. ${instead}`);
  readable(answers[0] && !answers[1], `This browser's Ed25519 does not follow the specified rules. ${instead}`);
  for (const length of [0, 55, 56, 64, 1000]) {
    const sample = Uint8Array.from({ length }, (_, i) => i * 31);
    readable(equal(sha256(sample), new Uint8Array(await crypto.subtle.digest('SHA-256', sample))), `SHA-256 goes wrong in this browser. ${instead}`);
  }
  const emptyStream = [3, 0];
  readable(await inflates(emptyStream).catch(() => false), `This browser cannot unzip. ${instead}`);
  readable(!(await inflates([...emptyStream, 0])), `This browser does not notice bytes that are hidden in a zip. ${instead}`);
}
