// Findings and verdicts (1.2, 7.1).

/** @import { Failure } from './errors.js' */
/** @import { causes } from './wording.js' */

/**
 * A cause tells apart the findings of one reason that call for different next steps.
 * @typedef {keyof typeof causes} Cause
 */

/**
 * @typedef {object} Finding
 * @property {string} reason
 * @property {Cause} [cause]
 * @property {string} detail what was found, in a sentence or two
 * @property {string} [advice] what to do about it
 * @property {number} [first] the first of the records that it is about
 * @property {number} [last] the last of them
 * @property {string} [machine] in the audit of a fleet, the machine that it is about
 * @property {string} [pack] in the audit of a fleet, the name of the file that it is about
 */

/**
 * The exit code is the command's: 0 for ok, 1 if the evidence is wrong, 2 for no verdict, and 3 for not established.
 * @typedef {{ok: boolean, exit: 0 | 1 | 2 | 3, reason?: string, findings: Finding[]}} Verdict
 */

const wrong = [
  'erased',
  'truncated',
  'rewritten',
  'never-anchored',
  'bad-proof',
  'broken-link',
  'after-close',
  'late',
  'unanchored',
  'silent',
  'withheld',
];
const notEstablished = ['stale', 'untrusted', 'unreachable', 'declared', 'partial'];
/** The reasons of an audit, the gravest first. Only the audit of a fleet goes on after an error (9.8). */
const gravity = [...wrong, 'error', ...notEstablished];

/**
 * Whether a finding of an audit says that the evidence is wrong.
 * @param {Finding} finding
 */
export const saysWrong = ({ reason }) => wrong.includes(reason);

/**
 * Returns a verdict's place among others. The gravest has the lowest, and ok the highest.
 * @param {Verdict} ranked
 */
export const rankOf = ({ reason }) => (reason ? gravity.indexOf(reason) : gravity.length);

/**
 * Sorts the findings by gravity, and takes the verdict from the gravest.
 * The reasons of the local check (2.5) have no gravity, and keep their order.
 * @param {Finding[]} found
 * @returns {Verdict}
 */
export function verdict(found) {
  const findings = [...found].sort((a, b) => gravity.indexOf(a.reason) - gravity.indexOf(b.reason));
  if (findings.length === 0) return { ok: true, exit: 0, findings };
  const { reason } = findings[0];
  if (reason === 'error') return { ok: false, exit: 2, reason, findings };
  return { ok: false, exit: notEstablished.includes(reason) ? 3 : 1, reason, findings };
}

/**
 * @param {string} detail
 * @returns {Verdict}
 */
export const noVerdict = (detail) => ({ ok: false, exit: 2, reason: 'error', findings: [{ reason: 'error', detail }] });

/**
 * Turns a failed check of a lookup or a receipt into a finding.
 * @param {Failure} failure
 * @param {string} subject
 * @returns {Finding}
 */
export function findingOf({ kind, message }, subject) {
  return kind === 'untrusted'
    ? { reason: 'untrusted', cause: 'policy', detail: `${subject} cannot be trusted under this policy: ${message}.` }
    : { reason: 'bad-proof', detail: `${subject} does not hold: ${message}.` };
}

/**
 * Writes a number, as in "1,204".
 * @param {number} n
 */
export const formatNumber = (n) => n.toLocaleString('en-US');

/**
 * Writes a number with its noun, as in "1 record" or "2 records".
 * @param {number} n
 * @param {string} noun
 */
export const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? '' : 's'}`;

/**
 * Names some records, as in "record 3" or "records 3 to 5".
 * @param {number} first
 * @param {number} last
 */
export const formatRecords = (first, last) =>
  first === last ? `record ${formatNumber(first)}` : `records ${formatNumber(first)} to ${formatNumber(last)}`;

/** The note on evidence that has time stamps (12.5). */
export const uncheckedStamps =
  "The evidence has a notary's time stamps, which this page has not checked. Its times are the witnesses' alone. " +
  'To check the stamps, use "anchorlog audit --tsa-roots".';
