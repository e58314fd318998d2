// The top of a report: what it comes to in plain words, the findings, and what to do next.

/** @import { Outcome } from './check.js' */
/** @import { Finding } from './verdict.js' */
import { html, list } from './dom.js';
import { count, figure } from './verdict.js';
import { wordingOf } from './wording.js';

/** By exit code. */
const classes = [['good', 'OK'], ['bad', 'Failed'], ['none', 'No verdict'], ['slow', 'Not established']];

/** @param {Outcome} outcome */
const isAudit = ({ evidence }) => evidence?.kind === 'pack' || evidence?.kind === 'disclosure';

/** @param {Outcome} outcome that is ok */
function whatHoldsPlainly({ evidence, disclosed, statement, matched = 0, unanchored = 0 }) {
  if (disclosed) return 'The one record shown below has not been changed since it was registered. No other record was checked.';
  if (evidence?.kind === 'receipt') {
    const what = statement ? `a machine reported having ${count(statement.records, 'record')}` : 'an entry was registered';
    return `This proof is genuine: ${what}. No record was checked.`;
  }
  if (matched === 0) return 'This machine had registered no records, and none was handed over.';
  const held = matched === 1
    ? 'The one record that this machine had registered is here, and has not been changed since.'
    : `The ${figure(matched)} records that this machine had registered are all here, and have not been changed since.`;
  return unanchored > 0 ? `${held} Nothing vouches for the ${count(unanchored, 'record')} after that.` : held;
}

/** @param {Outcome} outcome */
function opening(outcome) {
  if (outcome.ok) return whatHoldsPlainly(outcome);
  const { meaning } = wordingOf(outcome.findings[0]);
  return outcome.exit === 3 ? `${meaning} This accuses nobody.` : meaning;
}

/** When the install was last heard from. Records made after that could be deleted unseen (7.1). @param {Outcome} outcome of an audit */
function activity({ asOf, closed, anchored, anchors = [], lastStatement }) {
  const when = lastStatement ? `by ${lastStatement}` : 'at an unknown time';
  if (!asOf) return 'The last statement is unknown.';
  if (closed) return `The install closed ${when}.`;
  if (anchored) return `The install made its last statement ${when}.`;
  return `The install has anchored nothing${anchors.some(({ latest }) => latest) ? `, and made its last statement ${when}` : ''}.`;
}

/** @param {Outcome} outcome that is ok */
function whatHolds({ evidence, statement, index, time, disclosed, ranges = [], asOf, matched = 0, unanchored = 0 }) {
  if (disclosed) return `Record ${figure(disclosed.number)} is as anchored, and existed by ${ranges[0].by}.`;
  if (evidence?.kind === 'pack') {
    return `${unanchored ? 'As' : 'Complete as'} of ${asOf}: ${count(matched, 'record')} as anchored, ${figure(unanchored)} unanchored.`;
  }
  const what = statement ? `A statement of ${count(statement.records, 'record')}` : 'The leaf';
  return `${what} is in the log at index ${index}, ${time ? `witnessed by ${time}` : 'with no witnessed time'}.`;
}

/** @param {Finding} finding */
const findingText = ({ reason, detail }) => html('span', {}, reason !== 'error' && html('strong', {}, reason + ': '), detail);

/** It is never empty. @param {Outcome} outcome */
function nextSteps({ ok, findings, evidence, unanchored, closed }) {
  if (!ok) return [...new Set(findings.map((finding) => wordingOf(finding).advice))];
  const file = 'Print or save this report, and file it with the evidence and the policy.';
  if (evidence?.kind === 'receipt') return ['To check the records themselves, ask their owner for a pack.', file];
  if (evidence?.kind === 'disclosure') return ['If the other records matter, ask the owner for a pack.', file];
  return [
    !!unanchored && 'Do not rely on the unanchored records yet. If they matter, ask the owner to anchor them, and to send a new pack.',
    closed
      ? 'If the machine was still at work after it closed, ask the owner for its newer id and records.'
      : 'If the machine was at work after its last statement, ask the owner for the records of that time.',
    file,
  ];
}

/** @param {Outcome} outcome */
export function banner(outcome) {
  const { ok, exit, findings } = outcome, [look, word] = classes[exit];
  return html('section', { id: 'verdict', class: `card ${look}` },
    html('h2', {}, word),
    html('p', { id: 'opening' }, opening(outcome)),
    html('p', { id: 'summary' }, ok ? whatHolds(outcome) : findingText(findings[0]), isAudit(outcome) && ' ' + activity(outcome)),
    findings.length > 1 && list(findings.slice(1).map(findingText)),
    html('div', { id: 'next' }, html('h3', {}, 'What to do'), list(nextSteps(outcome))));
}
