package install

import (
	"context"

	"github.com/anchorlog/anchorlog/internal/source"
)

// readToClose reads the whole chain, after repairing a home as its next recorder would.
//
// Whatever a close leaves out of the chain can never be anchored, and an audit
// holds it against the install. So a close first deals with what a crash left.
func (s *session) readToClose(ctx context.Context) (reading, error) {
	src := s.source()
	before := src.Stamps()
	found, err := s.readChain(ctx, wholeChain, toClose)
	endsCleanly := found.Unsealed == 0 && !found.Unfinished
	if err != nil || endsCleanly {
		return found, err
	}
	repairer, canRepair := src.(source.Repairer)
	if !canRepair {
		s.status.warn("unfinished-line", found.end.Records+1,
			"the last line has no line end and is no whole JSON object, so the close leaves it out")
		return found, nil
	}

	// Another program's recorder does not take our lock, so it gets time to finish.
	var repairErr error
	if staysStill(ctx, src, before) {
		repairErr = repairer.Repair(ctx)
	}
	found, err = s.readChain(ctx, wholeChain, toClose)
	if err != nil || repairErr == nil || found.Unsealed == 0 {
		return found, err
	}
	s.status.include(found)
	return found, alarm("unsealed", "the records after record %d are not sealed, and a close would leave them out for good. "+
		"Sealing them failed: %v", found.end.Records, repairErr)
}
