package listing

import (
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/recordtime"
)

// A Filter selects records. A record has to pass each field that is set, so the zero value selects all.
type Filter struct {
	// A record's own time is Since or later, and before Until. A record without a time passes neither.
	Since, Until time.Time
	// TimeMember says where a record has that time. It selects nothing by itself.
	TimeMember recordtime.Member
	// Types holds action types, names of events, and "event" for all events.
	Types []string
	// Verdicts holds values of decision.action.
	Verdicts []string
	// Sessions holds the ids of sessions.
	Sessions []string
	// Records holds the records' numbers.
	Records recordset.Set
}

// ReadsRecords reports whether the filter goes by what records hold, and not only by their numbers.
func (f *Filter) ReadsRecords() bool {
	return !f.Since.IsZero() || !f.Until.IsZero() || f.Types != nil || f.Verdicts != nil || f.Sessions != nil
}

func (f *Filter) inPeriod(when time.Time, hasTime bool) bool {
	lateEnough := f.Since.IsZero() || hasTime && !when.Before(f.Since)
	earlyEnough := f.Until.IsZero() || hasTime && when.Before(f.Until)
	return lateEnough && earlyEnough
}

// wants applies Types, Verdicts and Sessions.
func (f *Filter) wants(s Summary) bool {
	isNamedEvent := s.Event != "" && slices.Contains(f.Types, s.Event)
	rightType := f.Types == nil || slices.Contains(f.Types, s.Type) || isNamedEvent
	rightVerdict := f.Verdicts == nil || slices.Contains(f.Verdicts, s.Verdict)
	rightSession := f.Sessions == nil || slices.Contains(f.Sessions, s.Session)
	return rightType && rightVerdict && rightSession
}

// otherTypes returns those of Types that the format does not define. Each is an event's name, or a mistake.
func (f *Filter) otherTypes() []string {
	return slices.DeleteFunc(slices.Clone(f.Types), func(name string) bool {
		return name == eventType || slices.Contains(oatr.ActionTypes(), name)
	})
}
