// An outcome, for a person to read.

/** @import { Anchor } from './anchors.js' */
/** @import { Outcome } from './check.js' */
/** @import { Cosigner } from './checkpoint.js' */
import { words } from './check.js';
import { card, facts, html, list } from './dom.js';
import { timelineCard } from './picture.js';
import { formatDuration } from './time.js';
import { count, figure, span } from './verdict.js';

const classes = [['good', 'OK'], ['bad', 'Failed'], ['none', 'No verdict'], ['slow', 'Not established']];
const longestShown = 20000;

/** @param {string | undefined} text */
const code = (text) => text && html('code', {}, text);

/** @param {Outcome} outcome that is ok */
function whatHolds({ evidence, statement, index, time, disclosed, ranges = [], asOf, matched = 0, unanchored = 0 }) {
  if (disclosed) return `Record ${figure(disclosed.number)} is as anchored, and existed by ${ranges[0].by}.`;
  if (evidence?.kind === 'pack') return `Complete as of ${asOf}: ${count(matched, 'record')} as anchored, ${figure(unanchored)} unanchored.`;
  const what = statement ? `A statement of ${count(statement.records, 'record')}` : 'The leaf';
  return `${what} is in the log at index ${index}, ${time ? `witnessed by ${time}` : 'with no witnessed time'}.`;
}

/** @param {Outcome} outcome */
function banner(outcome) {
  const { ok, exit, reason, findings } = outcome, [look, word] = classes[exit];
  return html('section', { id: 'verdict', class: `card ${look}` },
    html('h2', {}, ok || exit === 2 ? word : `${word}: ${reason}`),
    html('p', { id: 'summary' }, ok ? whatHolds(outcome) : findings[0].detail),
    exit === 3 && html('p', { class: 'quiet' }, 'Nothing here shows that the evidence is wrong, but it does not prove what you asked.'),
    findings.length > 1 && list(findings.slice(1).map((finding) => html('span', {}, html('strong', {}, finding.reason + ': '), finding.detail))));
}

/** @param {Cosigner[]} cosigners */
function cosignerList(cosigners) {
  return cosigners.length ? list(cosigners.map(({ name, key, time }) => html('span', {}, html('strong', {}, name), ` ${key}, at ${time}`))) : 'nobody';
}

/** @param {Anchor} anchor */
function anchorFacts({ install, log, asOf, cosigners, latest }) {
  const holds = latest ? `${count(latest.records, 'record')}, at index ${latest.index}${latest.closed ? '; the install has closed' : ''}` : 'nothing of this install';
  return facts([['Install', code(install)], ['Log', log], ['Holds', holds], ['As of', asOf], ['Cosigned by', cosignerList(cosigners)]]);
}

/** @param {Outcome} outcome */
function anchorCard({ anchors = [], log, statement, cosignatures }) {
  if (cosignatures) return card('Anchor', facts([['Install', code(statement?.install)], ['Log', log], ['Cosigned by', cosignerList(cosignatures)]]));
  return anchors.length > 0 && card(anchors.length > 1 ? 'Anchors' : 'Anchor', ...anchors.map(anchorFacts));
}

/** @param {{number: number, text: string}} disclosed */
function recordCard({ number, text }) {
  return card(`Record ${figure(number)}`, html('pre', { id: 'record' }, text.slice(0, longestShown)),
    text.length > longestShown && html('p', { class: 'quiet' }, `Only the first ${figure(longestShown)} characters are shown. The saved report has them all.`));
}

/** @param {Outcome} outcome */
function notProved({ evidence, given, asOf, records = 0, anchored = 0, unanchored, linksChecked, wholeHistory, ok }) {
  const kind = evidence?.kind, breaks = words(given?.acceptBreaks ?? '');
  return card('Not proved', list([
    kind === 'receipt' && 'That this statement counts, that it is the last, or that any chain matches it. A pack shows those.',
    kind === 'disclosure' && 'Anything about the other records of the chain.',
    !!unanchored && `Anything about ${span(anchored + 1, records)}, which no verified anchor covers.`,
    kind === 'pack' && asOf && `That nothing was anchored after ${asOf}.`,
    kind === 'pack' && 'That an unzip tool shows these same bytes. To read the records, unzip it, zip that folder again, and check that.',
    kind === 'pack' && !linksChecked && 'The links between records: none were checked.',
    kind === 'pack' && breaks.length > 0 && `The links of the records that you accepted as broken: ${breaks.join(', ')}.`,
    kind === 'pack' && ok && !wholeHistory && 'That the times are the earliest: the pack lacks some receipts.',
    'That the records are true, that the recorder saw everything, or that nothing changed before it was anchored.',
    kind === 'receipt' ? 'Whose id this is.' : "Whose id this is, or that the log's lookups are honest: that rests on a monitor or a witness that replays the log.",
  ]));
}

/** @param {Outcome} outcome */
function inputCard({ evidence, policySha256, checkedAt, given, longestLag }) {
  const asked = evidence?.kind === 'receipt' ? undefined : given;
  const lag = longestLag && `${longestLag.exact ? '' : 'at most '}${formatDuration(longestLag.seconds)}, for record ${figure(longestLag.record)}`;
  return card('This check', facts([
    ['Evidence', `${evidence?.name} (a ${evidence?.kind})`],
    ['Its SHA-256', code(evidence?.sha256)],
    ["Policy's SHA-256", code(policySha256)],
    ['Installs', code(asked && words(asked.installs).join(' '))],
    ['Asked', asked && [`as of ${asked.asOf.trim() || '15m'}`, asked.maxLag.trim() && `longest lag ${asked.maxLag}`, asked.strict && 'strict', asked.plain && 'plain'].filter(Boolean).join(', ')],
    ['Longest lag', lag],
    ['Checked at', `${checkedAt}, by this computer's clock`],
  ]));
}

/** @param {Outcome} outcome */
export function show(outcome) {
  const { evidence, disclosed, notes = [], statement, given } = outcome;
  if (!evidence) return [banner(outcome)];
  const ids = words(given?.installs.toLowerCase() ?? '');
  const stranger = statement && ids.length > 0 && !ids.includes(statement.install);
  return [
    banner(outcome),
    stranger && html('p', { class: 'notice' }, `This receipt is not of an install that you named, but of ${statement.install}.`),
    ...notes.map((note) => html('p', { class: 'notice' }, note)),
    disclosed && recordCard(disclosed),
    evidence.kind === 'pack' && timelineCard(outcome),
    anchorCard(outcome),
    notProved(outcome),
    inputCard(outcome),
  ].flatMap((element) => element || []);
}
