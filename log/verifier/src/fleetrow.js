// One machine's row in the report on a fleet.

/** @import { GapException, Loss } from './declared.js' */
/** @import { Child } from './dom.js' */
/** @import { ChainReport, KeyReport, MachineReport } from './fleet.js' */
/** @import { Finding } from './verdict.js' */
import { stylesByExit } from './banner.js';
import { code, facts, html, list, theirs } from './dom.js';
import { countRecords } from './gaps.js';
import { declaration, gapTable } from './gapshow.js';
import { formatDuration } from './time.js';
import { formatCount, formatNumber, formatRecords } from './verdict.js';
import { wordingOf } from './wording.js';

/** What is said of a key, by which came first. */
const enrolmentMarks = {
  enrolment: null,
  records: 'anchored before it was enrolled',
  unknown: 'not shown to have been enrolled before it anchored',
};

/** @param {KeyReport} key */
const markOf = ({ cameFirst }) => cameFirst && enrolmentMarks[cameFirst];

/** @param {ChainReport} chain */
const isOpenJob = ({ job, state }) => job && state === 'open';

/** @param {ChainReport} chain */
const countedPacks = ({ packs }) => packs.filter(({ setAside }) => !setAside);

/** @param {MachineReport} machine */
export const hasUnanchored = ({ chains }) => chains.flatMap(countedPacks).some(({ unanchored }) => unanchored);

/** @param {MachineReport} machine */
export const omittedOf = ({ chains }) => chains.reduce((sum, { omitted }) => sum + omitted, 0);

/**
 * Returns what a reader should know of a machine even if it passes.
 * @param {MachineReport} machine
 * @returns {string[]}
 */
export function remarksOn(machine) {
  const { exceptions, keys, chains } = machine;
  const remarks = [
    exceptions.length > 0 && formatCount(exceptions.length, 'exception'),
    omittedOf(machine) > 0 && `${formatCount(omittedOf(machine), 'record')} not shown`,
    hasUnanchored(machine) && 'unanchored records',
    ...new Set(keys.map(markOf)),
    chains.some(isOpenJob) && 'a job is still open',
  ];
  return remarks.flatMap((remark) => remark || []);
}

/** @param {string | null | undefined} time */
const byTime = (time) => (time ? `by ${time}` : 'at an unknown time');

/**
 * A finding in plain words, with its particulars below.
 * @param {Finding} finding
 */
export function findingLine(finding) {
  const { reason, detail, pack } = finding;
  const file = pack !== undefined && html('span', {}, ' File: ', theirs(pack));
  return html('span', {}, wordingOf(finding).meaning, html('small', {}, html('strong', {}, reason + ': '), detail, file));
}

/** @param {GapException} exception */
function gapExceptionLine(exception) {
  const { install = '', seconds, omitted } = exception;
  const what = seconds ? `Expired, under a retention of ${formatDuration(seconds)}` : `Erased, under the key ${install.slice(0, 8)}…`;
  return html('span', {}, html('mark', {}, `${what}: ${formatCount(omitted, 'record')}.`), ' Declared ', ...declaration(exception));
}

/** @param {Loss | GapException} exception */
const exceptionLine = (exception) => (exception.kind === 'lost' ? lossLine(exception) : gapExceptionLine(exception));

/** @param {Loss} exception */
function lossLine({ install, reason, declared, after, records, proved }) {
  const lost = `Lost or replaced, under the key ${install.slice(0, 8)}…: ${formatRecords(after + 1, records)}.`;
  const unproved = proved < after && ` Not proved, though not declared lost: ${formatRecords(proved + 1, after)}.`;
  return html(
    'span',
    {},
    html('mark', {}, lost),
    unproved,
    ' Declared ',
    ...declaration({ reason, declared }),
    html('small', {}, 'A restored backup and a rewrite look alike.'),
  );
}

/** @param {KeyReport} key */
function keyLine(key) {
  const { id, enrolled, retired } = key;
  const mark = markOf(key);
  return html(
    'span',
    {},
    code(id),
    html('small', {}, `Enrolled ${byTime(enrolled)}. `, mark && html('mark', {}, mark)),
    retired && html('small', {}, `Retired ${byTime(retired.time)}, with the reason “`, theirs(retired.reason), '”.'),
  );
}

/** @param {ChainReport} chain */
function describeLastAnchor({ state, anchored, lastAnchor, asOf }) {
  if (state === 'unknown') return 'Not known.';
  if (state === 'unused') return `None, as of ${asOf}.`;
  const closed = state === 'closed' ? ', and closed' : '';
  return `${formatCount(anchored, 'record')}, ${byTime(lastAnchor)}${closed}. Nothing later as of ${asOf}.`;
}

/** @param {ChainReport['packs'][number]} pack */
function packLine(pack) {
  const { name, sha256, file, fileSha256, linksChecked, setAside, notes = [] } = pack;
  const { records, matched = 0, omitted = 0, unanchored, gaps = [] } = pack;
  if (setAside) return html('span', {}, theirs(name), ': set aside, because it holds the records of another chain.');
  const tail = unanchored ? `, ${formatNumber(unanchored)} unanchored` : '';
  const links = records && !linksChecked ? ' No links were checked.' : '';
  const inGaps = gaps.filter(({ first }) => first <= matched).map(({ first, last }) => ({ first, last: Math.min(last, matched) }));
  const held = `${formatNumber(matched - countRecords(inGaps))} as anchored${omitted ? `, ${formatNumber(omitted)} not shown` : ''}`;
  const counts = `${formatCount(records ?? 0, 'record')}, ${held}${tail}.${links}`;
  return html(
    'span',
    {},
    theirs(name),
    records === undefined ? ': cannot be read.' : `: ${counts}`,
    html('small', {}, 'SHA-256 ', code(sha256)),
    file && html('small', {}, 'Records in ', code(file), ', SHA-256 ', code(fileSha256)),
    ...notes.map((note) => html('small', {}, note)),
  );
}

/**
 * Lists a chain's gaps: those of each pack that counts or, without one, the records that were too old to be demanded.
 * @param {ChainReport} chain
 */
function gapTables(chain) {
  const packs = countedPacks(chain);
  const titleOf = (/** @type {string} */ name) => html('h4', {}, 'Gaps', packs.length > 1 && html('span', {}, ' in ', theirs(name)));
  if (chain.tooOld) return [html('h4', {}, 'Not handed over'), gapTable([chain.tooOld])];
  return packs.flatMap(({ name, gaps }) => (gaps ? [titleOf(name), gapTable(gaps)] : []));
}

/**
 * Says which of a machine's chains this is. The only chain of an ordinary machine needs no title.
 * @param {ChainReport} chain
 * @param {number} number
 * @param {number} chains how many the machine has
 * @returns {Child}
 */
function chainTitle(chain, number, chains) {
  const { job, atRest, with: counterparty } = chain;
  if (chains === 1 && !job && !atRest && !counterparty) return null;
  return html(
    'span',
    {},
    `${formatNumber(number)} of ${formatNumber(chains)}`,
    job && ', a job',
    counterparty && html('span', {}, ', the calls with ', theirs(counterparty)),
    atRest && ', no longer in use',
    '. ',
    isOpenJob(chain) && html('mark', {}, 'still open'),
  );
}

/**
 * @param {MachineReport} machine
 * @param {boolean} unfolded
 */
export function machineRow(machine, unfolded) {
  const { name, exit, reason, findings, exceptions, keys, chains } = machine;
  const [cssClass, heading] = stylesByExit[exit];
  const summary = html(
    'summary',
    {},
    theirs(name),
    ' ',
    html('strong', {}, heading, reason && `: ${reason}`),
    ' ',
    html('span', { class: 'quiet' }, remarksOn(machine).join('; ')),
  );
  const row = html('details', { class: `machine ${cssClass}`, ...(unfolded ? { open: '' } : {}) }, summary);
  if (findings.length > 0 || exceptions.length > 0) {
    row.append(
      facts([
        ['Findings', findings.length > 0 && list(findings.map(findingLine))],
        ['Exceptions', exceptions.length > 0 && list(exceptions.map(exceptionLine))],
      ]),
    );
  }
  /** @type {KeyReport[][]} */
  const keysByChain = chains.map(() => []);
  for (const key of keys) keysByChain[key.chain - 1].push(key);
  for (const [i, chain] of chains.entries()) {
    row.append(
      facts([
        ['Chain', chainTitle(chain, i + 1, chains.length)],
        ['Keys', list(keysByChain[i].map(keyLine))],
        ['Last anchor', describeLastAnchor(chain)],
        ['File read', chain.packs.length > 0 ? list(chain.packs.map(packLine)) : 'None was handed over.'],
      ]),
      ...gapTables(chain),
    );
  }
  return row;
}
