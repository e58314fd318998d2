// What a report says of a history of policies (11).

/** @import { Policy } from './policy.js' */
import { rawToText } from './bytes.js';
import { card, facts, html, theirs } from './dom.js';
import { formatTime } from './time.js';

/**
 * What a history has besides today's policy.
 * @typedef {object} HistoryFacts
 * @property {{number: number, replaced: string, witnesses: string[]}[]} earlier from the newest to the oldest
 * @property {{log: string, policy?: number, unconfirmed: boolean}[]} ended
 */

export const notProvedOfHistory = 'That your history of policies says rightly where each policy stops, and where each log ended.';

/**
 * Follows a time or some witnesses. It is empty for today's policy.
 * @param {number | undefined} number
 */
export const underPolicy = (number) => (number ? `, under earlier policy ${number}` : '');

/**
 * Returns sentences that name the earlier policies on which some times or lookups rest, and the logs that gave their last word.
 * @param {{policy?: number, log: string, ended?: boolean}[]} used ranges and anchors
 */
export function owedToHistory(used) {
  const numbers = [...new Set(used.flatMap(({ policy }) => policy ?? []))].sort((a, b) => a - b);
  const endedLogs = new Set(used.filter(({ ended }) => ended).map(({ log }) => log));
  const sentences = [...endedLogs].map((log) => `The log ${log} has ended, and its last word was checked.`);
  if (numbers.length === 0) return sentences;
  const which = `${numbers.length > 1 ? 'policies' : 'policy'} ${numbers.join(', ')}`;
  return [`Times or lookups rest on the witnesses of earlier ${which}.`, ...sentences];
}

/**
 * @param {Policy} policy
 * @returns {HistoryFacts | undefined} nothing, unless there is an earlier policy
 */
export function describeHistory({ earlier, ends }) {
  if (earlier.length === 0) return undefined;
  return {
    earlier: earlier.map(({ number, replaced, policy }) => ({
      number,
      replaced: formatTime(replaced),
      witnesses: policy.witnesses.map(({ name }) => rawToText(name)),
    })),
    ended: Array.from(ends, ([origin, { last, unconfirmed }]) => ({ log: rawToText(origin), policy: last.under?.number, unconfirmed })),
  };
}

/**
 * @param {HistoryFacts['earlier'][number]} earlier
 * @returns {[string, Element]}
 */
function earlierFact({ number, replaced, witnesses }) {
  const names = witnesses.length > 0 ? [' Its witnesses: ', theirs(witnesses.join(', ')), '.'] : [];
  return [`Earlier policy ${number}`, html('span', {}, `Replaced at ${replaced}.`, ...names)];
}

/**
 * @param {HistoryFacts['ended'][number]} ended
 * @returns {[string, Element]}
 */
function endedFact({ log, policy, unconfirmed }) {
  const text =
    `${underPolicy(policy)}. What was anchored there is still demanded. ` +
    'The history vouches that it took nothing more, and no fresh lookup does.';
  return ['Ended log', html('span', {}, theirs(log), text, unconfirmed && html('strong', {}, ' Its end is unconfirmed.'))];
}

/** @param {HistoryFacts} history */
export function historyCard({ earlier, ended }) {
  const section = card(
    'Your history of policies',
    html('p', { class: 'quiet' }, 'An earlier policy counts only for what was logged before it was replaced. Number 1 is the oldest.'),
    facts([...earlier.map(earlierFact), ...ended.map(endedFact)]),
  );
  section.id = 'history';
  return section;
}
