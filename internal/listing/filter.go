package listing

import (
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A Filter selects records. A record has to pass each field that is set, so the zero value selects all.
type Filter struct {
	// A record's own time is Since or later, and before Until. A record without a time passes neither.
	Since, Until time.Time
	// Types holds action types, names of events, and "event" for all events.
	Types []string
	// Verdicts holds values of decision.action.
	Verdicts []string
}

func (f *Filter) inPeriod(when time.Time, hasTime bool) bool {
	lateEnough := f.Since.IsZero() || hasTime && !when.Before(f.Since)
	earlyEnough := f.Until.IsZero() || hasTime && when.Before(f.Until)
	return lateEnough && earlyEnough
}

// wants applies Types and Verdicts.
func (f *Filter) wants(s Summary) bool {
	isNamedEvent := s.Event != "" && slices.Contains(f.Types, s.Event)
	rightType := f.Types == nil || slices.Contains(f.Types, s.Type) || isNamedEvent
	rightVerdict := f.Verdicts == nil || slices.Contains(f.Verdicts, s.Verdict)
	return rightType && rightVerdict
}

// otherTypes returns those of Types that the format does not define. Each is an event's name, or a mistake.
func (f *Filter) otherTypes() []string {
	return slices.DeleteFunc(slices.Clone(f.Types), func(name string) bool {
		return name == eventType || slices.Contains(oatr.ActionTypes(), name)
	})
}
