// The words that a report explains if it uses them.

import { card, facts } from './dom.js';

/**
 * Each term, a regular expression that finds it in a report, and what it means.
 * @type {[name: string, pattern: string, meaning: string][]}
 */
const terms = [
  [
    'Anchor',
    'anchor(s|ed|ing)?',
    "To register a fingerprint of a machine's records with a log, so that any later change or removal shows.",
  ],
  ['As of', 'as of', 'The time up to which a result holds. It says nothing of what happened later.'],
  ['Chain', 'chains?', "The file that holds one machine's records, in the order in which they were written."],
  ['Checkpoint', 'checkpoints?', "A log's signed summary of all that it held at one moment."],
  ['Closed', 'close[ds]?', 'The machine has declared that it will register nothing more under this id.'],
  ['Cosign', 'cosign(s|ed|atures?)?', "What a witness does when it adds its own signature, and the time, to a log's."],
  ['Disclosure', 'disclosures?', 'A file with some records and their proof. It shows none of the other records.'],
  ['Enrol', 'enrol(s|led|ments?)?', "To put an id on a fleet's roster, as a key of one machine."],
  ['Epoch', 'epochs?', "A log's signed list, called its map, of each install's last statement at one moment."],
  ['Erasure', 'eras(ures?|ed)', 'The removal of chosen records, as the law can demand. It excuses a gap only if it was declared in time.'],
  ['Evidence', 'evidence', 'The file that was handed over to be checked.'],
  ['Exception', 'exceptions?', "An organisation's own declaration that some of a machine's records are lost, erased or too old to keep."],
  ['Fleet', 'fleets?', 'All the machines of one organisation. It has an id of its own, under which it registers its roster.'],
  ['Gap', 'gaps?', 'Registered records that are not shown. Fingerprints stand in their place, so the others can still be checked.'],
  ['History', 'history', "Your file with today's policy, the earlier ones, and the logs that have ended."],
  ['Id', 'ids?', 'The long code under which a machine registers its records. A machine may have had several.'],
  ['Index', 'index', 'The position of an entry in a log, by which it can be found again.'],
  ['Install', 'installs?', "The copy of anchorlog that registers one machine's records."],
  ['Job', 'jobs?', 'A short run, such as a build, that has a key of its own and is expected to close.'],
  ['Key', 'keys?', 'What a machine, a log or a witness signs with. A machine that gets a new key also gets a new id.'],
  ['Lag', 'lag', 'How long a record waited to be registered. For so long, it could be changed unseen.'],
  ['Leaf', 'leaf', 'One entry of a log.'],
  [
    'Link',
    'links?|prevHash',
    'Each record holds a fingerprint of the one before it, its prevHash. A link is broken if that does not fit.',
  ],
  [
    'Log',
    'logs?',
    'A service outside the machine that keeps fingerprints of records, and can only be added to. It never sees the records.',
  ],
  ['Lookup', 'lookups?', "A log's signed answer to the question of what a machine has registered."],
  ['Monitor', 'monitors?', 'A program that reads a whole log, and raises an alarm if the log breaks its rules.'],
  ['Notary', 'notary|time stamps?', 'An outside service that signs the time at which it saw a fingerprint. That is a time stamp.'],
  ['Not established', 'not established', 'What you asked is shown to be neither true nor false.'],
  ['Owner', 'owners?', 'Whoever controls the machine, and could change its records.'],
  ['Pack', 'packs?', "A zip file with a copy of a machine's records and their proofs."],
  ['Period', 'periods?', 'The time that you ask about. A record belongs to it by when it was registered, whatever date it bears.'],
  ['Policy', 'polic(y|ies)', 'Your file that names the logs and the witnesses to be trusted.'],
  ['Quorum', 'quorum', 'How many witnesses, and which, must have signed for the policy to be satisfied.'],
  ['Receipt', 'receipts?', 'The proof that a log held a statement by a certain time.'],
  [
    'Record',
    'records?',
    "One entry of a machine's activity, such as a command that an AI agent ran. Records are numbered from 1.",
  ],
  ['Recorder', 'recorder', 'The program on the machine that writes the records.'],
  ['Retention', 'retentions?', 'How long an organisation has declared that it keeps records. Only the oldest records can expire under it.'],
  ['Roster', 'rosters?', "An organisation's list of its machines and their ids. Nothing can be taken off it unseen."],
  [
    'SHA-256',
    'SHA-256|hash(es)?',
    'A fingerprint of a file, also called its hash. If one character of the file changes, so does this code.',
  ],
  [
    'Silence',
    'silen(t|ce)',
    'A time without any statement. What a machine records then can be changed or deleted unseen.',
  ],
  [
    'Statement',
    'statements?',
    "A machine's signed message to a log, with the number of its records and their fingerprint.",
  ],
  ['Strict', 'strict', 'The demand that every record be anchored.'],
  [
    'Times',
    String.raw`\d{4}-\d\d-\d\dT[\d:]+Z`,
    'They read year-month-day, the letter T, the time of day, and Z for Coordinated Universal Time (UTC).',
  ],
  ['Tree', 'tree', 'One fingerprint of many records, made so that each can be proved alone.'],
  ['ts', 'ts', "A record's own timestamp. The machine chose it, so it proves nothing."],
  [
    'Unanchored',
    'unanchored',
    'Not registered. Nothing shows whether such a record was changed, or when it was written.',
  ],
  [
    'Witness',
    'witness(es|ed)?',
    'A separate party that confirms what a log held at a certain time, so that the log cannot rewrite its past.',
  ],
];

/**
 * Returns the text that we wrote in an element.
 * @param {Element} element
 */
export function proseOf(element) {
  const pieces = [];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    // A word in a disclosed record, an id, a name or a reason comes from the evidence, and needs no explanation.
    if (!walker.currentNode.parentElement?.closest('pre, code, bdi')) pieces.push(walker.currentNode.textContent);
  }
  return pieces.join(' ');
}

/**
 * Returns the terms in a text, and those that their meanings use in turn.
 * @param {string} text
 * @returns {typeof terms}
 */
function termsIn(text) {
  const used = terms.filter(([, pattern]) => new RegExp(`\\b(${pattern})\\b`, 'i').test(text));
  const unread = used.map(([, , meaning]) => meaning).filter((meaning) => !text.includes(meaning));
  return unread.length > 0 ? termsIn([text, ...unread].join(' ')) : used;
}

/** @param {Element[]} report */
export function glossaryCard(report) {
  const used = termsIn(report.map(proseOf).join(' '));
  const glossary = card('Words used here', facts(used.map(([name, , meaning]) => [name, meaning])));
  glossary.id = 'glossary';
  return glossary;
}
