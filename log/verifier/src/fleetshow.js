// The outcome of a fleet's audit, for a person to read (9.8).

/** @import { MachineReport } from './fleet.js' */
/** @import { FleetOutcome } from './fleetcheck.js' */
/** @import { FleetFacts } from './roster.js' */
import { stylesByExit } from './banner.js';
import { words } from './check.js';
import { card, code, facts, html, list, theirs } from './dom.js';
import { findingLine, hasUnanchored, machineRow, omittedOf, remarksOn } from './fleetrow.js';
import { gapHeadline } from './gapshow.js';
import { glossaryCard } from './glossary.js';
import { historyCard, notProvedOfHistory } from './historyshow.js';
import { cosignerList, describeDemands, lastWord } from './show.js';
import { formatCount, formatNumber, rankOf } from './verdict.js';
import { wordingOf } from './wording.js';

/** In a fleet with more machines than this, the rows of those that pass without an exception start folded. */
const mostUnfolded = 5;

/**
 * The report's first line, which counts the exceptions.
 * @param {FleetOutcome} outcome
 */
function headline({ exit, judged, machines, exceptions }) {
  const [, heading] = stylesByExit[exit];
  if (!judged) return `${heading}: no machine was checked`;
  const passing = machines.filter(({ ok }) => ok).length;
  const pass = machines.length === 1 ? 'passes' : 'pass';
  const counted = exceptions === 0 ? 'no exceptions' : formatCount(exceptions, 'exception');
  return `${heading}: ${formatNumber(passing)} of ${formatCount(machines.length, 'machine')} ${pass}, with ${counted}`;
}

/** @param {MachineReport[]} machines */
const omittedInAll = (machines) => machines.reduce((sum, machine) => sum + omittedOf(machine), 0);

/**
 * The first sentence, for a reader who is no engineer.
 * @param {FleetOutcome} outcome
 */
function opening({ ok, exit, findings, machines, since, given }) {
  if (!ok) return wordingOf(findings[0]).meaning + (exit === 3 ? ' This accuses nobody.' : '');
  if (machines.length === 0) return "The organisation's list has no machines, so there were no records to check.";
  const whose = given.machine ? 'this one machine' : "the machines on the organisation's list";
  const kinds = new Set(machines.flatMap(({ exceptions }) => exceptions.map(({ kind }) => kind)));
  const excepted = [
    kinds.has('erased') && 'those that it declared erased',
    kinds.has('retain') && 'those that are older than it keeps records',
    kinds.has('lost') && 'those that it declared lost and those that a loss left unproved',
  ].filter(Boolean);
  const apart = excepted.length > 0 ? `, apart from ${excepted.join(', and ')}` : '';
  const registered = since ? `registered from ${since} on` : 'had registered';
  return `The records that ${whose} ${registered} are all here, and have not been changed since${apart}.`;
}

/**
 * Says up to when the result holds, and what it leaves out.
 * @param {FleetOutcome} outcome
 */
function scope({ judged, fleets, machines, given }) {
  if (!judged) return 'The audit ended before it came to the machines.';
  // Times in this form sort as text.
  const rosterAsOf = fleets.flatMap(({ asOf }) => asOf ?? []).sort()[0];
  const chainsAsOf = machines.flatMap(({ chains }) => chains.flatMap(({ asOf }) => asOf ?? [])).sort();
  const withTail = machines.filter(hasUnanchored).length;
  const sentences = [
    `The roster is as of ${rosterAsOf}.`,
    chainsAsOf.length > 0 && `The oldest of the machines' lookups is as of ${chainsAsOf[0]}.`,
    withTail > 0 && `Nothing vouches for the unanchored records of ${formatCount(withTail, 'machine')}.`,
    given.machine && 'Only the machine that you named was checked.',
  ];
  return sentences.filter(Boolean).join(' ');
}

/** @param {FleetOutcome} outcome */
function nextSteps({ ok, findings, exceptions, machines }) {
  if (!ok) return [...new Set(findings.map((finding) => wordingOf(finding).advice))];
  return [
    exceptions > 0 && "Read each exception below. Its reason is only the organisation's word.",
    machines.some(hasUnanchored) && 'Do not rely on the unanchored records yet. If they matter, ask for new packs that anchor them.',
    'Compare the machines with what else you know of the organisation, such as its inventory.',
    'Print or save this report, and file it with the packs and the policy.',
  ];
}

/** @param {FleetOutcome} outcome */
function fleetBanner(outcome) {
  const [cssClass] = stylesByExit[outcome.exit];
  // A machine's findings are in its row.
  const others = outcome.findings.filter(({ machine }) => machine === undefined);
  return html(
    'section',
    { id: 'verdict', class: `card ${cssClass}` },
    html('h2', {}, headline(outcome), gapHeadline(outcome.since, omittedInAll(outcome.machines))),
    html('p', { id: 'opening' }, opening(outcome)),
    html('p', { id: 'summary' }, scope(outcome)),
    others.length > 0 && list(others.map(findingLine)),
    html('div', { id: 'next' }, html('h3', {}, 'What to do'), list(nextSteps(outcome))),
  );
}

/**
 * Orders machines by their verdicts, then by their exceptions, and then by whether there is anything else to say of them.
 * @param {MachineReport} a
 * @param {MachineReport} b
 */
function gravestFirst(a, b) {
  return rankOf(a) - rankOf(b) || b.exceptions.length - a.exceptions.length || remarksOn(b).length - remarksOn(a).length;
}

/** @param {MachineReport[]} machines */
function machinesCard(machines) {
  if (machines.length === 0) return null;
  /** @param {MachineReport} machine */
  const row = (machine) => machineRow(machine, machines.length <= mostUnfolded || !machine.ok || machine.exceptions.length > 0);
  const section = card('Machines, the gravest first', list([...machines].sort(gravestFirst).map(row)));
  section.id = 'machines';
  return section;
}

/** @param {FleetFacts} fleet */
function rosterFacts({ id, name, sha256, entries, anchors, notes }) {
  const lookups = anchors.map(({ log, asOf, cosigners, policy, ended }) =>
    html('span', {}, `${log}, as of ${ended ? lastWord : asOf}:`, cosignerList(cosigners, policy)),
  );
  return facts([
    ['Fleet', code(id)],
    ['Entries proved', formatNumber(entries)],
    ['File read', theirs(name)],
    ['Its SHA-256', code(sha256)],
    ['Log and witnesses', lookups.length > 0 && list(lookups)],
    ['History', notes.join(' ')],
  ]);
}

/**
 * Lists what a reader might wrongly take this report to prove.
 * @param {FleetOutcome} outcome
 */
function notProved({ judged, machines, given, history }) {
  if (!judged) return card('Not proved', list(['Anything about any machine.']));
  const breaks = words(given.acceptBreaks);
  return card(
    'Not proved',
    list([
      'That the organisation enrolled every machine that it has.',
      !given.declaredBefore.trim() && 'That it chose which ids to enrol before it had a motive. "Declared before" checks that.',
      'That it has no other fleet. That rests on your having had each id of this one before there was a motive.',
      omittedInAll(machines) > 0 && 'What the records in the gaps held.',
      'That nothing was enrolled or anchored after the times above.',
      "That no records were made after a machine's last anchor, and deleted.",
      breaks.length > 0 && `In every machine, the links of the records that you accepted as broken: ${breaks.join(', ')}.`,
      'That the times are the earliest. A statement could be older than its receipt in a pack.',
      'That no ts is postdated. Whoever made or carried a pack can hide that by putting in later receipts.',
      'That the records are true, that the recorder saw everything, or that nothing changed before it was anchored.',
      "Whose fleet this is, or that its names and reasons are true: they are the organisation's word.",
      history && notProvedOfHistory,
      "That the log's lookups are honest: that rests on a monitor or a witness that replays the log.",
    ]),
  );
}

/**
 * Shows what was asked, so that somebody else can repeat the check.
 * @param {FleetOutcome} outcome
 */
function inputCard({ given, policySha256, checkedAt }) {
  return card(
    'This check',
    facts([
      ['Fleet ids', code(words(given.fleets).join(' '))],
      ['Only the machine', given.machine && theirs(given.machine)],
      ["Policy's SHA-256", code(policySha256)],
      ['Asked', describeDemands(given, 'pack')],
      ['Fleet as of', given.fleetAsOf.trim()],
      ['Declared before', given.declaredBefore.trim() || 'not given'],
      ['Checked at', `${checkedAt}, by this computer's clock`],
    ]),
  );
}

/**
 * Returns the elements of the report, in order.
 * @param {FleetOutcome} outcome
 */
export function showFleet(outcome) {
  const { notes, machines, fleets } = outcome;
  const report = [
    fleetBanner(outcome),
    ...notes.map((note) => html('p', { class: 'notice' }, note)),
    machinesCard(machines),
    fleets.length > 0 && card('The roster', ...fleets.map(rosterFacts)),
    outcome.history && historyCard(outcome.history),
    notProved(outcome),
    inputCard(outcome),
  ].flatMap((element) => element || []);
  return [...report, glossaryCard(report)];
}
