package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// differences leaves out what a recorder sets anew when it writes the same record again.
func differences(a, b *Record) (names []string) {
	values := map[string]string{}
	for _, f := range b.Fields() {
		values[f.Name] = f.Value
	}
	for _, f := range a.Fields() {
		if values[f.Name] != f.Value && !strings.HasPrefix(f.Name, "sign") && f.Name != string(a.Role())+"Sequence" {
			names = append(names, f.Name)
		}
		delete(values, f.Name)
	}
	for _, f := range b.Fields() {
		if _, onlyInB := values[f.Name]; onlyInB {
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
}

// mismatches compares all but the times.
func mismatches(caller, callee *Record) (found []mismatch) {
	type value struct{ name, caller, callee string }
	differ := func(reason Reason, values ...value) {
		var names, details []string
		for _, v := range values {
			if v.caller != v.callee {
				names = append(names, v.name)
				details = append(details, fmt.Sprintf("%s is %.200s for the caller and %.200s for the callee",
					v.name, cmp.Or(v.caller, "absent"), cmp.Or(v.callee, "absent")))
			}
		}
		if len(names) > 0 {
			found = append(found, mismatch{reason, names, strings.Join(details, "; ")})
		}
	}
	ifBoth := func(name, a, b string) value {
		if a == "" || b == "" {
			return value{}
		}
		return value{name, a, b}
	}
	differ(PartyMismatch,
		value{"callerDid", caller.CallerDID, callee.CallerDID}, value{"calleeDid", caller.CalleeDID, callee.CalleeDID},
		value{"callerNetworkId", caller.CallerNetworkID, callee.CallerNetworkID},
		value{"calleeNetworkId", caller.CalleeNetworkID, callee.CalleeNetworkID},
		ifBoth("parentCallId", caller.ParentCallID, callee.ParentCallID), ifBoth("sessionId", caller.SessionID, callee.SessionID))
	differ(InputMismatch, value{"inputHash", caller.InputHash, callee.InputHash})
	differ(StatusMismatch, value{"status", string(caller.Status), string(callee.Status)})
	if caller.Status == callee.Status {
		differ(OutputMismatch, value{"outputHash", caller.OutputHash, callee.OutputHash})
	} else {
		// A side that timed out has no output to disagree about.
		differ(OutputMismatch, ifBoth("outputHash", caller.OutputHash, callee.OutputHash))
	}
	differ(CapabilityMismatch, value{"capability", caller.Capability, callee.Capability},
		value{"capabilityVersion", caller.CapabilityVersion, callee.CapabilityVersion})
	differ(PactMismatch, value{"pactReference", caller.PactReference, callee.PactReference},
		value{"pactVersion", caller.PactVersion, callee.PactVersion})
	var extensions []value
	for namespace, content := range caller.Extensions {
		extensions = append(extensions, ifBoth("extensions."+namespace, string(content), string(callee.Extensions[namespace])))
	}
	slices.SortFunc(extensions, func(a, b value) int { return strings.Compare(a.name, b.name) })
	differ(ExtensionMismatch, extensions...)
	return found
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

// early is how long before it was sent the message seems to have been received.
func (m message) early() time.Duration {
	if m.sent.IsZero() || m.received.IsZero() {
		return 0
	}
	return max(0, m.sent.Sub(m.received))
}

// compare reports how two accounts differ. That names no party, as nothing shows which account is true.
func (c *call) compare(caller, callee *Record, which string) {
	for _, m := range mismatches(caller, callee) {
		c.add(m.reason, nil, m.fields, "%s%s", which, m.detail)
	}
	for _, m := range messages(caller, callee) {
		if m.early() > c.Skew {
			c.add(TimeOrder, nil, []string{m.name + "SentAt", m.name + "ReceivedAt"},
				"%sthe %s was received %v before it was sent; the clocks may differ by %v", which, m.name, m.early(), c.Skew)
		}
	}
}
