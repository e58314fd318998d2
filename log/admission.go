package log

import (
	"context"
	"errors"
	"net/http"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// submit takes a statement, and returns its receipt once it is accepted and published.
// It calls identify only for an install's first statement.
func (l *Log) submit(ctx context.Context, leaf []byte, identify func() limit.Sender) (*anchor.Receipt, error) {
	statement, err := l.verifiers.openStatement(l.life, leaf)
	if err != nil {
		return nil, err
	}
	var from limit.Sender
	if isFirst(statement) {
		from = identify()
	}
	own := newWrite(statement.ID, leaf)
	caughtUp := false
	for {
		w, resent, err := l.state.admit(statement, own, from, cap(l.gates.statements))
		// Another front end may have logged what would change this answer, so look once before giving it.
		if !caughtUp && (resent != nil || dependsOnFold(err)) {
			caughtUp = true
			didRead, err := l.catchUp(ctx)
			if err != nil {
				return nil, err
			}
			if didRead {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		if resent != nil {
			return l.receiptAgain(ctx, resent.index, resent.checkpoint)
		}
		// This does not wait for the receipt, or a sender could keep out of the output by leaving early.
		if w == own && isFirst(statement) && l.cfg.TokenLabel != nil {
			l.cfg.Logger.Info("admitted a new install", "install", statement.ID.String(), "tokenLabel", from.Label)
		}
		if err := l.state.await(ctx, w.done); err != nil {
			return nil, err
		}
		switch {
		case w.hash != own.hash:
			continue // the wait was for a rival or a predecessor, whose outcome decides ours
		case w.checkpoint == nil && w.turnedAway:
			return nil, reply.ErrRetired
		case w.checkpoint == nil:
			return nil, reply.ErrStorage
		case !w.accepted:
			own = newWrite(statement.ID, leaf) // it lost a race, and the rules will now say how
		case w.checkpoint.CheckQuorum() != nil:
			return nil, reply.ErrNoQuorum // a front end with another policy published it
		default:
			return w.prove(ctx, l.tree.Tiles)
		}
	}
}

// identify says who sent a first statement.
func (l *Log) identify(r *http.Request) limit.Sender {
	from := limit.Identify(r, l.cfg.Admit, l.cfg.TrustedProxies)
	if from.Admitted && l.cfg.TokenLabel != nil {
		token, _ := limit.BearerToken(r)
		from.Label = l.cfg.TokenLabel(token)
	}
	return from
}

// isFirst reports whether a statement is an install's first, which alone names the log.
func isFirst(s *anchor.Statement) bool { return s.Log != "" }

// dependsOnFold reports whether a refusal might be another once more leaves are folded. A sender
// that is not admitted may be resending a first statement that is already in the log.
func dependsOnFold(err error) bool {
	problem, ok := errors.AsType[*client.Problem](err)
	return ok && (problem.Status == http.StatusConflict || problem == reply.ErrNotAdmitted || problem == reply.ErrRetired)
}

// A placement is where a leaf is in the log, with a checkpoint that holds it.
type placement struct {
	index      uint64
	checkpoint *policy.Checkpoint
}

// admit applies the rules and the limits to a statement, whose write would be own.
//
// If the statement is already its install's latest, admit returns its placement. Otherwise it
// returns the write to wait for: one that the install has under way, or else own, which it queues.
func (s *state) admit(statement *anchor.Statement, own *write, from limit.Sender, maxWrites int) (*write, *placement, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.whyClosedLocked(); err != nil {
		return nil, nil, err
	}
	if s.checkpoint == nil {
		return nil, nil, reply.ErrStarting
	}
	violation := s.registry.Check(statement)
	if violation != nil {
		latest, known := s.registry.Latest(statement.ID)
		if known && latest.LeafHash == own.hash {
			return nil, &placement{latest.Index, s.checkpoint}, nil
		}
	}
	if underWay, ok := s.writes[statement.ID]; ok {
		return underWay, nil, nil
	}
	switch {
	case s.retired:
		return nil, nil, reply.ErrRetired
	case violation != nil:
		return nil, nil, reply.Problem(http.StatusConflict, violation.Reason, violation.Detail)
	case isFirst(statement) && !from.Admitted:
		return nil, nil, reply.ErrNotAdmitted
	case isClosed(s.outage):
		return nil, nil, reply.ErrNoQuorum
	case s.staleErr != nil:
		return nil, nil, reply.ErrStorage
	case len(s.writes) >= maxWrites: // the gate is not enough, as a write outlasts a sender that leaves
		return nil, nil, reply.ErrOverloaded
	}
	// Only a statement that will be logged is charged, so a replay costs its install nothing.
	if err := s.rates.Charge(statement, from); err != nil {
		return nil, nil, err
	}
	s.writes[statement.ID] = own
	s.enqueueLocked(own)
	return own, nil, nil
}
