// The findings for a series that does not hold (7.5 step 1).

/** @import { Report } from './anchors.js' */
/** @import { Fault } from './form.js' */
/** @import { Series } from './series.js' */
import { describeSeries } from './anchors.js';
import { formFaults } from './form.js';
import { formatCount, formatNumber, formatRecords } from './verdict.js';

/**
 * Says which records a short chain lacks, as far as that is known. A chain that lost its start is as short as
 * one that lost its end, so the loss is placed at the end only if every record that is left is proved.
 * @param {number} records
 * @param {number} proved
 * @param {number} anchored
 */
function describeLoss(records, proved, anchored) {
  if (proved === records) {
    return `The chain ends at record ${formatNumber(records)} of the ${formatNumber(anchored)} that were anchored`;
  }
  const loss = `The chain has ${formatCount(records, 'record')}, but ${formatNumber(anchored)} were anchored.`;
  if (proved === 0) return `${loss} None of them is proved, and nothing shows which are missing`;
  return `${loss} The proof reaches only ${formatRecords(1, proved)}, and nothing shows which of the later ones are missing`;
}

/**
 * Adds the findings for a series that does not hold.
 * @param {Report} report
 * @param {Series} series
 * @param {Fault | null} damage the first fault in the file's form, such as a changed line end
 * @returns {boolean} whether that damage explains the failure
 */
export function judgeSeries(report, { id, origin, latest, lastMatch, firstMismatch, endsInGap }, damage) {
  const { records, findings } = report;
  const anchored = latest.seq;
  const whose = describeSeries(id, origin);
  // The series does not hold, so its last record is unproved whatever else matched.
  const proved = Math.min(lastMatch?.seq ?? 0, anchored - 1);
  report.matched = Math.min(report.matched, proved);

  if (endsInGap && !firstMismatch) {
    const detail = `The latest statement ends inside a gap, so nothing proves ${formatRecords(proved + 1, anchored)} (${whose}).`;
    findings.push({ reason: 'untrusted', cause: 'ends-in-gap', first: proved + 1, last: anchored, detail });
    return false;
  }
  if (damage) {
    const inUnprovedPart = damage.line > proved && damage.line <= (firstMismatch?.seq ?? anchored);
    // A chain that matches as far as it can be compared, and then ends, has lost records. Damage cannot explain that.
    const onlyShort = !firstMismatch && proved !== 0 && damage.reason !== 'record-too-large';
    if (inUnprovedPart && !onlyShort) {
      const fault = `Line ${formatNumber(damage.line)} ${formFaults[damage.reason]}.`;
      const detail = `The chain is not as anchored, from ${formatRecords(proved + 1, anchored)} (${whose}). ${fault}`;
      findings.push({ reason: 'rewritten', cause: 'damaged', first: proved + 1, last: anchored, detail });
      return true;
    }
  }
  if (records === 0) {
    const detail = `There are no records, but the log holds an anchor for ${formatRecords(1, anchored)} (${whose}).`;
    findings.push({ reason: 'erased', first: 1, last: anchored, detail });
  } else if (records < anchored) {
    const detail = `${describeLoss(records, proved, anchored)} (${whose}).`;
    findings.push({ reason: 'truncated', first: proved + 1, last: anchored, detail });
  }
  if (firstMismatch) {
    const first = Math.min(proved + 1, firstMismatch.seq);
    const last = firstMismatch.seq;
    const detail =
      `The first change is in ${formatRecords(first, last)}: ` +
      `the chain does not match the statement at index ${firstMismatch.index} (${whose}).`;
    findings.push({ reason: 'rewritten', first, last, detail });
  }
  return false;
}
