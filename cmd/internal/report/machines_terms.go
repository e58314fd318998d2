package report

import (
	"slices"
	"strings"
)

// fleetTerms join pageTerms on the page of an anchored fleet, or take the place of those with the same name.
var fleetTerms = []pageTerm{
	newTerm("Announced", `announce(d|ment)`,
		"When the organisation learnt of the audit or the dispute. From then on, it had a motive to hide something."),
	newTerm("Chain", `chains?`,
		"One unbroken run of a machine's records. A machine starts a new chain after it has lost records, and for each job."),
	newTerm("CSV", `CSV`, "Another form of this report, for spreadsheets."),
	newTerm("Declare", `declar(e|es|ed|ation)`,
		"To add an entry to the roster that says that records were lost or erased, or expire at some age."),
	newTerm("Enrol", `enrol(s|led|ments?)?`,
		"To put a machine's id on the roster. From then on, every audit demands all the records that were registered under it."),
	newTerm("Enrolled first", `enrolled first`,
		"Put on the roster before it registered any record. Otherwise a machine could use two ids, and have the better one enrolled."),
	newTerm("Entry", `entry|entries`,
		"One addition to the roster, such as a new machine. Its time is witnessed, and it cannot be taken back."),
	newTerm("Erasure", `erasures?`, "The removal of chosen records, for example because a person asked for it."),
	newTerm("Exception", `exceptions?`,
		"An entry which says that some of a machine's registered records were lost or erased, or expire. The audit cannot check those. "+
			"It accepts their absence only if that was declared before the audit was announced."),
	newTerm("Fleet", `fleets?`, "All the machines that an organisation has put on its roster. A fleet has an id of its own."),
	newTerm("Index", `index`, "The position of a statement in a log, by which it can be found again."),
	newTerm("Job", `jobs?`,
		"A short task, such as an automated build, with an id of its own that it should close at its end. "+
			"If it is left open, its last records may never have been registered."),
	newTerm("Organisation", `organisations?`, "Whoever keeps the roster, and answers for the machines on it."),
	newTerm("Pack", `packs?`, "A copy of a machine's records, or of the roster, together with the proofs, usually as one zip file."),
	newTerm("Record", `records?`,
		"One item of a machine's activity, such as a command that an AI agent ran. Records are numbered from 1."),
	newTerm("Retention", `retentions?`, "How long the organisation says that it keeps records. Older ones have expired, and may be deleted."),
	newTerm("Retired", `retire[sd]?`, "Out of use, as an entry says. The records are demanded all the same."),
	newTerm("Roster", `rosters?`,
		"The organisation's own list of its machines. It is registered as records are, so nothing can be taken off it unseen."),
	newTerm("Succession", `succe(eds|ssor|ssion)`,
		"A new fleet takes over from one whose key was lost or stolen, and names the last of the old entries that it stands by."),
}

// fleetGlossary returns all the terms for such a page, in the order of the alphabet.
func fleetGlossary() []pageTerm {
	terms := slices.Concat(fleetTerms, pageTerms)
	slices.SortStableFunc(terms, func(a, b pageTerm) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return slices.CompactFunc(terms, func(a, b pageTerm) bool { return a.Name == b.Name })
}
