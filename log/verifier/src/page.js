// The form: taking files and settings, running the check, and keeping what is shown true to them.

/** @import { Bytes } from './bytes.js' */
/** @import { Outcome } from './check.js' */
/** @import { FleetOutcome } from './fleetcheck.js' */
/** @import { Progress } from './stream.js' */
import { checkBrowser } from './browser.js';
import { fromText, ordinaryText, readBlob, toText } from './bytes.js';
import { check, explain, kindOf, toJSON } from './check.js';
import { byID, html, list, theirs, visible } from './dom.js';
import { refuseUnless } from './errors.js';
import { checkFleet } from './fleetcheck.js';
import { showFleet } from './fleetshow.js';
import { historyLimit } from './history.js';
import { show } from './show.js';
import { formatCount, noVerdict } from './verdict.js';

const input = (/** @type {string} */ id) => byID(id, HTMLInputElement);
const element = (/** @type {string} */ id) => byID(id, HTMLElement);
const form = byID('form', HTMLFormElement);
const policyText = byID('policy', HTMLTextAreaElement);
const result = element('result');

/** @type {File | undefined} */
let evidence;
/** @type {File[]} a fleet's packs. A File is only a handle, and holds none of the file's bytes. */
let packs = [];
/** @type {Promise<Bytes> | null} a policy file's own bytes, until its text is edited */
let policyFile = null;
/** @type {Outcome | FleetOutcome | null} what "Save the report" saves */
let shown = null;
/** Cancels the check that is under way. */
let running = new AbortController();

/** Cancels any check and clears the result, so that a verdict never stays beside inputs that it is not about. */
function reset() {
  running.abort();
  shown = null;
  result.replaceChildren();
  element('actions').hidden = true;
  element('working').hidden = true;
}

/** @param {Outcome | FleetOutcome} outcome */
function present(outcome) {
  reset();
  shown = outcome;
  result.replaceChildren(...('machines' in outcome ? showFleet(outcome) : show(outcome)));
  element('actions').hidden = !outcome.checkedAt;
  result.focus({ preventScroll: true });
  result.scrollIntoView({ block: 'start' });
}

/** @param {unknown} error */
const presentError = (error) => present(noVerdict(explain(error)));

/** @param {File} file */
function takeEvidence(file) {
  reset();
  evidence = file;
  element('chosen').textContent = `${visible(file.name)} (${formatCount(file.size, 'byte')})`;
}

const isForFleet = () => input('whole-fleet').checked;

/** Shows the fields for one machine, or those for a fleet. */
function showScope() {
  for (const part of form.querySelectorAll('.for-machine')) part.toggleAttribute('hidden', isForFleet());
  for (const part of form.querySelectorAll('.for-fleet')) part.toggleAttribute('hidden', !isForFleet());
}

/**
 * A line in the list of a fleet's packs.
 * @param {File} file
 */
function packLine(file) {
  const remove = html('button', { type: 'button', class: 'second', 'aria-label': `Remove ${visible(file.name)}` }, 'Remove');
  remove.addEventListener('click', () => removePacks((other) => other === file));
  return html('span', {}, theirs(file.name), remove);
}

/**
 * Replaces the fleet's packs. Two of them can have the same name, so a name never stands for a file.
 * @param {File[]} files
 */
function setPacks(files) {
  reset();
  packs = files;
  element('packs-chosen').textContent = files.length > 0 ? formatCount(files.length, 'file') : '';
  element('pack-list').hidden = files.length === 0;
  element('pack-names').replaceChildren(list(files.map(packLine)));
}

/** @param {File[]} files */
const addPacks = (files) => setPacks([...packs, ...files]);

/** @param {(file: File) => boolean} isUnwanted */
function removePacks(isUnwanted) {
  setPacks(packs.filter((file) => !isUnwanted(file)));
  // The button that had the focus is gone.
  input('packs').focus();
}

/** @param {File} file */
function takePolicy(file) {
  reset();
  const reading = readBlob(file.slice(0, historyLimit + 1));
  policyFile = reading;
  policyText.value = '';
  // Another policy may have been chosen or typed in the meantime.
  reading.then(
    (bytes) => {
      if (policyFile === reading) policyText.value = toText(ordinaryText(bytes));
    },
    (error) => {
      if (policyFile === reading) presentError(error);
    },
  );
}

/**
 * Forgets the chosen files after a drop that failed.
 * What was dropped was meant to replace them, so a check must not fall back on them. A fleet's packs are only added to, and stay.
 * @param {boolean} policyToo
 */
function forgetFiles(policyToo) {
  evidence = undefined;
  element('chosen').textContent = '';
  if (!policyToo) return;
  policyFile = null;
  policyText.value = '';
}

/**
 * Sorts dropped files into evidence and policy.
 * @param {File[]} files
 * @param {boolean} onPolicy whether they were dropped on the policy's part of the form
 */
async function takeDropped(files, onPolicy) {
  reset();
  const couldBePolicy = (/** @type {File} */ file) => onPolicy || /policy|history/i.test(file.name);
  try {
    const policies = /** @type {File[]} */ ([]);
    for (const file of files.filter(couldBePolicy)) {
      if (!(await kindOf(file))) policies.push(file);
    }
    const others = files.filter((file) => !policies.includes(file));
    refuseUnless(files.length > 0, 'Nothing arrived. Save the file to your disk, and choose it from there.');
    refuseUnless(policies.length <= 1, 'Drop one policy at a time.');
    refuseUnless(
      isForFleet() || others.length <= 1,
      'Drop one piece of evidence and one policy at a time. To check the packs of a fleet together, first choose "A whole fleet".',
    );
    policies.forEach(takePolicy);
    if (isForFleet()) addPacks(others);
    else others.forEach(takeEvidence);
  } catch (error) {
    forgetFiles(files.some(couldBePolicy));
    throw error;
  }
}

/**
 * Returns a function that moves the progress bar, and throws once the check is cancelled.
 * @param {AbortSignal} signal
 * @returns {Progress}
 */
function progressBar(signal) {
  const bar = byID('progress', HTMLProgressElement);
  const label = element('step');
  // A screen reader announces each new step, and takes the figure from the bar. Announcing this text too would never end.
  const percentText = element('percent');
  let shownPercent = -1;
  return (step, fraction) => {
    signal.throwIfAborted();
    if (label.textContent !== step) label.textContent = step;
    const percent = Math.floor(100 * fraction) || 0;
    if (percent === shownPercent) return;
    shownPercent = percent;
    bar.value = percent / 100;
    percentText.textContent = `${percent}% done`;
  };
}

/** Reads the fields that a machine and a fleet share. */
function typedDemands() {
  return {
    since: input('since').value,
    asOf: input('as-of').value,
    maxLag: input('max-lag').value,
    timeMember: input('time-member').value,
    maxSilence: input('max-silence').value,
    acceptBreaks: input('accept-breaks').value,
    strict: input('strict').checked,
    plain: input('plain').checked,
  };
}

/**
 * Checks what the form holds. If that changes meanwhile, the check is cancelled.
 * @param {Progress} progress
 */
async function checkForm(progress) {
  const policyBytes = await (policyFile ?? fromText(policyText.value));
  const now = Date.now() / 1000;
  if (!isForFleet()) {
    const installs = byID('installs', HTMLTextAreaElement).value;
    return check(evidence, policyBytes, { installs, ...typedDemands() }, now, progress);
  }
  const typed = {
    fleets: byID('fleets', HTMLTextAreaElement).value,
    machine: input('machine').value,
    fleetAsOf: input('fleet-as-of').value,
    declaredBefore: input('declared-before').value,
    ...typedDemands(),
  };
  return checkFleet(packs, policyBytes, typed, now, progress);
}

async function run() {
  reset();
  running = new AbortController();
  const { signal } = running;
  const progress = progressBar(signal);
  progress('Starting', 0);
  element('working').hidden = false;
  element('working').scrollIntoView({ block: 'nearest' });
  const outcome = await checkForm(progress).catch((error) => noVerdict(explain(error)));
  if (!signal.aborted) present(outcome);
}

function save() {
  const href = URL.createObjectURL(new Blob([toJSON(shown)], { type: 'application/json' }));
  const link = /** @type {HTMLElement} */ (html('a', { href, download: 'anchorlog-report.json' }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/**
 * Calls take with the files that are chosen in a file input.
 * @param {string} id
 * @param {(files: File[]) => void} take
 */
function onPick(id, take) {
  input(id).addEventListener('change', () => {
    const files = [...(input(id).files ?? [])];
    if (files.length > 0) take(files);
    // Without this, choosing the same name again after the file has changed would fire no event.
    input(id).value = '';
  });
}

onPick('evidence', ([file]) => takeEvidence(file));
onPick('packs', addPacks);
onPick('policy-file', ([file]) => takePolicy(file));
element('remove-all').addEventListener('click', () => removePacks(() => true));
form.addEventListener('change', showScope);
policyText.addEventListener('input', () => {
  policyFile = null;
});
form.addEventListener('input', reset);
form.addEventListener('submit', (event) => {
  event.preventDefault();
  run().catch(presentError);
});
element('stop').addEventListener('click', () => {
  reset();
  element('check').focus();
});
element('save').addEventListener('click', save);
element('print').addEventListener('click', () => print());
addEventListener('beforeprint', () => {
  result.querySelectorAll('details').forEach((details) => {
    details.open = true;
  });
});
for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    document.body.classList.toggle('dragging', type === 'dragover');
    const onPolicy = event.target instanceof Node && element('policy-step').contains(event.target);
    if (type === 'drop') takeDropped([...event.dataTransfer.files], onPolicy).catch(presentError);
  });
}
showScope();
element('served').hidden = location.protocol === 'file:';
element('no-script').hidden = true;
checkBrowser().catch(presentError);
