package log

import (
	"context"
	"errors"
	"net/http"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// A submission is a statement whose signature is true.
type submission struct {
	leaf      []byte
	statement *anchor.Statement
	from      limit.Sender // is set only for an install's first statement
}

// An inclusion says where an accepted statement is published.
type inclusion struct {
	placement
	hash anchor.Hash
	// earlier is the receipt of a statement that was sent before, which may be under an older checkpoint.
	earlier *anchor.Receipt
}

// signedCheckpoint returns the checkpoint of the statement's receipt.
func (in *inclusion) signedCheckpoint() []byte {
	if in.earlier != nil {
		return in.earlier.Checkpoint
	}
	return in.checkpoint.Note
}

// submit takes a statement, and returns its receipt once it is accepted and published.
// It calls identify only for an install's first statement.
func (l *Log) submit(ctx context.Context, leaf []byte, identify func() limit.Sender) (*anchor.Receipt, error) {
	sub, err := l.verifiers.begin(leaf).await(l.life, identify)
	if err != nil {
		return nil, err
	}
	logged, err := l.place(ctx, sub)
	if err != nil {
		return nil, err
	}
	if logged.earlier != nil {
		return logged.earlier, nil
	}
	return receipts.Prove(ctx, l.tree.Tiles, receipts.Leaf{Index: logged.index, Data: leaf, Hash: logged.hash}, logged.checkpoint)
}

// place waits until a statement is accepted and published, or refused.
func (l *Log) place(ctx context.Context, sub submission) (*inclusion, error) {
	own := newWrite(sub.statement.ID, sub.leaf)
	caughtUp := false
	for {
		w, resent, err := l.admit(sub, own)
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
			earlier, err := l.receiptAgain(ctx, resent.index, resent.checkpoint)
			if err != nil {
				return nil, err
			}
			return &inclusion{placement: *resent, hash: own.hash, earlier: earlier}, nil
		}
		if err := l.state.await(ctx, w.done); err != nil {
			return nil, err
		}
		if w.hash != own.hash {
			continue // the wait was for a rival or a predecessor, whose outcome decides ours
		}
		logged, err := w.outcome()
		if logged != nil || err != nil {
			return logged, err
		}
		own = newWrite(sub.statement.ID, sub.leaf) // it lost a race, and the rules will now say how
	}
}

// outcome says what became of a settled write. It returns neither an inclusion nor an error for one that lost a race.
func (w *write) outcome() (*inclusion, error) {
	switch {
	case w.checkpoint == nil && w.turnedAway:
		return nil, reply.ErrRetired
	case w.checkpoint == nil:
		return nil, reply.ErrStorage
	case !w.accepted:
		return nil, nil
	case w.checkpoint.CheckQuorum() != nil:
		return nil, reply.ErrNoQuorum // a front end with another policy published it
	}
	return &inclusion{placement: placement{w.index, w.checkpoint}, hash: w.hash}, nil
}

// admit is [state.admit], and tells the operator of a new install.
func (l *Log) admit(sub submission, own *write) (*write, *placement, error) {
	w, resent, err := l.state.admit(sub.statement, own, sub.from, cap(l.gates.statements))
	// This does not wait for the receipt, or a sender could keep out of the output by leaving early.
	if w == own && isFirst(sub.statement) && l.cfg.TokenLabel != nil {
		l.cfg.Logger.Info("admitted a new install", "install", sub.statement.ID.String(), "tokenLabel", sub.from.Label)
	}
	return w, resent, err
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
