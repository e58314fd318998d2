package install

import (
	"errors"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// alarm returns an error that says that the chain cannot be anchored until somebody acts.
// The command adds what to type, by the reason.
func alarm(reason, format string, args ...any) error {
	return &oatr.Fault{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func isAlarm(err error) bool {
	_, ok := errors.AsType[*oatr.Fault](err)
	return ok
}

// notAnExtension is the alarm for a chain that does not start with the anchored records, of which there are want.
func (p *pass) notAnExtension(want uint64) error {
	path := p.source.Path()
	have := p.found.end.Records

	advice := "A restored backup, a cloned machine or tampering does that. Put the anchored chain back"
	if _, ok := p.source.(source.Rotating); ok {
		advice = "The install's list of the rotated files, " + statedir.LedgerFile + ", is lost or out of date, and a file " +
			"that it lacks is gone or changed. Put the list or the file back"
	} else if p.source.Rotates() {
		startsDifferently := p.saved.First != anchor.Hash{} && p.saved.First != p.found.end.First
		if have == 0 || startsDifferently {
			return rotatedAway(path, want)
		}
		advice = "Rotation, a restored backup or tampering does that. Put the anchored file back"
	}
	if p.found.LacksGaps {
		advice = "The likely cause: " + gap.RestoreFile
	}
	switch {
	case have == 0:
		return alarm("erased", "%s has no records, and %d are anchored. %s", path, want, advice)
	case have < want:
		return alarm("truncated", "%s has %d records, and %d are anchored. %s", path, have, want, advice)
	}
	return alarm("rewritten", "the first %d records of %s are not the ones that are anchored. %s", want, path, advice)
}

func rotatedAway(path string, anchored uint64) error {
	return alarm("rotated", "%s was rotated away: the file there now, if any, does not start with the %d anchored lines. "+
		"Keep the old file", path, anchored)
}

// grewAfterClose is the alarm for a chain that has more records than its closed series.
func grewAfterClose(closedAt, records uint64) error {
	return alarm("closed", "the series was closed at record %d, so the %d after it cannot be anchored", closedAt, records-closedAt)
}
