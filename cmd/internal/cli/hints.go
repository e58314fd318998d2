package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// A library says what is wrong, and this file says what to type about it.

// hints follow the library's own words, so each starts with the punctuation that joins it to them.
var hints = map[remedy.Kind]string{
	remedy.HomeMissing:      `; check the path, or run "anchorlog init" on it`,
	remedy.HomeIsFile:       `; to anchor a plain log, name a new folder and give the log with --file`,
	remedy.NotInitialised:   `; run "anchorlog init" on it, which keeps any key that is there, or give the --state that init was given`,
	remedy.StateShared:      `; give each home its own --state`,
	remedy.DamagedConfig:    `; delete this file and run "anchorlog init" with the same flags as before, which keeps the key`,
	remedy.LostKey:          `; restore it from a backup, or start a new series with "anchorlog init --new-key", and enrol its id`,
	remedy.OtherKey:         `; run "anchorlog init" again to go on with that key`,
	remedy.WrongSavedPolicy: `; run "anchorlog init" again with the right policy`,
	remedy.PolicyWithoutLog: `; add the line that "anchorlog log init" printed`,
	remedy.PolicyDropsHistory: `; keep that log's line in it, give a history ("anchorlog policy succeed"), ` +
		`or start a new series with --new-key`,

	remedy.PlainLogNotDropped: `; let its files rotate and delete the old ones, or show only a period with "anchorlog pack --since"`,
	remedy.OtherRecorder: `; "anchorlog pack --since" shows only a period of any home. If only anchorlog records here, ` +
		`as in a restored backup, add one record with "anchorlog record" and try again`,
	remedy.ClosedNotDropped: `; start a new series with "anchorlog init --new-key" (in a fleet, enrol its id), try again, and close that`,

	remedy.NoAgents:         `; name one with --agent, or give --agent none for only the home and the service`,
	remedy.OtherPolicy:      `; leave out --policy to keep its own, give it the new one with "anchorlog init", or name another home`,
	remedy.TemporaryProgram: `; install anchorlog, as with "go install", and run that`,
	remedy.UnusableSettings: `. Nothing was changed; mend that, or name the other agents with --agent`,
	remedy.NoService:        `; mend that and run setup again, or give --no-service and run "anchorlog watch" yourself`,

	remedy.UnsafeQuorum:      `; to write it all the same, give --unsafe`,
	remedy.LogDropped:        `; keep its line, or end it: run "anchorlog log retire", and name a copy of it with --mirror`,
	remedy.LogStillOpen:      `; have its operator run "anchorlog log retire" or, if they will not, give --unconfirmed`,
	remedy.OldPolicyOutdated: `; as OLD, give the policy or the history that the log last ran under`,
	remedy.MirrorMayBeShort:  `; name a later mirror too, such as the log's folder, or give up what is missing with --unconfirmed`,

	remedy.NoLookups:          `; audit it online, or ask its owner for the output of "anchorlog pack"`,
	remedy.ReceiptForEvidence: `; check it with "anchorlog verify --policy FILE"`,

	remedy.NotAFleet:          `; check the path, or make one with "anchorlog fleet init"`,
	remedy.EmptyFleet:         `; restore it from a backup or, if the fleet is new, run "anchorlog fleet init" again`,
	remedy.LostFleetKey:       `; restore the folder from a backup, or go on in a new one with "anchorlog fleet init --succeeds"`,
	remedy.ClosedFleet:        `; use the folder of the fleet that succeeds it, or make that with "anchorlog fleet init --succeeds"`,
	remedy.EntriesNotAnchored: `; run the same command again`,
	remedy.OtherEntries: `. If nobody has such a copy, the key may be stolen: stop it with "anchorlog close DIR --at-anchor", ` +
		`and go on in a new folder with "anchorlog fleet init --succeeds"`,

	remedy.NotACallKey:     `; "anchorlog a2a keygen" makes one`,
	remedy.NoCallHome:      `; check the path. To start a new home, run "anchorlog init" on it, or give --create`,
	remedy.OtherParty:      `. Check HOME, --key and --key-id. A new DID needs a new home; if the home's records are wrong, give --did`,
	remedy.NoKeyID:         `. Give --key-id with that DID and the key's id, as in did:web:example.com#key-1`,
	remedy.NoOwnDocument:   `. Check --key, and give a new key a new --key-id; or give the document with --did-document`,
	remedy.NotAStore:       `; check the path, or make one with "anchorlog a2a import"`,
	remedy.NoSavedPolicy:   `; give it one with --policy`,
	remedy.PackNeedsPolicy: `; give one with --policy FILE`,
	remedy.UnknownInstall:  `; add its path to that install's line on the roster, or give --install ID`,
	remedy.WhoseFleet:      `; say whose each fleet is with --fleet DID=ID`,
	remedy.WhoseInstall:    `; find out whose it is, and say so with a line "ID DID" in a --roster file`,
	remedy.RevealsOthers:   `; leave it out, choose a period without them, or give --reveal-others`,

	remedy.NoLog:                `; "log init" creates a new log, and "log restore" brings back a lost one`,
	remedy.LogExists:            `; bring that log back with "log restore", or use another folder`,
	remedy.LogNotInPolicy:       `; add the line that "log init" prints`,
	remedy.IntervalTooLong:      `; to ask one witness less often, give it --witness-budget NAME=N`,
	remedy.BudgetTooSmall:       `; raise --witness-budget, or keep such witnesses out of the policy's quorum`,
	remedy.DamagedSettings:      `; restore it from a backup, and use "log move" to change a log's storage`,
	remedy.UnverifiedCheckpoint: `; check the policy, or use "log restore"`,
	remedy.DamagedLeaf:          `; run "log check"`,
	remedy.LostHistory: `; "log restore" brings it up to date from a monitor's mirror or a keeping witness, ` +
		`or a database from its bucket`,
	remedy.SilentWitness:    `; wait for it, or give it up with --without NAME`,
	remedy.LostRows:         ` with "log restore"`,
	remedy.LostBucket:       ` or, if the bucket was lost, see "log restore --help"`,
	remedy.LostDatabase:     ` or, if the database was lost, rebuild it with "log restore"`,
	remedy.SecondHistory:    `; see "log restore --help"`,
	remedy.DevLogInUse:      `; stop the other "anchorlog dev", or use another folder`,
	remedy.LostWitnessState: `, or retire the key and run "anchorlog witness init" on a new folder`,
}

// Explain returns an error's text, with the hint for each part of it that has one.
func Explain(err error) string {
	text := err.Error()
	switch e := err.(type) { //nolint:errorlint // this walks the whole tree, one error at a time
	case *remedy.Error:
		return Explain(e.Err) + hints[e.Kind]
	case interface{ Unwrap() error }:
		return explainWithin(text, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range e.Unwrap() {
			text = explainWithin(text, cause)
		}
	}
	return text
}

// explainWithin puts a cause's hint where the cause stands in the text that wraps it.
func explainWithin(text string, cause error) string {
	if cause == nil {
		return text
	}
	plain, explained := cause.Error(), Explain(cause)
	if strings.Contains(text, plain) {
		return strings.Replace(text, plain, explained, 1)
	}
	// The wrapper has reworded its cause, so only a hint at the cause's end can be placed.
	if hint, ok := strings.CutPrefix(explained, plain); ok {
		return text + hint
	}
	return text
}

// explainCertificate adds the hint for a server's certificate that does not verify. It is added
// at the source, since findings and reports keep only the text of a request that failed.
func explainCertificate(err error) error {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, otherHost := errors.AsType[x509.HostnameError](err)
	if unverified && !otherHost {
		return fmt.Errorf("%w; if it uses a private CA, name that with --ca", err)
	}
	return err
}

const (
	hintNewSeries = `; if it is lost, keep this id in the roster, end its series with "anchorlog close --at-anchor", ` +
		`and start another with "anchorlog init --new-key". In a fleet, also declare the loss with ` +
		`"anchorlog fleet declare --lost-after", and enrol the new id with --new-chain`
	// HintNewSealKey is for a home whose redaction.key cannot be used.
	HintNewSealKey    = `If the key is lost for good, "anchorlog record HOME --new-seal-key" goes on with another, and says so in the chain`
	hintOtherRecorder = `. If this recorder seals in another way, anchor its chain as a plain log with "anchorlog init --file"`
)

// alarmHints follow the detail of an alarm that stops an install from anchoring. They go by its reason.
var alarmHints = map[string]string{
	"erased":    hintNewSeries + ". If this install anchored a plain log, run init with --file again",
	"truncated": hintNewSeries,
	"rewritten": hintNewSeries,
	"rotated": `. To go on under this id through every rotation, run "anchorlog init --rotated PATTERN", such as 'app.log?*'. ` +
		`If the old file is gone, end the series with "anchorlog close --at-anchor", and start another with ` +
		`"anchorlog init --rotated PATTERN --new-key". In a fleet, enrol the new id with --new-chain`,
	"closed": `; start a new series with "anchorlog init --new-key", and keep both ids in the roster (in a fleet, enrol the new one). ` +
		"If you did not close it, somebody else holds the key",
	"unsealed": `. Run "anchorlog record" with no input as the recorder's user, and close again; ` +
		`or, to leave them out, "anchorlog submit" and "anchorlog close --at-anchor"`,

	"chain-head-unparseable":                 hintOtherRecorder,
	"chain-head-missing":                     hintOtherRecorder,
	"chain-head-missing-on-initialized-home": hintOtherRecorder,
	"chain-head-forged":                      hintOtherRecorder,
	"key-unparseable":                        hintOtherRecorder,
}

// SealKeyHint returns what follows the detail of a fault that a lost or replaced redaction.key causes, and "" for any other.
func SealKeyHint(fault *oatr.Fault) string {
	switch fault.Reason {
	case "key-missing", "key-unparseable", "chain-head-forged":
		return ". " + HintNewSealKey
	}
	return ""
}

// ExplainAlarm returns a copy of an install's alarm, with the hint for its reason.
func ExplainAlarm(alarm *oatr.Fault) *oatr.Fault {
	explained := *alarm
	explained.Detail += SealKeyHint(alarm) + alarmHints[alarm.Reason]
	return &explained
}

// ExplainWarning returns a copy of an install's warning, with the hint for its reason.
func ExplainWarning(warning *oatr.Fault) *oatr.Fault {
	explained := *warning
	switch warning.Reason {
	case "broken-link":
		explained.Detail += fmt.Sprintf(", and an audit will need --accept-break %d", warning.Line)
	case "unsealed":
		explained.Detail += `. The next "anchorlog record" seals what a failed one left, even with no input`
	}
	return &explained
}
