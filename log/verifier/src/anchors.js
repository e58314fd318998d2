// What an audit is given, what it reports (7.1), and its lookups (7.2).

/** @import { Cosigner } from './checkpoint.js' */
/** @import { GapReport } from './gaps.js' */
/** @import { Answer, Latest, Lookup } from './lookup.js' */
/** @import { Policy } from './policy.js' */
/** @import { Finding } from './verdict.js' */
import { rawToText, toBase64 } from './bytes.js';
import { Failure, attempt } from './errors.js';
import { verifyLookup } from './lookup.js';
import { originsOf } from './policy.js';
import { formatTime } from './time.js';
import { findingOf } from './verdict.js';

/**
 * What the auditor gives and requires.
 * @typedef {object} AuditOptions
 * @property {Policy} policy
 * @property {string[]} ids every id that the chain has had
 * @property {number} now in seconds
 * @property {number} asOf the oldest as-of time that will do, in seconds
 * @property {number | null} since the start of the period that the auditor asks about, in seconds
 * @property {bigint | null} maxLag the longest that a record may have waited for its anchor, in nanoseconds
 * @property {string} [timeMember] the member that has a record's time, in place of ts
 * @property {bigint | null} maxSilence the longest time without a statement, in nanoseconds
 * @property {boolean} strict whether every record has to be anchored
 * @property {Set<number>} acceptBreaks the records whose link is known to be broken
 * @property {boolean} plain whether links are left unchecked
 */

/**
 * The records from first to last existed by a time, as the statement at an index of a log shows.
 * @typedef {{first: number, last: number, by: string, log: string, index: bigint, policy?: number}} Range
 */

/**
 * A verified lookup, and the latest statement in it, as the report gives them.
 * @typedef {object} Anchor
 * @property {string} install
 * @property {string} log
 * @property {string} asOf
 * @property {Cosigner[]} cosigners
 * @property {number} [policy] the number of the earlier policy that names them
 * @property {boolean} [ended] whether the lookup is final
 * @property {LatestFacts | null} latest
 */

/** @typedef {{index: bigint, records: number, root: string, closed: boolean}} LatestFacts */

/**
 * @typedef {object} Report
 * @property {Finding[]} findings
 * @property {string[]} notes remarks that do not bear on the verdict
 * @property {number} records how many the evidence has
 * @property {number} anchored the most records that a latest statement covers
 * @property {number} unanchored how many records follow those
 * @property {number} matched how many records, from the first, are shown to be as anchored
 * @property {string} [asOf] the oldest as-of time, if every lookup verified
 * @property {string} [timeMember] the member that the auditor named for the records' times
 * @property {string} [since] the start of the period, if the auditor named one
 * @property {number} [omitted] how many records the gaps hold
 * @property {GapReport[]} [gaps]
 * @property {boolean} closed whether every series is closed, or has moved
 * @property {string} [lastStatement] a time by which the most recent statement was in its log
 * @property {{file: string, fileSha256: string}} [chain] the file in a pack that was read
 * @property {Anchor[]} anchors
 * @property {Range[]} ranges
 * @property {{record: number, seconds: number, exact: boolean}} [longestLag]
 * @property {boolean} wholeHistory whether a pack has the receipt of every statement
 * @property {{bounded: boolean, seconds: number}} [resolution] how much later a time may be, because a pack lacks receipts
 * @property {{number: number, text: string}} [disclosed] the record that a disclosure proves
 * @property {{number: number, text: string}[]} [selection] the records, if it proves several
 * @property {boolean} [linksChecked]
 * @property {boolean} [isRoster] whether the chain is a fleet's, and so holds no machine's records
 */

/**
 * What steps 1 and 2 make of the lookups.
 * @typedef {object} VerifiedLookups
 * @property {Report} report the report so far
 * @property {(Answer & {latest: Latest})[]} series the lookups that verified and have a statement
 * @property {boolean} allVerified whether each id has a verified lookup from each log
 * @property {number} oldest the oldest as-of time of those that verified, or Infinity
 * @property {number} newest the newest, or -Infinity
 */

/**
 * What the lookups leave for the rest of the audit. They are current if all verified and are fresh enough, and only then
 * does an absence prove anything. An id is unused if no lookup shows a statement of it.
 * @typedef {VerifiedLookups & {current: boolean, unused: string[]}} CheckedLookups
 */

/** @typedef {(id: string, origin: string) => Promise<Lookup | undefined>} FindLookup gives a lookup from the evidence */

/**
 * Names an install and a log, for a finding's detail.
 * @param {string} id
 * @param {string} origin
 */
export const describeSeries = (id, origin) => `${id.slice(0, 8)}… in ${rawToText(origin)}`;

/**
 * @param {Answer} answer
 * @returns {Anchor}
 */
function anchorOf({ id, origin, asOf, cosigners, policy, isFinal, latest }) {
  const facts = latest && {
    index: latest.index,
    records: latest.seq,
    root: toBase64(latest.root),
    closed: latest.closed,
  };
  return { install: id, log: rawToText(origin), asOf: formatTime(asOf), cosigners, policy, ended: isFinal || undefined, latest: facts };
}

/** @returns {Report} */
export function emptyReport() {
  return {
    findings: [],
    notes: [],
    records: 0,
    anchored: 0,
    unanchored: 0,
    matched: 0,
    closed: false,
    anchors: [],
    ranges: [],
    wholeHistory: false,
  };
}

/**
 * The finding for a lookup that the evidence lacks. Its cause tells a wrong id from a wrong policy.
 * @param {string} id
 * @param {string} origin
 * @param {string[]} ids all that the auditor gave
 * @param {string[]} installs those for which the evidence has any lookup
 * @returns {Finding}
 */
function missingLookup(id, origin, ids, installs) {
  if (installs.includes(id)) {
    const detail =
      `The evidence is about the install ${id.slice(0, 8)}…, ` +
      `but has no lookup from the log ${rawToText(origin)}, which your policy names.`;
    return { reason: 'untrusted', cause: 'other-log', detail };
  }
  const detail = `The evidence has no lookup for ${describeSeries(id, origin)}.`;
  if (installs.length === 0) return { reason: 'untrusted', cause: 'no-lookups', detail };
  if (ids.some((given) => installs.includes(given))) return { reason: 'untrusted', cause: 'missing-install', detail };
  // Only the start of the other id is shown, so that nobody copies it into the form.
  const otherInstall = `It names the install ${installs[0].slice(0, 8)}… instead.`;
  return { reason: 'untrusted', cause: 'other-install', detail: `${detail} ${otherInstall}` };
}

/**
 * Steps 1 and 2: verifies the lookup of each id in each log of the policy, and starts the report.
 * @param {AuditOptions} options
 * @param {FindLookup} find
 * @param {string[]} installs those for which the evidence has any lookup
 * @param {(stale: Answer) => Promise<Answer>} [renew] may give an answer that is too old a later as-of time
 * @returns {Promise<VerifiedLookups>}
 */
export async function verifyLookups({ policy, ids, now, asOf, since }, find, installs, renew) {
  const report = emptyReport();
  if (since !== null) report.since = formatTime(since);
  // A lookup from before the period would excuse every record, and say nothing of the period.
  const demanded = Math.max(asOf, since ?? asOf);
  /** @type {Answer[]} */
  const answers = [];
  for (const id of ids) {
    for (const origin of originsOf(policy)) {
      const answer = await attempt(async () => {
        const lookup = await find(id, origin);
        return lookup && verifyLookup(lookup, id, origin, policy, now);
      });
      if (!answer) {
        report.findings.push(missingLookup(id, origin, ids, installs));
      } else if (answer instanceof Failure) {
        report.findings.push(findingOf(answer, `The lookup for ${describeSeries(id, origin)}`));
      } else {
        answers.push(renew && answer.asOf < demanded ? await renew(answer) : answer);
      }
    }
  }
  const allVerified = report.findings.length === 0;

  const oldest = answers.reduce((time, answer) => Math.min(time, answer.asOf), Infinity);
  const newest = answers.reduce((time, answer) => Math.max(time, answer.asOf), -Infinity);
  if (allVerified) report.asOf = formatTime(oldest);
  if (oldest < demanded) {
    const detail = `The evidence speaks only up to ${formatTime(oldest)}, and you asked for ${formatTime(demanded)} or later.`;
    report.findings.push({ reason: 'stale', detail });
  }
  report.anchors = answers.map(anchorOf);
  const series = answers.flatMap(({ latest, ...answer }) => (latest ? [{ ...answer, latest }] : []));
  return { report, series, allVerified, oldest, newest };
}

/**
 * Returns the series that are neither closed nor have moved from an ended log to a newer one (11.4).
 * @template {{id: string, logHasEnded: boolean, latest: Latest}} S
 * @param {S[]} allSeries in the order of the policy's logs, for each id
 */
export function openSeries(allSeries) {
  return allSeries.filter(({ id, logHasEnded, latest }, i) => {
    const hasMoved = logHasEnded && allSeries.slice(0, i).some((newer) => newer.id === id && newer.latest.seq >= latest.seq);
    return !latest.closed && !hasMoved;
  });
}

/**
 * Step 3: requires a statement of some id, and says in the report what the latest statements cover.
 * @param {string[]} ids
 * @param {VerifiedLookups} verified
 * @returns {CheckedLookups}
 */
export function concludeLookups(ids, { report, series, allVerified, oldest, newest }) {
  const current = report.findings.length === 0;
  const unused = ids.filter((id) => !series.some((answer) => answer.id === id));
  if (current && series.length === 0) {
    for (const id of ids) {
      report.findings.push({ reason: 'never-anchored', detail: `No log of the policy has a statement of ${id}.` });
    }
  } else if (current) {
    for (const id of unused) {
      report.notes.push(
        `The install ${id.slice(0, 8)}… has made no statement, as when a key is replaced before it is used.`,
      );
    }
  }

  report.closed = allVerified && series.length > 0 && openSeries(series).length === 0;
  report.anchored = series.reduce((most, { latest }) => Math.max(most, latest.seq), 0);
  return { report, series, current, allVerified, oldest, newest, unused };
}

/**
 * Takes all three steps.
 * @param {AuditOptions} options
 * @param {FindLookup} find
 * @param {string[]} installs those for which the evidence has any lookup
 */
export async function checkLookups(options, find, installs) {
  return concludeLookups(options.ids, await verifyLookups(options, find, installs));
}
