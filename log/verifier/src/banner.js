// The top of a report: what it comes to in plain words, the findings, and what to do next.

/** @import { Outcome } from './check.js' */
/** @import { Finding } from './verdict.js' */
import { html, list } from './dom.js';
import { gapHeadline } from './gapshow.js';
import { owedToHistory, underPolicy } from './historyshow.js';
import { formatCount, formatNumber } from './verdict.js';
import { wordingOf } from './wording.js';

/** The CSS class and the heading of a verdict, by its exit code. */
export const stylesByExit = [
  ['good', 'OK'],
  ['bad', 'Failed'],
  ['none', 'No verdict'],
  ['slow', 'Not established'],
];

/** After this many findings, the top of a report leaves those on gaps to their table. */
const mostGapFindings = 3;

/** @param {Outcome} outcome */
const isAudit = ({ evidence }) => evidence?.kind === 'pack' || evidence?.kind === 'disclosure';

/** @param {number} matched */
function heldInFull(matched) {
  if (matched === 1) return 'The one record that this machine had registered is here, and has not been changed since.';
  return `The ${formatNumber(matched)} records that this machine had registered are all here, and have not been changed since.`;
}

/**
 * Outside a fleet, only a period excuses a gap.
 * @param {number} shown
 * @param {number} omitted
 * @param {string | undefined} since
 */
function heldInPeriod(shown, omitted, since) {
  const older = `${formatCount(omitted, 'older record')} ${omitted === 1 ? 'is' : 'are'} not shown.`;
  if (shown === 0) return `This machine registered no records from ${since} on. ${older}`;
  return `Every record that this machine registered from ${since} on is here, and has not been changed. ${older}`;
}

/**
 * Says what was proved, using none of our terms.
 * @param {Outcome} outcome that is ok
 */
function whatHoldsPlainly({ evidence, disclosed, selection, statement, isRoster, since, matched = 0, omitted = 0, unanchored = 0 }) {
  if (isRoster) return "This is only a roster: an organisation's list of its machines. No machine was checked.";
  if (selection) {
    return (
      `The ${formatNumber(selection.length)} selected records have not been changed since they were registered. ` +
      'Their owner chose them, and the selection is not proved complete. No other record was checked.'
    );
  }
  if (disclosed) {
    return 'The one record shown below has not been changed since it was registered. No other record was checked.';
  }
  if (evidence?.kind === 'receipt') {
    const what = statement
      ? `a machine reported having ${formatCount(statement.records, 'record')}`
      : 'an entry was registered';
    return `This proof is genuine: ${what}. No record was checked.`;
  }
  if (matched === 0) return 'This machine had registered no records, and none was handed over.';
  const held = omitted > 0 ? heldInPeriod(matched - omitted, omitted, since) : heldInFull(matched);
  return unanchored > 0 ? `${held} Nothing vouches for the ${formatCount(unanchored, 'record')} after that.` : held;
}

/**
 * The first sentence of a report, for a reader who is no engineer.
 * @param {Outcome} outcome
 */
function opening(outcome) {
  if (outcome.ok) return whatHoldsPlainly(outcome);
  const { meaning } = wordingOf(outcome.findings[0]);
  return outcome.exit === 3 ? `${meaning} This accuses nobody.` : meaning;
}

/**
 * Says when the install was last heard from. Records made after that could be deleted unseen (7.1).
 * @param {Outcome} outcome of an audit
 */
function activity({ asOf, closed, anchored, anchors = [], lastStatement }) {
  const when = lastStatement ? `by ${lastStatement}` : 'at an unknown time';
  if (!asOf) return 'The last statement is unknown.';
  if (closed) return `The install closed ${when}.`;
  if (anchored) return `The install made its last statement ${when}.`;
  const hasStatement = anchors.some(({ latest }) => latest);
  if (hasStatement) return `The install has anchored nothing, and made its last statement ${when}.`;
  return 'The install has anchored nothing.';
}

/**
 * Says what was proved, with the figures and times.
 * @param {Outcome} outcome that is ok
 */
function whatHolds({ evidence, statement, index, time, policy, disclosed, ranges = [], asOf, matched = 0, omitted = 0, unanchored = 0 }) {
  if (evidence?.kind === 'disclosure' && !disclosed) {
    return `${formatCount(matched, 'selected record')} are as anchored, and existed by ${ranges.at(-1)?.by}.`;
  }
  if (disclosed) return `Record ${formatNumber(disclosed.number)} is as anchored, and existed by ${ranges[0].by}.`;
  if (evidence?.kind === 'pack') {
    const complete = omitted ? 'Complete for the period as' : 'Complete as';
    const held = `${formatCount(matched - omitted, 'record')} as anchored${omitted ? `, ${formatNumber(omitted)} not shown` : ''}`;
    return `${unanchored ? 'As' : complete} of ${asOf}: ${held}, ${formatNumber(unanchored)} unanchored.`;
  }
  const what = statement ? `A statement of ${formatCount(statement.records, 'record')}` : 'The leaf';
  const when = time ? `witnessed by ${time}${underPolicy(policy)}` : 'with no witnessed time';
  return `${what} is in the log at index ${index}, ${when}.`;
}

/** @param {Finding} finding */
const findingText = ({ reason, detail }) =>
  html('span', {}, reason !== 'error' && html('strong', {}, reason + ': '), detail);

/**
 * What the reader should do next. There is always at least one step.
 * @param {Outcome} outcome
 */
function nextSteps({ ok, findings, evidence, unanchored, closed, isRoster }) {
  if (!ok) return [...new Set(findings.map((finding) => wordingOf(finding).advice))];
  if (isRoster) return ['Choose "A whole fleet" at the top of the form, and add the packs of the machines.'];
  const fileIt = 'Print or save this report, and file it with the evidence and the policy.';
  if (evidence?.kind === 'receipt') return ['To check the records themselves, ask their owner for a pack.', fileIt];
  if (evidence?.kind === 'disclosure') return ['If the other records matter, ask the owner for a pack.', fileIt];
  return [
    !!unanchored &&
      'Do not rely on the unanchored records yet. If they matter, ask the owner to anchor them, and to send a new pack.',
    closed
      ? 'If the machine was still at work after it closed, ask the owner for its newer id and records.'
      : 'If the machine was at work after its last statement, ask the owner for the records of that time.',
    fileIt,
  ];
}

/** @param {Outcome} outcome */
export function banner(outcome) {
  const { ok, exit, findings } = outcome;
  const [cssClass, heading] = stylesByExit[exit];
  const limits = gapHeadline(outcome.since, outcome.omitted ?? 0);
  const gapStarts = new Set(outcome.gaps?.map(({ reason, first }) => `${reason} ${first}`));
  const others = findings.slice(1).filter(({ reason, first }, i) => i < mostGapFindings || !gapStarts.has(`${reason} ${first}`));
  const owed = owedToHistory([...(outcome.ranges ?? []), ...(outcome.anchors ?? [])]);
  const summary = ok ? whatHolds(outcome) : findingText(findings[0]);
  return html(
    'section',
    { id: 'verdict', class: `card ${cssClass}` },
    html('h2', {}, heading, outcome.isRoster && ': a roster, and no machine checked', limits),
    html('p', { id: 'opening' }, opening(outcome)),
    html('p', { id: 'summary' }, summary, isAudit(outcome) && ' ' + activity(outcome)),
    owed.length > 0 && html('p', { id: 'owed' }, owed.join(' ')),
    others.length > 0 && list(others.map(findingText)),
    others.length < findings.length - 1 && html('p', {}, 'The table of gaps below has more.'),
    html('div', { id: 'next' }, html('h3', {}, 'What to do'), list(nextSteps(outcome))),
  );
}
