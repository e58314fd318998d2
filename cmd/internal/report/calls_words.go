package report

import (
	"cmp"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/callbundle"
)

// This file has the plain words of a page about calls.

const (
	neitherIsRight = " Nothing here shows which is right."
	agreeInPart    = "The two accounts agree only in part, and the rest is one party's word."
	makersDoing    = " That is held against neither party, as whoever made the file could have caused it."
)

// callMeanings say what each reason means. PARTY stands for the party that the finding names.
var callMeanings = map[a2a.Reason]string{
	a2a.Matched:      "Both parties signed the same account of the call.",
	a2a.BadSignature: "PARTY registered an account whose signature is not its own, or is false.",
	a2a.Late:         "PARTY registered its account only after the dispute had begun, when it could have been written to suit.",
	a2a.Suppressed:   "PARTY signed for a call while it took place, and then left that call out of its own records.",
	a2a.Equivocation: "PARTY signed two accounts that cannot both be true.",
	a2a.SequenceGap:  "PARTY numbers its accounts, and some numbers are missing before this one.",
	a2a.Duplicate:    "PARTY registered the same account twice.",
	a2a.Malformed:    "PARTY registered an account that cannot be read.",
	"rewritten":      "PARTY registered two different versions of its records.",

	a2a.PartyMismatch:      "The two accounts differ on who took part in the call, or on what led to it." + neitherIsRight,
	a2a.InputMismatch:      "The two accounts differ on what was asked." + neitherIsRight,
	a2a.OutputMismatch:     "The two accounts differ on what was answered." + neitherIsRight,
	a2a.StatusMismatch:     "The two accounts differ on whether the call succeeded." + neitherIsRight,
	a2a.CapabilityMismatch: "The two accounts differ on which service was used." + neitherIsRight,
	a2a.PactMismatch:       "The two accounts differ on which terms applied." + neitherIsRight,
	a2a.ExtensionMismatch:  "The two accounts differ in a detail that the parties added themselves." + neitherIsRight,
	a2a.TimeOrder:          "The times that are claimed for a call cannot all be true.",
	a2a.CallerOnly:         "The caller says that a call took place, and the callee has no account of it." + neitherIsRight,
	a2a.CalleeOnly:         "The callee says that a call took place, and the caller has no account of it." + neitherIsRight,
	a2a.Withheld:           "Some of the records that PARTY registered have not been handed over, or not been loaded.",

	"stale":                   "Some of the evidence is too old to show all that was registered." + makersDoing,
	"partial":                 "The file does not have all the records in which a call between the two could be.",
	"untrusted":               "Some of the evidence is missing or damaged, or does not fit the ids and the policy that were given.",
	"unreachable":             "A log could not be asked.",
	"declared":                "A party says that records were lost or erased, or it listed some of them late. Calls could be missing.",
	a2a.Unverified:            "There is not enough here to tell whether the two parties agree about a call.",
	a2a.Untimed:               "Nothing here shows that an account was registered in time, or that it was not.",
	callbundle.PayloadMissing: "The text of a request or an answer is not in the file." + makersDoing,
}

func explainCallFinding(f a2a.Finding, names partyNames) plainFinding {
	meaning := cmp.Or(callMeanings[f.Reason], "The check ended with the finding “"+string(f.Reason)+"”.")
	if f.MatchedInPart() {
		meaning = agreeInPart
	}
	meaning = strings.ReplaceAll(meaning, "PARTY", cmp.Or(names[f.Party], f.Party, "One party"))
	detail := f.Detail
	for did, name := range names {
		// One DID may be the start of another, so only whole words are replaced.
		detail = strings.NewReplacer(" "+did+" ", " "+name+" ", " "+did+", ", " "+name+", ").Replace(" " + detail + " ")
	}
	tone := toneOf(Verdict(audit.Reason(f.Reason)))
	return plainFinding{Reason: f.Reason, Tone: tone, Meaning: meaning, Detail: strings.TrimSpace(detail)}
}

var outcomeWords = map[a2a.Status]string{
	a2a.StatusSuccess: "Succeeded", a2a.StatusError: "Failed", a2a.StatusTimeout: "Timed out", a2a.StatusRejected: "Was refused",
}

var partTitles = map[string]string{"input": "The request", "output": "The answer", "pact": "The terms", "attestation": "The attestation"}

var notShownOfAnyCall = []string{
	"That an account is true. Two accounts that agree show only that both parties signed the same.",
	"What happened outside the calls, such as whether a payment arrived.",
	"That an id belongs to a given person or company. Whoever ran the check supplied the ids.",
}

var notShownByBundle = []string{
	"Either party's calls with anybody else, even if one of them led to a call here.",
	"A call that neither party registered in time in a chain meant for it, such as one that was still under way.",
	"Anything that a party registered after the file's evidence ends. It could have added a missing account since.",
}

const (
	notShownByStore = "That the store has everything. This page takes the store's word for what the parties registered, " +
		"and is about this one call."
	notShownOffline = "That an account was not registered earlier than this page says. Only the log can tell, and it was not asked. " +
		"So an account that claims a time after its own registration could go unnoticed."
	notShownWithoutDispute = "That the accounts were registered before the dispute began. No such time was given, so compare the times above."
)

// callTerms are in the order of the alphabet, as a page lists them.
var callTerms = []pageTerm{
	newTerm("Account", `accounts?|records?`, "What one party wrote down and signed about one call. It is also called a record."),
	newTerm("Attestation", `attestation`, "A document by which a party claims something about its own software."),
	newTerm("Call", `calls?`,
		"One request from one party's software to the other's, with its answer. The caller asks, and the callee answers."),
	newTerm("Chain", `chains?`, "A file in which a party keeps its accounts, in order. A general chain is one for calls with anybody."),
	newTerm("Fingerprint", `fingerprints?|SHA-256|hash`,
		"A code that is worked out from a text, also called its hash or SHA-256. If one character changes, so does the code."),
	newTerm("Fleet", `fleets?|rosters?|enrol\w*`,
		"A party's registered list of all its chains, also called its roster. To enrol a chain is to add it. None can be taken off."),
	newTerm("Grace period", `grace`, "The time that a party is allowed for registering a call."),
	newTerm("Id", `ids?|DID`, "A code that names a party, a fleet, a chain or a call. A party's id is called its DID."),
	newTerm("Install", `installs?`, "The program that registers one chain."),
	newTerm("Log", `logs?|lookups?`,
		"An outside service that keeps fingerprints of accounts, and can only be added to. A lookup is its signed word on what it has."),
	newTerm("Pack", `packs?`, "A copy of a chain with the log's proofs."),
	newTerm("Policy", `policy`, "The file, brought by whoever ran the check, that names the logs and the witnesses to be trusted."),
	newTerm("Proof", `proofs?`, "In a call, a signed note that one party hands the other, so that it cannot later deny having taken part."),
	newTerm("Receipt", `receipts?|statements?`,
		"A log's evidence that a party had registered some accounts, in a statement, by a certain time."),
	newTerm("Register", `regist\w+|anchor\w*`,
		"To leave an account's fingerprint with a log, also called anchoring. After that, any change or removal shows."),
	newTerm("Store", `store|import\w*`, "The database into which the parties' chains are loaded, or imported, to be compared."),
	newTerm("Times", `\d{4}-\d\d-\d\dT[\d:]+Z`,
		"All are in Coordinated Universal Time (UTC), and read year-month-day, the letter T, the time of day, and Z for UTC. "+
			"The time by which an account was registered is proved. Its other times are its signer's word."),
	newTerm("Witness", `witness(es)?|monitor`,
		"An outsider that confirms what a log held at a certain time. A monitor reads the whole log to check it."),
}
