package install

import (
	"context"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// Whatever a close leaves out of the chain can never be anchored, and an audit
// holds it against the install. So a close first deals with what a crash left.

// readToClose reads the whole chain, after repairing a home as its next recorder would.
func (s *session) readToClose(ctx context.Context) (reading, error) {
	before := s.stamps()
	r, err := s.readChain(ctx, true, toClose)
	if err != nil || r.unsealed == 0 && !r.unfinished {
		return r, err
	}
	if s.Plain() {
		s.status.warn("unfinished-line", r.end.Records+1, "the last line has no line end and is no whole JSON object, so the close leaves it out")
		return r, nil
	}
	// Another program's recorder does not take our lock, so it gets time to finish.
	var repairErr error
	if s.staysStill(ctx, before) {
		repairErr = repair(ctx, s.home)
	}
	r, err = s.readChain(ctx, true, toClose)
	if err != nil || repairErr == nil || r.unsealed == 0 {
		return r, err
	}
	r.report(&s.status)
	return r, alarm("unsealed", `the records after record %d are not sealed, and a close would leave them out for good. Sealing them failed: %v. `+
		`Run "anchorlog record" with no input as the recorder's user, and close again; or, to leave them out, "anchorlog submit" and `+
		`"anchorlog close --at-anchor"`, r.end.Records, repairErr)
}

func repair(ctx context.Context, home string) error {
	w, err := oatr.OpenWriter(ctx, home)
	if err != nil {
		return err
	}
	return w.Close()
}
