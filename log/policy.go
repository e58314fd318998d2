package log

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/pins"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// policies are the forms in which a log needs its policy. They are replaced together, and never changed.
type policies struct {
	// given is the operator's, which may be a history.
	given *policy.Policy
	// own is today's policy with this log alone.
	own *policy.Policy
	// earlierKeys is own with every key that the log has had and with no witness, so nothing has a quorum under it.
	earlierKeys *policy.Policy
}

// newPolicies refuses a policy that does not list signer's key today.
func newPolicies(p *policy.Policy, signer note.Signer, s Settings) (*policies, error) {
	if signer.Name() != s.Origin {
		return nil, fmt.Errorf("the key is named %s, and the folder's log is %s; put the log's own key back", signer.Name(), s.Origin)
	}
	listed := p.Log(s.Origin)
	if listed != nil && listed.End != nil {
		return nil, fmt.Errorf("the history says that the log %s has ended, so it signs nothing under that; "+
			"serve it as an archive, or with the policy that it ended under", s.Origin)
	}
	isOwnKey := func(key note.Verifier) bool { return key.KeyHash() == signer.KeyHash() }
	if listed == nil || !slices.ContainsFunc(listed.Keys, isOwnKey) {
		return nil, remedy.Errorf(remedy.LogNotInPolicy, "the policy does not list this log's key, %s+%08x",
			s.Origin, signer.KeyHash())
	}
	own := *p.Today()
	own.Logs = []*policy.Log{{Origin: s.Origin, URL: s.URL, Keys: listed.Keys}}
	earlierKeys := own
	earlierKeys.Logs = []*policy.Log{pins.WithEarlierKeys(p, own.Logs[0])}
	earlierKeys.Witnesses = nil
	return &policies{given: p, own: &own, earlierKeys: &earlierKeys}, nil
}

// SetPolicy puts another policy or history in force while the log runs. After an error, nothing has changed.
// A witness that stays keeps what it has used of its budget, and any pause that it asked for.
func (l *Log) SetPolicy(p *policy.Policy) error {
	next, err := newPolicies(p, l.cfg.Signer, l.settings)
	if err != nil {
		return err
	}
	l.changingPolicy.Lock()
	defer l.changingPolicy.Unlock()
	// The witnesses come first, so that an epoch made for the new policy is also cosigned under it.
	if err := l.witnesses.SetPolicy(next.own); err != nil {
		return err
	}
	l.policies.Store(next)
	l.pages.SetPolicy(next.given, next.own)
	l.readWanted.Raise()
	return nil
}

// openStored opens a checkpoint from the log's storage. One that only an earlier key of the log signed has no quorum.
func (l *Log) openStored(signed []byte) (_ *policy.Checkpoint, hasTodaysKey bool, _ error) {
	p := l.policies.Load()
	checkpoint, err := p.own.Open(signed)
	if !errors.Is(err, policy.ErrUntrusted) {
		return checkpoint, true, err
	}
	checkpoint, err = p.earlierKeys.Open(signed)
	return checkpoint, false, err
}

// rejudge is the follower's step after a change of policy. It opens the latest checkpoint anew, and has the epoch
// replaced, which brings the new witnesses a checkpoint at once. Until then the epoch answers only if it meets the new policy.
func (s *state) rejudge(own *policy.Policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checkpoint == nil {
		return
	}
	reopened, err := own.Open(s.checkpoint.Note)
	if err == nil {
		s.checkpoint = reopened
	}
	e := s.epoch
	if e == nil || s.retired { // no epoch comes after the last
		return
	}
	meetsPolicy := func(c *policy.Checkpoint) bool {
		_, err := own.Verify(c.Note)
		return err == nil
	}
	e.outdated = true
	if e.checkpoint == nil || !meetsPolicy(e.checkpoint) || !meetsPolicy(e.about) {
		e.usable = false
	}
}
