package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has one call's section of a page.

// maxQuoted is how many bytes of a payload, or of a field, a page shows.
const maxQuoted = 2000

// A ShownCall is a call with the start of each of its payloads.
type ShownCall struct {
	call   *store.Call
	quotes []payloadQuote
}

// A payloadQuote is the start of a payload. Remark says what of it is not shown.
type payloadQuote struct {
	Title, Hash, Remark string
	Lines               []string
}

// A callSection is all that a page says of one call.
type callSection struct {
	Number           int
	ID, Tone, Result string
	// When, Who and Asked are as the caller's account has them, or else the callee's.
	When, Who, Asked             string
	Findings                     []plainFinding
	CallerHeading, CalleeHeading string
	Rows                         []accountRow
	Proofs                       []string
	Quotes                       []payloadQuote
	// OtherRecords counts those with the call's id that stand for neither side.
	OtherRecords int
}

// An accountRow is one thing that each side says. Differs marks a disagreement.
type accountRow struct {
	Name, Caller, Callee string
	Differs, IsCode      bool
}

// ShowCall fetches a call's payloads, and keeps as much of them as a page shows. If they cannot be had, the page says why.
func ShowCall(ctx context.Context, from store.Source, call *store.Call, rules a2a.Rules) ShownCall {
	shown := ShownCall{call: call}
	replayed, err := store.Replay(ctx, from, call.CallID, rules)
	if err != nil {
		shown.quotes = []payloadQuote{{Title: "The request and the answer", Remark: fmt.Sprintf("Not shown: %v.", err)}}
		return shown
	}
	for _, part := range replayed.Parts {
		isAbsentTerms := part.Content != nil && len(part.Content) == 0 && part.Name != "input" && part.Name != "output"
		if !isAbsentTerms {
			shown.quotes = append(shown.quotes, quotePayload(part))
		}
	}
	return shown
}

func quotePayload(part store.Part) payloadQuote {
	var signers []string
	for _, namer := range part.NamedBy {
		signers = append(signers, "the "+string(namer.Role))
	}
	slices.Sort(signers)
	q := payloadQuote{Title: partTitles[part.Name] + ", as signed by " + strings.Join(slices.Compact(signers), " and "), Hash: part.Hash}
	size := display.Count(len(part.Content), "byte")
	switch {
	case part.State != "verified":
		q.Remark = "Not shown: there is no copy here that fits the signed fingerprint."
	case len(part.Content) == 0:
		q.Remark = "It was empty."
	case !utf8.Valid(part.Content):
		q.Remark = "Not shown: it is not text, and has " + size + "."
	default:
		q.Lines = strings.Split(strings.TrimSuffix(quotedPart(string(part.Content)), "\n"), "\n")
		if len(part.Content) > maxQuoted {
			q.Remark = "This is only the start of its " + size + "."
		}
	}
	return q
}

func quotedPart(text string) string {
	if len(text) <= maxQuoted {
		return text
	}
	// The cut may have split a character.
	return strings.ToValidUTF8(text[:maxQuoted], "") + "…"
}

func (shown ShownCall) section(number int, names partyNames) callSection {
	call := shown.call
	s := callSection{Number: number, ID: call.CallID, Quotes: shown.quotes, OtherRecords: len(call.Others)}
	s.Tone = toneOf(Verdict(audit.Reason(call.Reason)))
	s.Result = cmp.Or(string(call.Reason), string(a2a.Matched))
	if call.OneSided > 0 && call.OK {
		s.Tone, s.Result = "open", string(a2a.OneSided)
	}
	for _, f := range call.Findings {
		// In a bundle, those about the whole file have their own section.
		if f.CallID != "" || len(names) == 0 {
			s.Findings = append(s.Findings, explainCallFinding(f, names))
		}
	}
	known := cmp.Or(call.Caller, call.Callee)
	if known == nil {
		return s
	}
	r := known.Record
	request, _ := r.Times()
	s.When, s.Asked = display.Time(request), r.Capability
	caller, callee := cmp.Or(names[r.CallerDID], r.CallerDID), cmp.Or(names[r.CalleeDID], r.CalleeDID)
	s.Who = caller + " called " + callee
	s.CallerHeading = strings.TrimSuffix("The caller, "+names[r.CallerDID], ", ")
	s.CalleeHeading = strings.TrimSuffix("The callee, "+names[r.CalleeDID], ", ")
	s.Rows = accountRows(call, names)
	s.Proofs = []string{describeProof(call.Callee, a2a.Caller, a2a.Callee), describeProof(call.Caller, a2a.Callee, a2a.Caller)}
	return s
}

// An accountField is a row that every call has, unless neither side says anything there.
type accountField struct {
	name string
	// fields are those of a record that the row shows, as a finding names them.
	fields []string
	isCode bool
	value  func(e *a2a.Entry, details *callwire.Details) string
}

// servedAtRow is there only if the callee served another path than the caller signed.
const servedAtRow = "Served at another address"

var accountFields = []accountField{
	{"Service", []string{"capability", "capabilityVersion"}, false, func(e *a2a.Entry, _ *callwire.Details) string {
		return e.Record.Capability + ", version " + e.Record.CapabilityVersion
	}},
	{"Address", []string{"method", "path"}, true, func(_ *a2a.Entry, d *callwire.Details) string {
		return strings.TrimSpace(d.Method + " " + d.Path)
	}},
	{servedAtRow, nil, true, func(_ *a2a.Entry, d *callwire.Details) string { return d.ServedPath }},
	{"Request at", nil, false, func(e *a2a.Entry, _ *callwire.Details) string {
		request, _ := e.Record.Times()
		return timeOr(request, "")
	}},
	{"Answer at", nil, false, func(e *a2a.Entry, _ *callwire.Details) string {
		_, response := e.Record.Times()
		return timeOr(response, "No answer")
	}},
	{"Outcome", []string{"status"}, false, describeOutcome},
	{"Request's fingerprint", []string{"inputHash"}, true, func(e *a2a.Entry, _ *callwire.Details) string { return e.Record.InputHash }},
	{"Answer's fingerprint", []string{"outputHash"}, true, func(e *a2a.Entry, _ *callwire.Details) string { return e.Record.OutputHash }},
	{"Registered by", nil, false, func(e *a2a.Entry, _ *callwire.Details) string { return timeOr(e.AnchoredBy, "Not known") }},
}

func timeOr(t time.Time, otherwise string) string {
	if t.IsZero() {
		return otherwise
	}
	return display.Time(t)
}

func describeOutcome(e *a2a.Entry, details *callwire.Details) string {
	switch {
	case details.Recovered:
		return "Not known: recorded after a crash"
	case details.Cut:
		return outcomeWords[e.Record.Status] + "; the answer broke off"
	}
	return outcomeWords[e.Record.Status]
}

// accountRows puts the two accounts side by side. Any other field in which they disagree gets a row under its own name.
func accountRows(call *store.Call, names partyNames) []accountRow {
	var disputed []string
	for _, f := range call.Findings {
		// The fields of an equivocation are those in which one party disagrees with itself.
		if f.Reason != a2a.Equivocation {
			disputed = append(disputed, f.Fields...)
		}
	}
	signer := func(e *a2a.Entry, _ *callwire.Details) string { return cmp.Or(names[e.Party], e.Party) }
	rows := []accountRow{{Name: "Signed by", Caller: valueIn(call.Caller, signer), Callee: valueIn(call.Callee, signer)}}
	rows[0].Caller = cmp.Or(rows[0].Caller, "No account was found")
	rows[0].Callee = cmp.Or(rows[0].Callee, "No account was found")
	for _, field := range accountFields {
		row := accountRow{Name: field.name, Caller: valueIn(call.Caller, field.value), Callee: valueIn(call.Callee, field.value)}
		before := len(disputed)
		disputed = slices.DeleteFunc(disputed, func(name string) bool { return slices.Contains(field.fields, name) })
		row.Differs, row.IsCode = len(disputed) < before || field.name == servedAtRow, field.isCode
		if row.Caller != "" || row.Callee != "" {
			rows = append(rows, row)
		}
	}
	slices.Sort(disputed)
	for _, name := range slices.Compact(disputed) {
		value := func(e *a2a.Entry, details *callwire.Details) string {
			fields := append(e.Record.Fields(), a2a.Field{Name: "queryHash", Value: details.QueryHash},
				a2a.Field{Name: "httpStatus", Value: strconv.Itoa(details.HTTPStatus)})
			i := slices.IndexFunc(fields, func(f a2a.Field) bool { return f.Name == name })
			if i < 0 {
				return ""
			}
			return fields[i].Value
		}
		rows = append(rows, accountRow{name, valueIn(call.Caller, value), valueIn(call.Callee, value), true, true})
	}
	return rows
}

// valueIn returns "" for a side without a record.
func valueIn(side *a2a.Entry, value func(*a2a.Entry, *callwire.Details) string) string {
	if side == nil {
		return ""
	}
	return quotedPart(value(side, detailsIn(side)))
}

// detailsIn returns empty details for a record that has none.
func detailsIn(side *a2a.Entry) *callwire.Details {
	return cmp.Or(callwire.ReadDetails(side.Record.Extensions, string(side.Record.Role())), &callwire.Details{})
}

// describeProof says what signer handed to holder during the call. The holder's record may be nil.
func describeProof(held *a2a.Entry, signer, holder a2a.Role) string {
	switch {
	case held == nil:
		return fmt.Sprintf("A proof from the %s would be in the %s's account, which was not found.", signer, holder)
	case held.Proof == "":
		return fmt.Sprintf("The %s holds no proof from the %s.", holder, signer)
	}
	proof, err := callwire.Parse(detailsIn(held).Proof)
	if held.Proof != a2a.ProofVerified || err != nil {
		return fmt.Sprintf("The %s holds a proof that is not shown to be the %s's, and so counts for nothing.", holder, signer)
	}
	act := "sent"
	if signer == a2a.Callee {
		act = "took"
	}
	text := fmt.Sprintf("The %s signed, at %s by its own clock, that it %s this call", signer, display.Time(proof.Time), act)
	if outcome, isKnown := outcomeWords[a2a.Status(proof.Status)]; isKnown {
		text += ", and that the call " + strings.ToLower(outcome)
	}
	return text + ". The signature is genuine."
}
