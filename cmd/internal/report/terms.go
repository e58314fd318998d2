package report

import (
	"html"
	"regexp"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/audit"
)

// A pageTerm is a word that a report explains if it uses it.
type pageTerm struct {
	Name, Meaning string
	use           *regexp.Regexp
}

func newTerm(name, pattern, meaning string) pageTerm {
	return pageTerm{name, meaning, regexp.MustCompile(`(?i)\b(?:` + pattern + `)\b`)}
}

// pageTerms are in the order of the alphabet, as a page lists them.
var pageTerms = []pageTerm{
	newTerm("Anchor", `anchor(s|ed|ing)?`,
		"To register a fingerprint of a machine's records with a log, so that any later change or removal shows. "+
			"An anchor is such a registration."),
	newTerm("As of", `as[ -]of`, "The time up to which a result holds. It says nothing of what happened later."),
	newTerm("Chain", `chains?`, "The file that holds one machine's records, in the order in which they were written."),
	newTerm("Checkpoint", `checkpoints?`, "A log's signed summary of all that it held at one moment."),
	newTerm("Closed", `clos(e|es|ed)`, "The machine has declared that it will register nothing more under this id."),
	newTerm("Cosign", `cosign(s|ed|ers?|atures?)?`,
		"What a witness does when it adds its own signature, and the time, to a log's."),
	newTerm("Disclosure", `disclosures?`, "A file with one or more records and their proof. It shows none of the other records."),
	newTerm("Evidence", `evidence`, "The file or folder that was handed over to be checked."),
	newTerm("Exception", `exceptions?`,
		"An organisation's own registered notice that records were lost, were erased or expire. Only the audit of its whole list sees one."),
	newTerm("Excused", `excuse[sd]?`,
		"Allowed to be left out, as from before the period or under an exception. It says nothing of what the records held."),
	newTerm("Fleet", `fleets?`, "Several machines that are audited together."),
	newTerm("Gap", `gaps?`,
		"Registered records that were left out of the evidence. Their fingerprints stand in for them, so the others can still be checked."),
	newTerm("History of policies", `history of policies|earlier polic(y|ies)`,
		"The auditor's file with today's policy, the earlier ones and the logs that have ended. With it, old records keep their times."),
	newTerm("Home", `homes?`, "The folder in which a machine keeps its records."),
	newTerm("Id", `ids?`, "The long code under which a machine registers its records. A machine may have had several."),
	newTerm("Index", `index`, "The position of an entry in a log, by which it can be found again."),
	newTerm("Install", `installs?`, "The copy of anchorlog that registers one machine's records."),
	newTerm("JSON", `JSON`, "Another form of this report, for programs."),
	newTerm("Key", `keys?`, "What a machine or a witness signs with. A machine that gets a new key also gets a new id."),
	newTerm("Label", `labels?`, "The name that the auditor gave a machine."),
	newTerm("Lag", `lag`, "How long a record waited to be registered. For so long, it could be changed unseen."),
	newTerm("Link", `links?|prevHash`,
		"Each record holds a fingerprint of the one before it, called its prevHash. A link is broken if that fingerprint does not fit."),
	newTerm("Line", `lines?`, "A line of a text file. In a chain, each line is one record."),
	newTerm("Log", `logs?`,
		"A service outside the machine that keeps fingerprints of records, and can only be added to. It never sees the records."),
	newTerm("Lookup", `lookups?|looked up`,
		"A log's signed answer to the question of what a machine has registered. By itself it checks no record."),
	newTerm("Monitor", `monitors?`, "A program that reads a whole log, and raises an alarm if the log breaks its rules."),
	newTerm("Not established", `not established`,
		"The check could not be finished. The records are shown to be neither right nor wrong."),
	newTerm("Notary", `notary|time stamps?`,
		"An outside service, also called a time-stamping authority, that signs the time at which it saw a fingerprint. That is a time stamp."),
	newTerm("OATR", `OATR`, "The format in which AI agents write down what they do."),
	newTerm("Offline", `offline`, "Checked from the file that was handed over alone, without asking the log."),
	newTerm("Owner", `owners?`, "Whoever controls the machine, and could change its records."),
	newTerm("Pack", `packs?`, "A copy of a machine's records together with their proofs, usually as one zip file."),
	newTerm("Period", `periods?`,
		"The time that the auditor asked about. A record belongs to it by when it was registered, whatever time the record claims."),
	newTerm("Plain log", `plain log`, "An ordinary text file whose lines are registered as records."),
	newTerm("Policy", `policy`, "The auditor's file that names the logs and the witnesses to be trusted."),
	newTerm("Quorum", `quorum`, "How many witnesses, and which, must have signed for the policy to be satisfied."),
	newTerm("Receipt", `receipts?`, "The proof that a log held a statement by a certain time."),
	newTerm("Record", `records?`,
		"One entry of a machine's activity, such as a command that an AI agent ran. Records are numbered from 1."),
	newTerm("Recorder", `recorders?`, "The program on the machine that writes the records."),
	newTerm("Root", `root`, "One fingerprint of all the records together."),
	newTerm("Roster", `roster`, "The auditor's list of the machines to check, and of where their records are."),
	newTerm("Seal", `seal(s|ed)?`,
		"The machine's own note of how many records it has. The machine can rewrite it, so the result does not rest on it."),
	newTerm("seq", `seq`, "The number of records that a seal or a statement gives."),
	newTerm("Series", `series`, "All the statements that were made under one id in one log."),
	newTerm("SHA-256", `SHA-256|hash(es)?`,
		"A fingerprint of a file, also called its hash. If one character of the file changes, so does this code."),
	newTerm("Silent", `silent|silence`,
		"Without any statement. What a machine records in such a time can be changed or deleted unseen."),
	newTerm("Statement", `statements?`,
		"A machine's signed message to a log, with the number of its records and their fingerprint."),
	newTerm("Succeed", `policy succeed`, "The command that adds a new policy to a history of policies."),
	newTerm("Times", `\d{4}-\d\d-\d\dT[\d:]+Z|UTC`,
		"All are in Coordinated Universal Time (UTC), and read year-month-day, the letter T, the time of day, and Z for UTC."),
	newTerm("ts", `ts|timestamps?`, "A record's own timestamp. The machine chose it, so it proves nothing."),
	newTerm("Unanchored", `unanchored`,
		"Not registered. Nothing shows whether such a record was changed, or when it was written."),
	newTerm("Witness", `witness(es|ed)?`,
		"A separate party that confirms what a log held at a certain time, so that the log cannot rewrite its past."),
}

// reasonTerms explain the word of every finding on a page. Its opening sentence explains only the gravest.
func (p *Page) reasonTerms() []pageTerm {
	var terms []pageTerm
	findings := slices.Clone(p.Findings)
	if p.explainOwn != nil {
		for _, f := range findings {
			term := pageTerm{Name: "The finding “" + string(f.Reason) + "” at the top", Meaning: p.explainOwn(f).meaning}
			if !slices.Contains(terms, term) {
				terms = append(terms, term)
			}
		}
		findings = nil
	}
	for _, group := range p.Groups {
		for _, row := range group.Rows {
			findings = append(findings, row.Findings...)
		}
	}
	var reasons []audit.Reason
	for _, f := range findings {
		if !slices.Contains(reasons, f.Reason) {
			reasons = append(reasons, f.Reason)
		}
	}
	slices.SortStableFunc(reasons, audit.Reason.Compare)
	for _, reason := range reasons {
		terms = append(terms, pageTerm{Name: "The finding “" + string(reason) + "”", Meaning: explainReason(reason).meaning})
	}
	return terms
}

// notProse matches markup, and the elements that hold names, paths and records. A word in those is not ours.
var notProse = regexp.MustCompile(`(?s)<code.*?</code>|<pre.*?</pre>|<bdi.*?</bdi>|<[^>]*>`)

// termsUsedIn returns the terms in a page's body, and those that their explanations use in turn.
func termsUsedIn(body string, glossary []pageTerm) []pageTerm {
	// A large fleet says the same few things many times, so each is searched once.
	seen := map[string]bool{}
	var texts []string
	for _, piece := range notProse.Split(body, -1) {
		if !seen[piece] {
			seen[piece] = true
			texts = append(texts, html.UnescapeString(piece))
		}
	}
	used := map[string]bool{}
	for len(texts) > 0 {
		var explanations []string
		for _, t := range glossary {
			if !used[t.Name] && slices.ContainsFunc(texts, t.use.MatchString) {
				used[t.Name] = true
				explanations = append(explanations, t.Meaning)
			}
		}
		texts = explanations
	}
	return slices.DeleteFunc(slices.Clone(glossary), func(t pageTerm) bool { return !used[t.Name] })
}
