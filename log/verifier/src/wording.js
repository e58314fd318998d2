// What each finding means to a reader who is no engineer, and what to do next.
// A meaning uses none of our terms, and so says "registered" for "anchored".

/** @import { Finding } from './verdict.js' */

/** @typedef {{meaning: string, advice: string}} Wording */

const askOwner = 'Keep the evidence exactly as it is, and ask its owner for the original records and an explanation.';
const askForFleetPack = 'Ask the organisation for a new pack of the fleet, as "anchorlog fleet pack" writes it.';
const auditOnline = 'Have an engineer run "anchorlog audit" on the evidence. It asks the log, which can settle this.';

/** @type {Record<string, Wording>} */
const reasons = {
  erased: { meaning: 'Records were registered, but none of them is in what was handed over.', advice: askOwner },
  truncated: {
    meaning: 'Some of the records that were registered are missing from what was handed over.',
    advice: askOwner,
  },
  rewritten: { meaning: 'What was handed over differs from the records that were registered.', advice: askOwner },
  'never-anchored': {
    meaning: 'No record is registered under the name that you gave, so nothing shows whether any was changed.',
    advice:
      'Confirm the id and the policy with whoever gave them to you. If both are right, ask the owner why nothing was anchored.',
  },
  'bad-proof': {
    meaning: 'A proof in the file that was handed over is false.',
    advice: 'Keep this file exactly as it is, and ask its owner for a new one and an explanation.',
  },
  'broken-link': {
    meaning: 'At least one record does not follow from the one before it.',
    advice: 'Keep the evidence exactly as it is, and ask its owner what happened at the broken link.',
  },
  'after-close': {
    meaning: 'More records were added after the machine had declared its records finished.',
    advice: 'Do not rely on the added records. Ask the owner who wrote them, and whether the machine has a newer id.',
  },
  late: {
    meaning: 'At least one record was not registered within the time that you allow.',
    advice: 'Ask the owner what caused the delay, and look for other support for the records concerned.',
  },
  unanchored: {
    meaning: 'The last records are not registered, and you require that all are.',
    advice: 'Do not rely on the last records yet. Ask the owner to anchor them, and to send a new pack.',
  },
  silent: {
    meaning: 'The machine gave no sign of life for longer than you allow.',
    advice: 'Ask the owner what the machine did in that time, and look for other evidence of it.',
  },
  withheld: {
    meaning: 'A machine registered records that were not handed over.',
    advice: 'Check that you gave every pack that you were sent. If you did, ask the organisation for the records that are missing.',
  },
  partial: {
    meaning: 'What was handed over is for a shorter time than you asked about: its older records are left out.',
    advice: 'If the shorter period will do, enter its start under "Since". If not, ask the owner for a pack that goes further back.',
  },
  stale: {
    meaning: 'What was handed over is too old to show that no records are missing.',
    advice: 'Ask the owner for newer evidence. If your question is about an earlier time, enter that under "As of".',
  },
  error: {
    meaning: 'No check was made, so this says nothing about any records.',
    advice:
      'Put that right, and press Check. If the evidence cannot be read, keep it as it is and ask its owner for a new copy.',
  },
};

/**
 * A finding's cause, if it has one, is worded in place of its reason. Every finding of "untrusted" or "declared" has one.
 * @satisfies {Record<string, Wording>}
 */
export const causes = {
  damaged: {
    meaning:
      'What was handed over differs from the records that were registered, in a way that a program can cause by accident.',
    advice:
      'Such damage can also hide a real change. Keep this file, and ask its owner for a new pack, made from the original records.',
  },
  'other-install': {
    meaning: 'What was handed over is not about the machine that you named.',
    advice:
      'Check the id against your own files, and do not take it from the evidence. ' +
      "If it is right, ask the owner for this machine's evidence.",
  },
  'missing-install': {
    meaning: 'What was handed over leaves out one of the names that you gave for the machine.',
    advice: 'Check each id against your own files. If they are right, ask the owner for evidence that covers them all.',
  },
  'no-lookups': {
    meaning: 'What was handed over comes without the proofs that the check needs.',
    advice: 'Ask the owner for the evidence again, exactly as the anchorlog command wrote it.',
  },
  'other-log': {
    meaning: 'What was handed over has no proof from a service that you rely on.',
    advice:
      'Check that you gave the right policy. If you did, ask the owner for evidence from every log that it names.',
  },
  policy: {
    meaning: 'The proofs are not confirmed by the parties that you rely on.',
    advice:
      'Check that you gave the right policy for the time of the evidence, from a source that you trust. ' +
      'If you did, ask the owner for new evidence, made with that same file.',
  },
  'needs-pack': {
    meaning: 'This kind of file cannot show all that you require.',
    advice: 'Ask the owner for a pack, which holds all the records and their history.',
  },
  handover: {
    meaning: 'The last records came after the machine gave up one of its names, and are not registered under another.',
    advice:
      'Do not rely on the last records yet. Ask the owner who wrote them, and for a new pack in which they are anchored.',
  },
  unfinished: {
    meaning: 'The last line was never registered. It may have been unfinished when the machine closed, or added later.',
    advice: 'Do not rely on the last line. Ask the owner where it comes from.',
  },
  undated: {
    meaning: 'A record does not say clearly when it was made, so nothing shows that it was registered in time.',
    advice: 'If the time has another name, enter that under "Time member". A time needs its zone. Otherwise ask the owner.',
  },
  postdated: {
    meaning: 'A record is dated later than it can have been made, so nothing shows that it was registered in time.',
    advice: "Ask the owner whether the machine's clock was wrong.",
  },
  'lag-unknown': {
    meaning: 'What was handed over does not show that every record was registered in time.',
    advice: auditOnline,
  },
  'silence-unknown': {
    meaning: 'What was handed over does not show that the machine gave signs of life as often as you require.',
    advice: auditOnline,
  },
  thinned: {
    meaning: 'What was handed over leaves out some of its proofs of time, and those that remain do not settle what you ask.',
    advice:
      'Ask the owner for a finer pack, best one that is made without --resolution. ' +
      'Or have an engineer run "anchorlog audit" on this one.',
  },
  gap: {
    meaning: 'Some records that were registered are left out of what was handed over, and nothing excuses that.',
    advice:
      'Ask the owner for the records that are left out. If they are older than the period that you ask about, enter its start under ' +
      '"Since". An erasure or a retention counts only in the check of a whole fleet. The pack of a clone has to name its original too.',
  },
  'gap-in-doubt': {
    meaning: 'Some records are left out of what was handed over, and its proofs do not settle whether that is excused.',
    advice:
      'If the logs or the witnesses have changed, check again with your history of policies. ' +
      'Otherwise ask the owner for the records that are left out.',
  },
  'ends-in-gap': {
    meaning: 'Records are left out in such a way that some of what the machine registered cannot be compared.',
    advice: 'Ask the owner for a new pack, made with every id that the machine has had and every log of your policy.',
  },

  // These arise only in the audit of a fleet.
  'roster-gap': {
    meaning: "Part of the organisation's list of its machines is left out. It could name more machines.",
    advice: askForFleetPack,
  },
  'undated-gap': {
    meaning: 'Records are left out that the organisation declared erased or too old to keep. Only you can say if it had a motive by then.',
    advice: 'Enter under "Declared before" when the audit or the dispute was announced, and check again.',
  },
  'late-gap': {
    meaning: 'Records are left out as erased or too old to keep, but that is not shown to have been declared before there was a motive.',
    advice: 'Ask the organisation why the records were removed, and for other evidence of what they held.',
  },
  'no-fleet-pack': {
    meaning: "The organisation's list of its machines is not among the files.",
    advice:
      "Check the fleet's id against your own files. " +
      'If it is right, add the pack that "anchorlog fleet pack" writes, which the organisation has to send.',
  },
  'no-fleet': {
    meaning: "The name that you gave is not that of an organisation's list of machines.",
    advice: 'Check the fleet\'s id against your own files. For the id of a machine, choose "One machine".',
  },
  'unknown-entry': {
    meaning: "The organisation's list of its machines says something that this page does not understand.",
    advice: 'Try the newest verifier. If that says the same, ask the organisation how the entry was made.',
  },
  'roster-changed': {
    meaning: "The organisation's list of its machines is not the one that it registered.",
    advice: "Keep the fleet's pack exactly as it is, and ask the organisation for the whole roster and an explanation.",
  },
  'roster-stale': {
    meaning: "The organisation's list of its machines is too old to show that none is left out.",
    advice: `${askForFleetPack} If a roster of an earlier time will do, enter that time under "Fleet as of".`,
  },
  'roster-undated': {
    meaning: "What was handed over does not show when each part of the organisation's list of machines was registered.",
    advice: askForFleetPack,
  },
  'older-fleet': {
    meaning: "The organisation's list of its machines continues an earlier list, which is not shown in full.",
    advice: 'Give the id and the pack of every fleet that the organisation has had, with a policy that names their logs.',
  },
  'unseen-entries': {
    meaning: "Part of the organisation's earlier list of machines is not shown. It could name more machines.",
    advice: "Ask the organisation what happened to the older fleet's key, and look for other evidence of which machines it had.",
  },
  'unreadable-pack': {
    meaning: 'A file cannot be read, so nothing is known of the records in it.',
    advice: 'Keep that file as it is, and ask the organisation for a new copy.',
  },
  'maybe-unreadable': {
    meaning: 'Records that a machine registered were not found. They may be in a file that cannot be read.',
    advice: 'Check again once every file can be read.',
  },
  'stray-pack': {
    meaning: "A file is about a machine that is not on the organisation's list.",
    advice: 'Ask the organisation whose pack that is, and why its id was never enrolled.',
  },
  'other-machine': {
    meaning: 'What was handed over is not about the machine that you named.',
    advice: "Check the machine's name. If it is right, ask the organisation for that machine's pack.",
  },
  'key-left-out': {
    meaning: 'What was handed over does not cover every name under which the machine registers its records.',
    advice: 'Ask the organisation for a new pack of that machine, with all its keys.',
  },
  'no-spare': {
    meaning: 'Nothing was handed over for a machine, and nothing shows whether it registered any records.',
    advice: `Check that you gave the right policy and every pack. ${askForFleetPack}`,
  },
  'nothing-anchored': {
    meaning: 'The machine has registered none of the records that were handed over, so nothing shows whether any was changed.',
    advice: 'Do not rely on those records. Ask the organisation why they were not anchored.',
  },
  inherited: {
    meaning: 'A machine took over some records from an earlier one, so it is not shown how long they waited to be registered.',
    advice: 'Check that machine without "Longest lag", and compare the times of its later records by hand.',
  },
  'orphan-tail': {
    meaning: "The last records in a file are not shown to be registered under any of the machine's names.",
    advice: 'Do not rely on those records. Ask the organisation where they come from.',
  },
  'changed-or-older': {
    meaning: 'A file names this machine, but after its first records it differs from what the machine registered.',
    advice: 'Do not rely on that file. Ask the organisation whose records it holds.',
  },
  'lost-history': {
    meaning: 'Records were declared lost, and the proofs for those before the loss are not all there.',
    advice: 'Ask the organisation for a new pack of that machine, with all its receipts.',
  },
  'undated-exception': {
    meaning: 'The organisation declared records lost. Only you can say whether it did so before it had a motive.',
    advice: 'Enter under "Declared before" when the audit or the dispute was announced, and check again.',
  },
  'late-exception': {
    meaning: 'The organisation declared records lost, and is not shown to have done so before it had a motive.',
    advice: 'Ask the organisation for other evidence of the loss, and of what the records held.',
  },
  'late-rest': {
    meaning: 'A machine was taken out of use only once there was a motive, and is not shown to have given signs of life until then.',
    advice: 'Ask the organisation what the machine did after its last anchor, and look for other evidence of it.',
  },
  'late-enrolment': {
    meaning: 'A machine was put on the list only once there was a motive, so it could have kept other records too.',
    advice: 'Ask the organisation why the key was enrolled so late, and whether the machine has had other ids.',
  },
};

/**
 * @param {Finding} finding
 * @returns {Wording}
 */
export const wordingOf = ({ reason, cause }) => (cause ? causes[cause] : reasons[reason]);
