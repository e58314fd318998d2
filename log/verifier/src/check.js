// The way in: from a file and what the auditor typed to a verdict.

/** @import { AuditOptions, Report } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { HistoryFacts } from './historyshow.js' */
/** @import { Policy } from './policy.js' */
/** @import { ReceiptFacts } from './receipt.js' */
/** @import { Progress } from './stream.js' */
/** @import { Finding, Verdict } from './verdict.js' */
import { auditPack } from './audit.js';
import { checkBrowser } from './browser.js';
import { KiB, ordinaryText, readBlob, startsWith, toHex, toText } from './bytes.js';
import { auditDisclosure, disclosureLimit } from './disclosure.js';
import { refuseUnless, whyUnreadable } from './errors.js';
import { readPolicy } from './history.js';
import { describeHistory } from './historyshow.js';
import { openPack } from './pack.js';
import { keyTypes, originsOf, policyWarnings } from './policy.js';
import { judgeReceipt, receiptLimit } from './receipt.js';
import { sha256 } from './sha256.js';
import { importMLDSA } from './signatures.js';
import { fingerprint } from './stream.js';
import { formatTime, second } from './time.js';
import { parseDuration, parseTime } from './typed.js';
import { noVerdict, verdict } from './verdict.js';
import { wordingOf } from './wording.js';

/**
 * The form's fields, as the auditor typed them.
 * @typedef {object} Typed
 * @property {string} installs
 * @property {string} since
 * @property {string} asOf
 * @property {string} maxLag
 * @property {string} [timeMember]
 * @property {string} maxSilence
 * @property {string} acceptBreaks
 * @property {boolean} strict
 * @property {boolean} plain
 */

/** @typedef {'pack' | 'disclosure' | 'receipt'} Kind */

/**
 * What a report says of the check itself, so that somebody else can repeat it.
 * @typedef {object} Inputs
 * @property {{name: string, kind: Kind, sha256: string, file?: string, fileSha256?: string}} evidence
 * @property {string} policySha256
 * @property {HistoryFacts} [history]
 * @property {string} checkedAt
 * @property {Typed} given
 * @property {string[]} notes
 */

/**
 * All that the page shows and saves. Which members it has beside the verdict depends on the kind of evidence.
 * @typedef {Verdict & Partial<Report & ReceiptFacts & Inputs>} Outcome
 */

/**
 * Tells the kind of evidence from the file's first bytes and its name.
 * @param {File} file
 * @returns {Promise<Kind | null>} null if the file is not evidence
 */
export async function kindOf(file) {
  if (/\.(jsonl|log)$/i.test(file.name)) return null;
  const start = await readBlob(file.slice(0, KiB));
  const startsAsZip = startsWith(start, 'PK\x03\x04') || startsWith(start, 'PK\x05\x06');
  if (startsAsZip || /\.zip$/i.test(file.name)) return 'pack';
  const text = toText(ordinaryText(start)).trimStart();
  if (text.startsWith('anchorlog/disclosure/')) return 'disclosure';
  if (text.startsWith('c2sp.org/tlog-proof') || /\.tlog-proof$/i.test(file.name)) return 'receipt';
  return null;
}

/**
 * Splits a typed list at white space, commas and semicolons.
 * @param {string} text
 */
export const words = (text) => text.split(/[\s,;]+/).filter(Boolean);

/**
 * Reads a field that takes a time, and returns nanoseconds.
 * @param {string} text
 * @param {string} field its label
 * @param {number} now
 */
function parseTimeField(text, field, now) {
  const time = parseTime(text, now);
  refuseUnless(
    time !== null,
    `"${field}" takes a time with its zone, such as 2026-08-02 09:00 UTC, a date, such as 2026-08-02, ` +
      `or an age, such as 30d, not "${text}".`,
  );
  return time;
}

/**
 * Reads a field that takes an as-of time. Witnessed times are whole seconds, so the result is rounded up to one.
 * @param {string} text
 * @param {string} field its label
 * @param {number} now
 */
export function parseAsOf(text, field, now) {
  const time = parseTimeField(text.trim() || '15m', field, now);
  return Number((time + second - 1n) / second);
}

/**
 * Reads a field that takes a time or stays empty, and rounds the time down to a second.
 * @param {string} text
 * @param {string} field its label
 * @param {number} now
 */
export const parseOptionalTime = (text, field, now) => (text.trim() ? Number(parseTimeField(text, field, now) / second) : null);

/**
 * @param {string} text
 * @param {string} field its label
 * @returns {bigint | null} null if nothing was typed
 */
function parseLimit(text, field) {
  if (!text.trim()) return null;
  const limit = parseDuration(text);
  refuseUnless(limit, `"${field}" takes a duration above zero, such as 90s, 1h30m or 30d, not "${text}".`);
  return limit;
}

/**
 * @param {string} text
 * @param {string} [whose]
 */
export function parseIDs(text, whose = "An install's") {
  const ids = [...new Set(words(text.toLowerCase()))];
  for (const id of ids) {
    refuseUnless(
      /^[0-9a-f]{64}$/.test(id),
      `${whose} id is 64 characters from 0 to 9 and a to f, and "${id.slice(0, 80)}" is not.`,
    );
  }
  return ids;
}

/** @param {string} [typed] */
function parseTimeMember(typed = '') {
  const name = typed.trim();
  refuseUnless(/^[!-~]{0,64}$/.test(name), '"Time member" takes up to 64 ASCII characters with no space, such as time or @timestamp.');
  return name;
}

/**
 * @param {Policy} policy
 * @param {Typed} typed
 * @param {number} now
 * @returns {AuditOptions}
 */
export function parseOptions(policy, { installs, since, asOf, maxLag, timeMember, maxSilence, acceptBreaks, strict, plain }, now) {
  refuseUnless(originsOf(policy).length > 0, 'The policy names no log.');
  const ids = parseIDs(installs);
  refuseUnless(ids.length > 0, "Give the install's id. Take it from your own records, and not from the evidence.");
  // "1,204" could be one number or two, so it is refused.
  const couldGroupThousands = /\d,\d{3}(?!\d)/.test(acceptBreaks);
  const allNumbers = words(acceptBreaks).every((word) => /^[1-9]\d{0,14}$/.test(word));
  refuseUnless(
    !couldGroupThousands && allNumbers,
    `"Accepted breaks" takes record numbers with spaces between them, such as 17 1204, not "${acceptBreaks}".`,
  );
  return {
    policy,
    ids,
    now,
    strict,
    plain,
    since: parseOptionalTime(since, 'Since', now),
    asOf: parseAsOf(asOf, 'As of', now),
    maxLag: parseLimit(maxLag, 'Longest lag'),
    timeMember: parseTimeMember(timeMember),
    maxSilence: parseLimit(maxSilence, 'Longest silence'),
    acceptBreaks: new Set(words(acceptBreaks).map(Number)),
  };
}

/**
 * Judges a receipt, and then holds it against the rest of the form. The verdict on a receipt (4.5) takes no
 * id and no demands, but a green OK beside them would seem to say that they were met.
 * @param {File} file
 * @param {Policy} policy
 * @param {Typed} typed
 * @returns {Promise<Outcome>}
 */
async function judgeReceiptAsAsked(file, policy, { installs, since, asOf, maxLag, maxSilence, strict }) {
  const ids = parseIDs(installs);
  const outcome = await judgeReceipt(await readBlob(file.slice(0, receiptLimit + 1)), policy);
  if (!outcome.ok) return outcome;
  /** @type {Finding[]} */
  const findings = [];
  const install = outcome.statement?.install;
  if (ids.length > 0 && !ids.includes(install ?? '')) {
    const detail = install
      ? `The receipt is for a statement of the install ${install.slice(0, 8)}… instead.`
      : 'The receipt is not for a statement of any install.';
    findings.push({ reason: 'untrusted', cause: 'other-install', detail });
  }
  const demands = {
    Since: since.trim(),
    'As of': asOf.trim(),
    'Longest lag': maxLag.trim(),
    'Longest silence': maxSilence.trim(),
    Strict: strict,
  };
  for (const [field, demand] of Object.entries(demands)) {
    if (!demand) continue;
    const detail = `A receipt cannot show what you require under "${field}".`;
    findings.push({ reason: 'untrusted', cause: 'needs-pack', detail });
  }
  return { ...outcome, ...verdict(findings) };
}

/**
 * @param {File} file
 * @param {Kind} kind
 * @param {Policy} policy
 * @param {Typed} typed
 * @param {number} now
 * @param {Progress} progress
 * @returns {Promise<Outcome>}
 */
async function judge(file, kind, policy, typed, now, progress) {
  if (kind === 'receipt') return judgeReceiptAsAsked(file, policy, typed);
  const options = parseOptions(policy, typed, now);
  let report;
  if (kind === 'pack') {
    report = await auditPack(await openPack(file, progress), options);
  } else {
    refuseUnless(file.size <= disclosureLimit, 'The disclosure is over the limit of 72 MiB.');
    report = await auditDisclosure(await readBlob(file), options);
  }
  if (options.timeMember) report.timeMember = options.timeMember;
  // The empty verdict only puts its members first in the saved report.
  return { ...verdict([]), ...report, ...verdict(report.findings) };
}

/**
 * Says why there is no verdict, whatever was thrown.
 * @param {unknown} error
 */
export function explain(error) {
  const unfinished = `The check could not be finished (${error}). That says nothing about your evidence. Try the anchorlog command.`;
  return whyUnreadable(error) ?? unfinished;
}

/**
 * Reads the auditor's policy, or throws a Refusal.
 * @param {Bytes} policyBytes
 */
export async function openPolicy(policyBytes) {
  refuseUnless(policyBytes.length > 0, 'Give the policy that names the logs and witnesses that you trust.');
  const policy = await readPolicy(policyBytes);
  // A browser without ML-DSA refuses such a policy here, whether or not that witness has cosigned the evidence.
  const earlierWitnesses = policy.earlier.flatMap((earlier) => earlier.policy.witnesses);
  for (const { key } of [...policy.witnesses, ...earlierWitnesses]) {
    if (key.type === keyTypes.mldsa) await importMLDSA(key.key);
  }
  return policy;
}

/** @param {Finding} finding */
export const withAdvice = (finding) => ({ ...finding, advice: wordingOf(finding).advice });

/**
 * Checks a file of evidence. It never throws: whatever goes wrong becomes "no verdict".
 * @param {File | undefined} file
 * @param {Bytes} policyBytes
 * @param {Typed} typed
 * @param {number} now in seconds
 * @param {Progress} progress
 * @returns {Promise<Outcome>}
 */
export async function check(file, policyBytes, typed, now, progress) {
  try {
    await checkBrowser();
    refuseUnless(file, 'Choose a pack, a disclosure or a receipt.');
    const kind = await kindOf(file);
    refuseUnless(
      kind,
      `"${file.name}" is not a pack, a disclosure or a receipt. ` +
        'A chain alone proves nothing without its log: ask for a pack, which "anchorlog pack" makes.',
    );
    const policy = await openPolicy(policyBytes);
    const { chain, ...outcome } = await judge(file, kind, policy, typed, now, progress);
    return {
      ...outcome,
      findings: outcome.findings.map(withAdvice),
      notes: [...policyWarnings(policy), ...(outcome.notes ?? [])],
      evidence: { name: file.name, kind, sha256: await fingerprint(file, progress), ...chain },
      policySha256: toHex(sha256(policyBytes)),
      history: describeHistory(policy),
      checkedAt: formatTime(Math.floor(now)),
      given: typed,
    };
  } catch (error) {
    return noVerdict(explain(error));
  }
}

/**
 * Writes an index in full: as a number, or as a string where a JSON reader would round it.
 * @param {string} _name
 * @param {unknown} value
 */
function replaceBigInt(_name, value) {
  if (typeof value !== 'bigint') return value;
  return value < 2n ** 53n ? Number(value) : String(value);
}

/**
 * The text of a saved report.
 * @param {unknown} outcome
 */
export const toJSON = (outcome) => JSON.stringify(outcome, replaceBigInt, 2) + '\n';
