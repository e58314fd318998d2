package callbundle

import (
	"encoding/json"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// A note is one of the records that go with call records.
type note struct {
	Event  string
	Detail struct {
		callwire.Open
		callwire.Document
	}
}

// parseNote returns as much as it can read.
func parseNote(line []byte) note {
	var n note
	_ = json.Unmarshal(line, &n)
	return n
}

// eachLine visits every record that a home or a pack shows, anchored or not.
func eachLine(path string, visit func(line []byte)) error {
	e, err := evidence.Open(path)
	if err != nil {
		return err
	}
	defer e.Close()
	return e.ReadRecords(oatr.ReadOptions{Plain: true}, nil, func(record *oatr.Record) error {
		visit(record.Line)
		return nil
	})
}

// checkPrivacy goes by what a pack holds, since a party can record anything in a chain that it enrolled for one counterparty.
func (m *maker) checkPrivacy(path, origin string) error {
	var ofOthers, noCalls int
	err := eachLine(path, func(line []byte) {
		isAboutCalls, namesOthers := m.classify(line)
		if namesOthers {
			ofOthers++
		} else if !isAboutCalls {
			noCalls++
		}
	})
	if err != nil {
		return err
	}
	if ofOthers > 0 && !m.RevealOthers {
		return remedy.Errorf(remedy.RevealsOthers, "%s holds %s about calls with others, or too damaged to tell, which the bundle would reveal",
			origin, display.Count(ofOthers, "record"))
	}
	if ofOthers > 0 {
		m.Warnf("the bundle reveals %s about calls with others, from %s", display.Count(ofOthers, "record"), origin)
	}
	if noCalls > 0 {
		m.Warnf("the bundle also reveals %s of other events than calls, from %s", display.Count(noCalls, "record"), origin)
	}
	return nil
}

// classify says whether a record is one that calls leave, and whether it may be about somebody else's.
func (m *maker) classify(line []byte) (isAboutCalls, namesOthers bool) {
	r, err := a2a.ParseLine(line)
	if err != nil {
		return true, true
	}
	if r != nil {
		return true, !m.isBetweenParties(r.CallerDID, r.CalleeDID)
	}
	n := parseNote(line)
	switch n.Event {
	case callwire.OpenEvent:
		isOthers := func(call callwire.OpenCall) bool { return !m.isBetweenParties(call.CallerDID, call.CalleeDID) }
		return true, slices.ContainsFunc(n.Detail.Calls, isOthers)
	case callwire.DocumentEvent:
		return true, !slices.Contains(m.parties(), n.Detail.DID)
	}
	return false, false
}
