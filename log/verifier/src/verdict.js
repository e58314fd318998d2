// Findings and verdicts (1.2, 7.1).

/** @import { Failure } from './errors.js' */
/** @import { causes } from './wording.js' */

/**
 * @typedef {keyof typeof causes} Cause tells apart the findings of one reason that call for different steps
 * @typedef {{reason: string, cause?: Cause, detail: string, advice?: string, first?: number, last?: number}} Finding
 * @typedef {{ok: boolean, exit: 0 | 1 | 2 | 3, reason?: string, findings: Finding[]}} Verdict
 */

const wrong = ['erased', 'truncated', 'rewritten', 'never-anchored', 'bad-proof', 'broken-link', 'after-close', 'late', 'unanchored', 'silent'];
const notEstablished = ['stale', 'untrusted', 'unreachable'];
const gravity = [...wrong, ...notEstablished];

/** Reasons that have no gravity, which are those of the local check, keep their order. @param {Finding[]} found @returns {Verdict} */
export function verdict(found) {
  const findings = [...found].sort((a, b) => gravity.indexOf(a.reason) - gravity.indexOf(b.reason));
  if (findings.length === 0) return { ok: true, exit: 0, findings };
  const { reason } = findings[0];
  return { ok: false, exit: notEstablished.includes(reason) ? 3 : 1, reason, findings };
}

/** @param {string} detail @returns {Verdict} */
export const noVerdict = (detail) => ({ ok: false, exit: 2, reason: 'error', findings: [{ reason: 'error', detail }] });

/** @param {Failure} failure @param {string} subject @returns {Finding} */
export function findingOf({ kind, message }, subject) {
  return kind === 'untrusted'
    ? { reason: 'untrusted', cause: 'policy', detail: `${subject} cannot be trusted under this policy: ${message}.` }
    : { reason: 'bad-proof', detail: `${subject} does not hold: ${message}.` };
}

/** @param {number} n */
export const figure = (n) => n.toLocaleString('en-US');

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${figure(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} first @param {number} last */
export const span = (first, last) => (first === last ? `record ${figure(first)}` : `records ${figure(first)} to ${figure(last)}`);
