// Runs a case of the conformance suite inside verify.html, on the page's own modules. This folder
// adds the checks that the suite has and the page does not offer: homes, their schema, and replay.

import { checkLookups } from '../src/anchors.js';
import { fromRaw, fromText, readBlob, toRaw } from '../src/bytes.js';
import { check, parseOptions, toJSON } from '../src/check.js';
import { html } from '../src/dom.js';
import { Refusal } from '../src/errors.js';
import { checkFleet } from '../src/fleetcheck.js';
import { showFleet } from '../src/fleetshow.js';
import { proseOf } from '../src/glossary.js';
import { readPolicy } from '../src/history.js';
import { parseLookup } from '../src/lookup.js';
import { show } from '../src/show.js';
import { noVerdict, verdict } from '../src/verdict.js';
import { checkHome } from './local.js';
import { replay } from './replay.js';

/**
 * @typedef {{maxLag?: number, timeMember?: string, maxSilence?: number,
 *   strict?: boolean, acceptBreaks?: number[], plain?: boolean}} Demands
 * @typedef {{fleets?: string[], machine?: string, fleetAsOf?: string, declaredBefore?: string}} FleetGiven
 * @typedef {Demands & FleetGiven & {installs?: string[], now?: string, since?: string, asOf?: string, origin?: string}} Given
 */

/**
 * Writes a limit as an auditor would type it.
 * @param {number | undefined} seconds
 */
const typeSeconds = (seconds) => (seconds ? `${seconds}s` : '');

/**
 * What the page would show.
 * @param {Element[]} report
 */
function textsOf(report) {
  const page = html('div', {}, ...report);
  const text = (/** @type {string} */ selector) => page.querySelector(selector)?.textContent;
  return {
    heading: text('#verdict h2'),
    opening: text('#opening'),
    summary: text('#summary'),
    next: text('#next li'),
    glossary: text('#glossary dl'),
    prose: proseOf(page),
  };
}

/**
 * Runs the check that a kind of case calls for.
 * @param {string} kind
 * @param {Record<string, File>} files
 * @param {Given} given
 */
async function judge(kind, files, given) {
  if (kind === 'oatr' || kind === 'schema') return checkHome(files, kind === 'schema');
  if (kind === 'replay') {
    const lines = (await files['leaves.jsonl'].text()).split('\n').filter(Boolean);
    const leaves = lines.map((line) => fromText(JSON.parse(line)));
    return replay(leaves, toRaw(fromText(given.origin ?? '')));
  }
  const { installs = [], since = '', asOf = '', maxLag, maxSilence, strict = false, acceptBreaks = [], plain = false } = given;
  const typed = {
    since,
    asOf,
    strict,
    plain,
    installs: installs.join(' '),
    maxLag: typeSeconds(maxLag),
    timeMember: given.timeMember,
    maxSilence: typeSeconds(maxSilence),
    acceptBreaks: acceptBreaks.join(' '),
  };
  const policy = await readBlob(files.policy);
  const now = (given.now ? Date.parse(given.now) : Date.now()) / 1000;
  if (kind === 'lookup') {
    const raw = toRaw(await readBlob(files.lookup));
    const options = parseOptions(await readPolicy(policy), typed, now);
    const { report } = await checkLookups(options, async () => parseLookup(raw), installs);
    return { ...report, ...verdict(report.findings) };
  }
  if (kind === 'fleet') {
    const { fleets = [], machine = '', fleetAsOf = '', declaredBefore = '' } = given;
    const fleetTyped = { ...typed, fleets: fleets.join(' '), machine, fleetAsOf, declaredBefore };
    const inFolder = (/** @type {string} */ folder) => Object.values(files).filter(({ name }) => name.startsWith(folder));
    const sorted = { fleetPacks: inFolder('fleets/'), machinePacks: inFolder('packs/'), notes: [] };
    const outcome = await checkFleet(sorted, policy, fleetTyped, now, () => {});
    return { ...outcome, shown: textsOf('machines' in outcome ? showFleet(outcome) : show(outcome)) };
  }
  const name = { pack: 'pack.zip', disclosure: 'disclosure', receipt: 'receipt.tlog-proof' }[kind];
  if (!name) throw new TypeError(`no such kind of case: ${kind}`);
  const outcome = await check(files[name], policy, typed, now, () => {});
  return { ...outcome, shown: textsOf(show(outcome)) };
}

/**
 * Runs one case, and returns its verdict as JSON. The Go tests call it.
 * @param {string} kind
 * @param {Record<string, string>} encoded each file in base64
 * @param {Given | null} given
 */
export async function runCase(kind, encoded, given) {
  /** @type {Record<string, File>} */
  const files = {};
  for (const [name, base64] of Object.entries(encoded)) files[name] = new File([fromRaw(atob(base64))], name);
  try {
    return toJSON(await judge(kind, files, given ?? {}));
  } catch (error) {
    if (error instanceof Refusal) return toJSON(noVerdict(error.message));
    throw error;
  }
}
