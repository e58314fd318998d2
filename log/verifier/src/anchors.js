// What an audit is given, what it reports (7.1), and its lookups (7.2).

/** @import { Cosigner } from './checkpoint.js' */
/** @import { Answer, Lookup } from './lookup.js' */
/** @import { Policy } from './policy.js' */
/** @import { Finding } from './verdict.js' */
import { rawToText, toBase64 } from './bytes.js';
import { Failure, attempt } from './errors.js';
import { verifyLookup } from './lookup.js';
import { formatTime } from './time.js';
import { findingOf } from './verdict.js';

/**
 * @typedef {object} Question
 * @property {Policy} policy
 * @property {string[]} ids
 * @property {number} now
 * @property {number} asOf
 * @property {bigint | null} maxLag
 * @property {bigint | null} maxSilence
 * @property {boolean} strict
 * @property {Set<number>} acceptBreaks
 * @property {boolean} plain
 */

/**
 * @typedef {{first: number, last: number, by: string, log: string, index: bigint}} Range
 * @typedef {{index: bigint, records: number, root: string, closed: boolean}} LatestFacts
 * @typedef {{install: string, log: string, asOf: string, cosigners: Cosigner[], latest: LatestFacts | null}} Anchor
 */

/**
 * @typedef {object} Report
 * @property {Finding[]} findings
 * @property {string[]} notes
 * @property {number} records
 * @property {number} anchored
 * @property {number} unanchored
 * @property {number} matched
 * @property {string} [asOf]
 * @property {boolean} closed
 * @property {string} [lastStatement]
 * @property {{file: string, fileSha256: string}} [chain] the file in a pack that was read
 * @property {Anchor[]} anchors
 * @property {Range[]} ranges
 * @property {{record: number, seconds: number, exact: boolean}} [longestLag]
 * @property {boolean} wholeHistory
 * @property {{number: number, text: string}} [disclosed]
 * @property {boolean} [linksChecked]
 */

/** @param {string} id @param {string} origin */
export const describe = (id, origin) => `${id.slice(0, 8)}… in ${rawToText(origin)}`;

/** @param {Answer} answer @returns {Anchor} */
function anchorOf({ id, origin, asOf, cosigners, latest }) {
  const facts = latest && { index: latest.index, records: latest.seq, root: toBase64(latest.root), closed: latest.closed };
  return { install: id, log: rawToText(origin), asOf: formatTime(asOf), cosigners, latest: facts };
}

/** @returns {Report} */
export function emptyReport() {
  return { findings: [], notes: [], records: 0, anchored: 0, unanchored: 0, matched: 0, closed: false, anchors: [], ranges: [], wholeHistory: false };
}

/**
 * Tells a wrong id from a wrong policy.
 * @param {string} id @param {string} origin @param {string[]} ids all that were given @param {string[]} installs those of the evidence
 * @returns {Finding}
 */
function missingLookup(id, origin, ids, installs) {
  if (installs.includes(id)) {
    const detail = `The evidence is about the install ${id.slice(0, 8)}…, but has no lookup from the log ${rawToText(origin)}, which your policy names.`;
    return { reason: 'untrusted', cause: 'other-log', detail };
  }
  const detail = `The evidence has no lookup for ${describe(id, origin)}.`;
  if (installs.length === 0) return { reason: 'untrusted', cause: 'no-lookups', detail };
  if (ids.some((given) => installs.includes(given))) return { reason: 'untrusted', cause: 'missing-install', detail };
  // Only the start of the other id is shown, so that nobody copies it into the form.
  return { reason: 'untrusted', cause: 'other-install', detail: `${detail} It names the install ${installs[0].slice(0, 8)}… instead.` };
}

/**
 * Starts the report.
 * @param {Question} question
 * @param {(id: string, origin: string) => Promise<Lookup | undefined>} find
 * @param {string[]} installs those for which the evidence has any lookup
 */
export async function checkLookups({ policy, ids, now, asOf }, find, installs) {
  const report = emptyReport();
  /** @type {Answer[]} */
  const answers = [];
  for (const id of ids) {
    for (const origin of policy.logs.keys()) {
      const answer = await attempt(async () => {
        const lookup = await find(id, origin);
        return lookup && verifyLookup(lookup, id, origin, policy, now);
      });
      if (!answer) report.findings.push(missingLookup(id, origin, ids, installs));
      else if (answer instanceof Failure) report.findings.push(findingOf(answer, `The lookup for ${describe(id, origin)}`));
      else answers.push(answer);
    }
  }
  const allVerified = report.findings.length === 0;
  const oldest = answers.reduce((time, answer) => Math.min(time, answer.asOf), Infinity);
  if (allVerified) report.asOf = formatTime(oldest);
  if (oldest < asOf) {
    const detail = `The evidence speaks only up to ${formatTime(oldest)}, and you asked for ${formatTime(asOf)} or later.`;
    report.findings.push({ reason: 'stale', detail });
  }
  const current = report.findings.length === 0;
  const series = answers.flatMap(({ latest, ...answer }) => (latest ? [{ ...answer, latest }] : []));
  const unused = ids.filter((id) => !series.some((one) => one.id === id));
  if (current && series.length === 0) {
    for (const id of ids) report.findings.push({ reason: 'never-anchored', detail: `No log of the policy has a statement of ${id}.` });
  } else if (current) {
    for (const id of unused) report.notes.push(`The install ${id.slice(0, 8)}… has made no statement, as when a key is replaced before it is used.`);
  }
  report.closed = allVerified && series.length > 0 && series.every(({ latest }) => latest.closed);
  report.anchors = answers.map(anchorOf);
  report.anchored = series.reduce((most, { latest }) => Math.max(most, latest.seq), 0);
  return { report, series, current, allVerified, oldest, unused };
}
