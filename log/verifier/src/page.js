// The form: taking files and settings, running the check, and keeping what is shown true to them.

/** @import { Bytes } from './bytes.js' */
/** @import { Outcome } from './check.js' */
import { checkBrowser } from './browser.js';
import { fromText, ordinary, readBlob, toText } from './bytes.js';
import { check, explain, kindOf, toJSON } from './check.js';
import { byID, html, visible } from './dom.js';
import { readable } from './errors.js';
import { policyLimit } from './policy.js';
import { show } from './show.js';
import { count, noVerdict } from './verdict.js';

const input = (/** @type {string} */ id) => byID(id, HTMLInputElement);
const element = (/** @type {string} */ id) => byID(id, HTMLElement);
const form = byID('form', HTMLFormElement), policyText = byID('policy', HTMLTextAreaElement), result = element('result');

/** @type {File | undefined} */
let evidence;
/** @type {Promise<Bytes> | null} a policy file's own bytes, until its text is edited */
let policyFile = null;
/** @type {Outcome | null} */
let shown = null;
let running = new AbortController();

/** A verdict never stays beside inputs that it is not about. */
function reset() {
  running.abort();
  shown = null;
  result.replaceChildren();
  element('working').hidden = element('actions').hidden = true;
}

/** @param {Outcome} outcome */
function present(outcome) {
  reset();
  shown = outcome;
  result.replaceChildren(...show(outcome));
  element('actions').hidden = !outcome.evidence;
  result.focus({ preventScroll: true });
  result.scrollIntoView({ block: 'start' });
}

/** @param {File} file */
function takeEvidence(file) {
  reset();
  evidence = file;
  element('chosen').textContent = `${visible(file.name)} (${count(file.size, 'byte')})`;
}

/** @param {File} file */
function takePolicy(file) {
  reset();
  const reading = (policyFile = readBlob(file.slice(0, policyLimit + 1)));
  policyText.value = '';
  reading.then((bytes) => {
    if (policyFile === reading) policyText.value = toText(ordinary(bytes));
  }, (error) => present(noVerdict(explain(error))));
}

/** What was dropped was meant to replace these, so a check must not fall back on them. @param {boolean} policyToo */
function forgetFiles(policyToo) {
  evidence = undefined;
  element('chosen').textContent = '';
  if (!policyToo) return;
  policyFile = null;
  policyText.value = '';
}

/** @param {File[]} files @param {boolean} onPolicy */
async function takeDropped(files, onPolicy) {
  reset();
  const couldBePolicy = (/** @type {File} */ file) => onPolicy || /policy/i.test(file.name);
  try {
    const kinds = await Promise.all(files.map(kindOf));
    const policies = files.filter((file, i) => !kinds[i] && couldBePolicy(file));
    const others = files.filter((file) => !policies.includes(file));
    readable(files.length > 0, 'Nothing arrived. Save the file to your disk, and choose it from there.');
    readable(policies.length <= 1 && others.length <= 1, 'Drop one piece of evidence and one policy at a time.');
    policies.forEach(takePolicy);
    others.forEach(takeEvidence);
  } catch (error) {
    forgetFiles(files.some(couldBePolicy));
    throw error;
  }
}

async function run() {
  reset();
  const { signal } = (running = new AbortController()), bar = byID('progress', HTMLProgressElement), label = element('step');
  /** @param {string} step @param {number} fraction */
  const progress = (step, fraction) => {
    signal.throwIfAborted();
    if (label.textContent !== step) label.textContent = step;
    if (Math.abs(bar.value - fraction) > 0.002) bar.value = fraction;
  };
  progress('Starting', 0);
  element('working').hidden = false;
  element('working').scrollIntoView({ block: 'nearest' });
  const typed = {
    installs: byID('installs', HTMLTextAreaElement).value,
    asOf: input('as-of').value,
    maxLag: input('max-lag').value,
    maxSilence: input('max-silence').value,
    acceptBreaks: input('accept-breaks').value,
    strict: input('strict').checked,
    plain: input('plain').checked,
  };
  const outcome = await check(evidence, await (policyFile ?? fromText(policyText.value)), typed, Date.now() / 1000, progress);
  if (!signal.aborted) present(outcome);
}

function save() {
  const href = URL.createObjectURL(new Blob([toJSON(shown)], { type: 'application/json' }));
  /** @type {HTMLElement} */ (html('a', { href, download: 'anchorlog-report.json' })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** @param {string} id @param {(file: File) => void} take */
function onPick(id, take) {
  input(id).addEventListener('change', () => {
    const file = input(id).files?.[0];
    if (file) take(file);
    input(id).value = ''; // so that the same name can be picked again after the file has changed
  });
}

/** @param {unknown} error */
const fail = (error) => present(noVerdict(explain(error)));

onPick('evidence', takeEvidence);
onPick('policy-file', takePolicy);
policyText.addEventListener('input', () => (policyFile = null));
form.addEventListener('input', reset);
form.addEventListener('submit', (event) => {
  event.preventDefault();
  run().catch(fail);
});
element('stop').addEventListener('click', () => {
  reset();
  element('check').focus();
});
element('save').addEventListener('click', save);
element('print').addEventListener('click', () => print());
addEventListener('beforeprint', () => result.querySelectorAll('details').forEach((details) => (details.open = true)));
for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    document.body.classList.toggle('dragging', type === 'dragover');
    const onPolicy = event.target instanceof Node && element('policy-step').contains(event.target);
    if (type === 'drop') takeDropped([...event.dataTransfer.files], onPolicy).catch(fail);
  });
}
element('served').hidden = location.protocol === 'file:';
element('no-script').hidden = true;
checkBrowser().catch(fail);
