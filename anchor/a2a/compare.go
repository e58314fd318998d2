package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// differences names the fields in which two records of one party differ. It leaves out the
// signature and the sequence number, which a recorder sets anew when it writes the same record again.
func differences(a, b *Record) []string {
	onlyInB := map[string]string{}
	for _, f := range b.Fields() {
		onlyInB[f.Name] = f.Value
	}
	var names []string
	for _, f := range a.Fields() {
		setAnew := isSignatureField(f.Name) || f.Name == string(a.Role())+"Sequence"
		if f.Value != onlyInB[f.Name] && !setAnew {
			names = append(names, f.Name)
		}
		delete(onlyInB, f.Name)
	}
	// What is left are the extensions that a lacks.
	for _, f := range b.Fields() {
		if _, ok := onlyInB[f.Name]; ok {
			names = append(names, f.Name)
		}
	}
	return names
}

// A mismatch is one way in which the caller's and the callee's accounts differ.
type mismatch struct {
	reason Reason
	fields []string
	detail string
	// cause is set for a doubt, which has one of its own.
	cause string
}

// A valuePair is one field as each side has it. An empty value means that the side lacks the field.
type valuePair struct{ name, caller, callee string }

// ifBothHave is for a field that either side may leave out. Unless both have it, the pair is an equal one.
func ifBothHave(name, caller, callee string) valuePair {
	if caller == "" || callee == "" {
		return valuePair{}
	}
	return valuePair{name, caller, callee}
}

// mismatches compares all but the times.
func mismatches(caller, callee account, evidence Evidence) []mismatch {
	input := []valuePair{{"inputHash", caller.InputHash, callee.InputHash}}
	if caller.details != nil && callee.details != nil {
		input = append(input, requestPairs(caller.details.Request, callee.details.Request)...)
	}
	var found []mismatch
	found = appendMismatch(found, PartyMismatch,
		valuePair{"callerDid", caller.CallerDID, callee.CallerDID},
		valuePair{"calleeDid", caller.CalleeDID, callee.CalleeDID},
		valuePair{"callerNetworkId", caller.CallerNetworkID, callee.CallerNetworkID},
		valuePair{"calleeNetworkId", caller.CalleeNetworkID, callee.CalleeNetworkID},
		ifBothHave("parentCallId", caller.ParentCallID, callee.ParentCallID),
		ifBothHave("sessionId", caller.SessionID, callee.SessionID))
	found = appendMismatch(found, InputMismatch, input...)
	found = append(found, compareEndings(caller, callee, evidence)...)

	inTerms := compareTerms(caller.Record, callee.Record)
	if isRecovered(caller.details) || isRecovered(callee.details) {
		// A party may amend its terms when a call ends, and a recovered record has missed that.
		for i := range inTerms {
			inTerms[i].reason, inTerms[i].cause = Unverified, causeRecovered
		}
	}
	return append(found, inTerms...)
}

// compareTerms compares what the sides hold the call to be about.
func compareTerms(caller, callee *Record) []mismatch {
	var extensions []valuePair
	for namespace, content := range caller.Extensions {
		calleeContent := callee.Extensions[namespace]
		extensions = append(extensions, ifBothHave("extensions."+namespace, string(content), string(calleeContent)))
	}
	slices.SortFunc(extensions, func(a, b valuePair) int { return strings.Compare(a.name, b.name) })

	found := appendMismatch(nil, CapabilityMismatch,
		valuePair{"capability", caller.Capability, callee.Capability},
		valuePair{"capabilityVersion", caller.CapabilityVersion, callee.CapabilityVersion})
	found = appendMismatch(found, PactMismatch,
		valuePair{"pactReference", caller.PactReference, callee.PactReference},
		valuePair{"pactVersion", caller.PactVersion, callee.PactVersion})
	return appendMismatch(found, ExtensionMismatch, extensions...)
}

// appendMismatch appends one mismatch for all the pairs whose values differ, if any do.
func appendMismatch(found []mismatch, reason Reason, pairs ...valuePair) []mismatch {
	var names, details []string
	for _, pair := range pairs {
		if pair.caller == pair.callee {
			continue
		}
		names = append(names, pair.name)
		details = append(details, fmt.Sprintf("%s is %.200s for the caller and %.200s for the callee",
			pair.name, cmp.Or(pair.caller, "absent"), cmp.Or(pair.callee, "absent")))
	}
	if len(names) == 0 {
		return found
	}
	return append(found, mismatch{reason: reason, fields: names, detail: strings.Join(details, "; ")})
}

// A message is a request or a response, with each end's time for it. A time is zero if that end has none.
type message struct {
	name           string
	sent, received time.Time
}

func messages(caller, callee *Record) [2]message {
	return [2]message{
		{"request", caller.RequestSentAt, callee.RequestReceivedAt},
		{"response", callee.ResponseSentAt, caller.ResponseReceivedAt},
	}
}

// earliness is how long before it was sent the message seems to have been received, or 0.
func (m message) earliness() time.Duration {
	if m.sent.IsZero() || m.received.IsZero() {
		return 0
	}
	return max(0, m.sent.Sub(m.received))
}

// compare reports how two accounts differ, in findings that start with prefix.
// They name no party, as nothing shows which account is true.
func (j *judge) compare(caller, callee *Record, prefix string) {
	for _, m := range mismatches(j.accountOf(caller), j.accountOf(callee), j.evidence) {
		j.add(m.reason, nil, m.fields, "%s%s", prefix, m.detail)
		j.findings[len(j.findings)-1].Cause = cmp.Or(m.cause, m.reason.Cause())
	}
	// Each side dates a response by its end. If that was cut, the callee may have gone on long after the caller stopped.
	wasCut := isCut(j.accountOf(caller).details) || isCut(j.accountOf(callee).details)
	for _, m := range messages(caller, callee) {
		if m.earliness() > j.Skew && (m.name == "request" || !wasCut) {
			j.add(TimeOrder, nil, []string{m.name + "SentAt", m.name + "ReceivedAt"},
				"%sthe %s was received %v before it was sent; the clocks may differ by %v",
				prefix, m.name, m.earliness(), j.Skew)
		}
	}
}
