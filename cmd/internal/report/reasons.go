package report

import (
	"strings"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

const stepAskOwner = "Keep the evidence exactly as it is, and ask its owner for the original records and an explanation."

// An explanation says what a reason means, and what the reader does next.
// It claims no more than every finding with that reason shows.
type explanation struct{ meaning, step string }

var explanations = map[audit.Reason]explanation{
	audit.Erased:    {"Records were registered, but none of them is in what was handed over.", stepAskOwner},
	audit.Truncated: {"Some of the records that were registered are missing from what was handed over.", stepAskOwner},
	audit.Rewritten: {"What was handed over differs from the records that were registered.", stepAskOwner},
	audit.NeverAnchored: {
		"No record is registered under the name that was given, so nothing shows whether any was changed.",
		"Confirm the id and the policy with whoever gave them to you. If both are right, ask the owner why nothing was anchored.",
	},
	audit.BadProof: {
		"A proof in the file that was handed over is false.",
		"Keep this file exactly as it is, and ask its owner for a new one and an explanation.",
	},
	audit.BrokenLink: {
		"At least one record does not follow from the one before it.",
		"Ask the owner what happened at the broken link.",
	},
	audit.AfterClose: {
		"More records were added after the machine had declared its records finished.",
		"Do not rely on the added records. Ask the owner who wrote them, and whether the machine has a newer id.",
	},
	audit.Late: {
		"At least one record was not registered within the time that this audit allows.",
		"Ask the owner what caused the delay, and look for other support for the records concerned.",
	},
	audit.Unanchored: {
		"The last records are not registered, and this audit requires that all are.",
		"Do not rely on the last records yet. Ask the owner to anchor them, and have the audit repeated.",
	},
	audit.Silent: {
		"The machine gave no sign of life for longer than this audit allows.",
		"Ask the owner what the machine did in that time, and look for other evidence of it.",
	},
	audit.Stale: {
		"The information at hand is too old to show that no records are missing.",
		"Have the audit repeated with newer evidence, or later. Until then, treat the question as open.",
	},
	audit.Untrusted: {
		"The check could not be finished, because something that it needs is missing or could not be confirmed.",
		"Pass this report to whoever ran the audit, and have it repeated. Until then, treat the question as open.",
	},
	audit.Unreachable: {
		"The check could not be finished, because the service that registers the records did not answer.",
		"Have the audit repeated later. Until then, treat the question as open.",
	},
	fleet.NotAudited: {
		"No records were supplied, so none was checked.",
		"Get this machine's records from its owner, and have the audit repeated with them.",
	},
	audit.Withheld: {
		"This machine registered records that were not handed over.",
		"Ask the organisation for this machine's records, and have the audit repeated. If it does not hand them over, ask why.",
	},
	audit.Declared: {
		"The result rests on something that the organisation said, and nothing shows that it said so before it knew of the audit.",
		"Ask the organisation for other evidence of what it said.",
	},
	audit.Partial: {
		"What was handed over was made for a shorter period than this audit asks about, so older records are left out.",
		"Ask the owner for the older records too. If the shorter period is all that matters, have the audit repeated for that period.",
	},
	fleet.NoVerdict: {
		"The records could not be read, so none was checked.",
		"Get a readable copy of this machine's records, and have the audit repeated.",
	},
}

// explainReason also serves for the many reasons of a damaged home, which have no words of their own.
func explainReason(reason audit.Reason) explanation {
	plain, known := explanations[reason]
	switch {
	case known:
		return plain
	case reason.Wrong():
		return explanation{"The check found something wrong with the records.", stepAskOwner}
	}
	return explanations[audit.Untrusted]
}

// mixUps explain a wrong id and a wrong policy. Both have the reason "untrusted",
// and only the finding's advice tells them apart.
var mixUps = []struct {
	advicePrefix string
	explanation
}{
	{"Check the id", explanation{
		"The file that was handed over is about another id than the one that was asked for, so the check could not be finished.",
		"Compare the id below with your own note of it. If it is right, ask the owner for that machine's records.",
	}},
	{"The id fits", explanation{
		"The file is about the right id, but lacks signatures that this audit was told to require, so the check could not be finished.",
		"Confirm the policy with whoever gave it to you, and have the audit repeated. Never take a policy from the owner of the records.",
	}},
	{"Check that the policy", explanation{
		"The service that registers the records gave an answer that this audit could not confirm, so the check could not be finished.",
		"Confirm the policy with whoever gave it to you, and have the audit repeated. If the policy is right, tell whoever runs the log.",
	}},
}

// explainFinding is explainReason for one finding, which may say more than its reason.
func explainFinding(f audit.Finding) explanation {
	for _, mixUp := range mixUps {
		if f.Reason == audit.Untrusted && strings.HasPrefix(f.Advice, mixUp.advicePrefix) {
			return mixUp.explanation
		}
	}
	return explainReason(f.Reason)
}
