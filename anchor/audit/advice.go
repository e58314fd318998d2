package audit

import (
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// This file has the text of every Finding.Advice. A finding's detail is written where it is found.

// Advice for a lookup or a history that is missing, false or old.
const (
	adviceFalseProof   = "The file was changed after it was made. Ask its owner for a new one, and keep this one."
	adviceUnreachable  = "Check the log's URL in the policy, and try again. A pack or a disclosure can be audited with --offline."
	adviceOtherInstall = "Check the id against your own record of it. " +
		"If it is right, this is the wrong evidence: ask its owner for that install's."
	adviceOtherLog = "The id fits, so check the policy: it names a log that the evidence leaves out. " +
		"If the policy is right, ask for evidence made with it."
	adviceOtherPolicy = "The id fits, so check the policy. If keys or witnesses have changed since the evidence was made, " +
		`bring a history ("anchorlog policy succeed") and audit online, use the policy of that time, or ask for new evidence.`
	adviceUntrustedEvidence = "Audit online, or ask for new evidence."
	adviceUntrustedLog      = "Check that the policy is the log's current one. If it is, tell the log's operator."
	adviceStaleLog          = "Try again: a log renews its lookups every five minutes. " +
		"If this stays, it has stalled or something replays old answers, so tell its operator."
	adviceBeforePeriod   = "The evidence is from before the period, and says nothing of it. Ask for newer evidence."
	adviceUnknownInstall = "The logs' answers verify under the policy, so check the id first, " +
		"and then that the policy names the install's log. " +
		`If both are right, the install has never run "anchorlog submit" or "anchorlog watch" against these logs.`
)

func adviceStaleEvidence(asOf time.Time) string {
	return fmt.Sprintf("Ask for newer evidence or, if that time is late enough for you, add --as-of %s.", formatTime(asOf))
}

// Advice for a chain that does not start with the anchored records.
const (
	adviceRestore = "Check that this is the right evidence for the id. " +
		"If so, keep it as it is and ask its owner for the anchored records: a true copy will pass."
	adviceRotated = "If the file was rotated away, audit the rotated file or, if the install follows its rotated files, " +
		"the install's folder, which stands for them all. Otherwise keep it as it is, and ask its owner for the anchored lines."
	adviceEarlyCopy = "A copy that was taken while the install went on anchoring looks like this too; " +
		`"anchorlog pack" makes one that does not.`
	adviceGapsFile = "Ask the owner for a pack, or for the " + gap.File + " that goes with this chain. " +
		"It is read only beside a file named " + oatr.ChainFile + " or " + oatr.ChainFile + ".gz, and never with stdin."
	adviceDamaged = "Tools damage files in this way, so it need not be tampering, but it may hide some. " +
		"Get the original, best as a pack, and audit again."
)

func adviceLikelyMeant(path string) string {
	return fmt.Sprintf("The folder has no %s. If you meant %s, audit that.", oatr.ChainFile, path)
}

// Advice for a gap.
const (
	adviceLatestInGap = `Ask for a pack that "anchorlog pack" made with all of the chain's ids, or for the records in that gap.`
	adviceWithheld    = "Ask the owner for those records. If they were erased or have expired, the owner's fleet has to declare that, " +
		"and the audit needs --fleet."
	adviceUnreadFile        = "That need not be tampering: with the true file in a form that can be read, its records will pass."
	adviceWithheldPrefix    = "If you are asking only about a later period, add --since."
	adviceClone             = "If the machine is a clone, its pack has to name the original's id too, whose receipts date those records."
	adviceExpiredSince      = "Ask for a new pack, or audit the home again, in five minutes: an idle log's time can be that far behind."
	adviceDeclared          = "The organisation may have said this with a motive. Ask for other evidence of what happened."
	adviceDeclaredBefore    = "Add --declared-before with the time at which the audit or the dispute was announced."
	adviceGapUndated        = `If witnesses have been replaced, bring a history of the policy ("anchorlog policy succeed"), and audit online.`
	adviceGapThinned        = "Ask for those records, or for a finer pack, with every receipt: one that is made without --resolution."
	adviceExceptionUnproved = "Audit online, and with a pack that reaches up to today."
)

func advicePartial(since time.Time) string {
	return fmt.Sprintf("Ask for a pack of the whole period or, if the shorter one is enough for you, add --since %s.", formatTime(since))
}

// Advice for a broken link.

func adviceAnchoredBreak(line uint64) string {
	return fmt.Sprintf("Two recorders writing at once leave this. If it is explained, add --accept-break %d. "+
		"For a log that is not OATR, add --plain.", line)
}

func adviceUnanchoredBreak(line uint64) string {
	return fmt.Sprintf("If the break is explained, add --accept-break %d.", line)
}

// Advice for records after the last anchor.
const (
	adviceSubmitAndAudit = `Have the install run "anchorlog submit", and audit again.`
	adviceSubmitAndPack  = `Have the install run "anchorlog submit", and ask for a new pack.`
	adviceSubmitFirst    = `Run "anchorlog submit" first.`
	adviceSubmitIfExists = `If the record exists, have the install run "anchorlog submit".`
	adviceLostKey        = "If that key is lost, ask the owner who wrote those records."
	adviceUnfinishedLine = "No anchor covers that line, so do not rely on it. Ask the owner where it comes from."
	adviceAfterClose     = "No anchor of these ids can ever cover those records. " +
		"If the chain went on under a new key, audit it with that id too. Otherwise ask its owner who wrote them."
)

// Advice for the limits on lag and silence.
const (
	adviceLate    = "Until it was anchored, the record could be changed unseen. Ask why the install was not anchoring then."
	adviceUndated = `--max-lag needs every record to be one JSON object with one top-level "ts" in ISO 8601, with a zone. ` +
		"If the time is in another member, has a space for its T or is a Unix time, name its member with --time-member. " +
		"Otherwise look at that record, or audit without --max-lag."
	advicePostdated = "The recorder's clock is wrong, or the time was made up. Ask its owner which."
	adviceSilent    = "Whatever was recorded in that time could be changed or deleted unseen. " +
		"Ask why the install made no statement then: it may have been switched off, or the log out of reach."
	adviceFinerPack        = "Audit online, or ask for a finer pack: one that is made with a shorter --resolution, or with none."
	adviceEveryReceipt     = "Audit online, or ask for a finer pack, with every receipt: one that is made without --resolution."
	adviceEarliestReceipts = "Audit online, where the log gives each statement's earliest receipt. " +
		`If witnesses have been replaced, bring a history of the policy ("anchorlog policy succeed").`
)

// Advice for a pack or a disclosure that the logs have since overtaken or contradicted.
const (
	adviceLogMisbehaved     = `Keep the evidence: it shows that the log misbehaved. Tell its witnesses, and run "anchorlog monitor".`
	adviceNewerEvidence     = "Ask for newer evidence."
	adviceNewerForOtherLog  = "Ask for newer evidence, which will be held against that log too."
	adviceNewPack           = "Ask for a new pack."
	advicePackDiffers       = "Keep the pack as it is, and ask its owner for a new one and for the cause of the difference."
	adviceDisclosureDiffers = "Keep the disclosure, and ask its owner for a pack and for the cause of the difference."
)

// Advice for a chain of a fleet.
const (
	adviceNewFleetPack  = `Ask for a new fleet pack, made by "anchorlog fleet pack" under this policy, or audit online.`
	adviceLossOvertaken = "Somebody still uses that key. " +
		"Ask the fleet's owner to close its series, declare the loss again, and make new packs."
)

// Advice for a disclosure that is false, or cannot show what was demanded.
const (
	adviceFalseDisclosure = "Do not rely on what it shows. Ask its owner for a new disclosure or a pack, and keep this file."
	advicePackForHistory  = "Ask for a pack, which holds the whole chain and its history."
	advicePackForLag      = "Ask for a pack, which can prove that a record was late."
)
