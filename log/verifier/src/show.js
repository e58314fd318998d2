// An outcome, for a person to read.

/** @import { Anchor } from './anchors.js' */
/** @import { Kind, Outcome, Typed } from './check.js' */
/** @import { Cosigner } from './checkpoint.js' */
import { banner } from './banner.js';
import { words } from './check.js';
import { card, code, facts, html, list } from './dom.js';
import { gapTable } from './gapshow.js';
import { glossaryCard } from './glossary.js';
import { historyCard, notProvedOfHistory, underPolicy } from './historyshow.js';
import { timelineCard } from './picture.js';
import { formatDuration } from './time.js';
import { formatCount, formatNumber, formatRecords } from './verdict.js';

/** How many characters of a disclosed record the page shows. */
const longestShown = 20000;
/** How many records of a selection it shows. */
const mostShown = 500;

/**
 * @param {Cosigner[]} cosigners
 * @param {number | undefined} policy the earlier one that names them
 */
export function cosignerList(cosigners, policy) {
  if (cosigners.length === 0) return 'nobody';
  return list(
    cosigners.map(({ name, key, time }) => html('span', {}, html('strong', {}, name), ` ${key}, at ${time}${underPolicy(policy)}`)),
  );
}

/** Stands in for the as-of time of a final lookup, for which no witness vouches. */
export const lastWord = 'its end: the log has ended, says your history of policies, and this is its last word';

/** @param {Anchor} anchor */
function anchorFacts({ install, log, asOf, cosigners, policy, ended, latest }) {
  const closed = latest?.closed ? '; the install has closed' : '';
  const holds = latest
    ? `${formatCount(latest.records, 'record')}, at index ${latest.index}${closed}`
    : 'nothing of this install';
  return facts([
    ['Install', code(install)],
    ['Log', log],
    ['Holds', holds],
    ['As of', ended ? lastWord : asOf],
    ['Cosigned by', cosignerList(cosigners, policy)],
  ]);
}

/**
 * Shows the log and the witnesses: those of a receipt, or those of each lookup of an audit.
 * @param {Outcome} outcome
 */
function anchorCard({ anchors = [], log, statement, cosignatures, policy }) {
  if (cosignatures) {
    return card(
      'Anchor',
      facts([
        ['Install', code(statement?.install)],
        ['Log', log],
        ['Cosigned by', cosignerList(cosignatures, policy)],
      ]),
    );
  }
  return anchors.length > 0 && card(anchors.length > 1 ? 'Anchors' : 'Anchor', ...anchors.map(anchorFacts));
}

/** @param {{number: number, text: string}} disclosed */
function recordCard({ number, text }) {
  const notice = `Only the first ${formatNumber(longestShown)} characters are shown. The saved report has all.`;
  return card(
    `Record ${formatNumber(number)}`,
    html('pre', { id: 'record' }, text.slice(0, longestShown)),
    text.length > longestShown && html('p', { class: 'quiet' }, notice),
  );
}

/**
 * @param {{number: number, text: string}[]} selection
 * @param {Outcome} outcome
 */
function selectionCard(selection, { ranges = [] }) {
  const shown = selection.slice(0, mostShown);
  const isCut = shown.length < selection.length || shown.some(({ text }) => text.length > longestShown);
  const notice =
    `Only the first ${formatNumber(mostShown)} records are shown, ` +
    `and ${formatNumber(longestShown)} characters of each. The saved report has all.`;
  const records = shown.flatMap(({ number, text }) => {
    const range = ranges.find(({ last }) => last >= number);
    return [
      html('h3', {}, `Record ${formatNumber(number)}, which existed by ${range?.by}${underPolicy(range?.policy)}`),
      html('pre', {}, text.slice(0, longestShown)),
    ];
  });
  return card(
    'The selected records',
    isCut && html('p', { class: 'quiet' }, notice),
    html('div', { id: 'selection' }, ...records),
  );
}

/**
 * Lists what a reader might wrongly take this report to prove.
 * @param {Outcome} outcome
 */
function notProved({
  evidence,
  given,
  asOf,
  records = 0,
  anchored = 0,
  unanchored,
  omitted,
  linksChecked,
  lastStatement,
  closed,
  isRoster,
  history,
}) {
  const kind = evidence?.kind;
  const breaks = words(given?.acceptBreaks ?? '');
  return card(
    'Not proved',
    list([
      kind === 'receipt' &&
        'That this statement counts, that it is the last, or that any chain matches it. A pack shows those.',
      isRoster && "Anything about the records of the fleet's machines.",
      kind === 'disclosure' && 'Anything about the other records of the chain.',
      !!unanchored && `Anything about ${formatRecords(anchored + 1, records)}, which no verified anchor covers.`,
      !!omitted && `What the gaps held: ${formatCount(omitted, 'record')}.`,
      kind === 'pack' && asOf && `That nothing was anchored after ${asOf}.`,
      kind === 'pack' && asOf && !closed && 'That no records were made after the last statement, and deleted.',
      kind === 'pack' && !linksChecked && 'The links between records: none were checked.',
      kind === 'pack' &&
        breaks.length > 0 &&
        `The links of the records that you accepted as broken: ${breaks.join(', ')}.`,
      lastStatement &&
        'That the times are the earliest. The last statement could be older than its receipt in the pack.',
      kind === 'pack' && 'That no ts is postdated. Whoever made or carried the pack can hide that by putting in later receipts.',
      'That the records are true, that the recorder saw everything, or that nothing changed before it was anchored.',
      'Whose id this is.',
      history && notProvedOfHistory,
      kind !== 'receipt' &&
        "That the log's lookups are honest: that rests on a monitor or a witness that replays the log.",
    ]),
  );
}

/**
 * @param {Omit<Typed, 'installs'>} given
 * @param {Kind} kind
 */
export function describeDemands({ since, asOf, maxLag, timeMember, maxSilence, strict, plain }, kind) {
  const demands = [
    since.trim() && `since ${since}`,
    asOf.trim() ? `as of ${asOf}` : kind !== 'receipt' && 'as of 15 minutes before the check',
    maxLag.trim() && `longest lag ${maxLag}`,
    timeMember?.trim() && `times from the member "${timeMember.trim()}"`,
    maxSilence.trim() && `longest silence ${maxSilence}`,
    strict && 'strict',
    plain && 'no links to be checked',
  ];
  return demands.filter(Boolean).join(', ');
}

/**
 * Shows what was checked, and against what, so that somebody else can repeat the check.
 * @param {Outcome} outcome
 */
function inputCard({ evidence, policySha256, checkedAt, given, longestLag }) {
  if (!evidence || !given) return null;
  return card(
    'This check',
    facts([
      ['Evidence', `${evidence.name} (a ${evidence.kind})`],
      ['Its SHA-256', code(evidence.sha256)],
      ['Records file', code(evidence.file)],
      ["That file's SHA-256", code(evidence.fileSha256)],
      ["Policy's SHA-256", code(policySha256)],
      ['Installs', code(words(given.installs).join(' '))],
      ['Asked', describeDemands(given, evidence.kind)],
      [
        'Longest lag',
        longestLag && `at most ${formatDuration(longestLag.seconds)}, for record ${formatNumber(longestLag.record)}`,
      ],
      ['Checked at', `${checkedAt}, by this computer's clock`],
    ]),
  );
}

/**
 * Returns the elements of the report, in order.
 * @param {Outcome} outcome
 */
export function show(outcome) {
  const { evidence, disclosed, gaps, notes = [] } = outcome;
  const report = [
    banner(outcome),
    ...notes.map((note) => html('p', { class: 'notice' }, note)),
    disclosed && recordCard(disclosed),
    outcome.selection && selectionCard(outcome.selection, outcome),
    evidence?.kind === 'pack' && timelineCard(outcome),
    gaps && card('Gaps: records that are not shown', gapTable(gaps)),
    anchorCard(outcome),
    outcome.history && historyCard(outcome.history),
    evidence && notProved(outcome),
    inputCard(outcome),
  ].flatMap((element) => element || []);
  return [...report, glossaryCard(report)];
}
