package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// CheckOptions are the settings of a pairing pass.
type CheckOptions struct {
	// If Rules.Due is zero, the logs are not asked, so neither withheld records nor a second chain would show.
	Rules a2a.Rules `json:"rules"`
	// Limit is how many findings of each reason to list.
	Limit int `json:"limit,omitempty"`
	// Client reaches the logs. A server uses its own.
	Client client.Options `json:"-"`
}

// A Checked is the result of a pairing pass. Matched calls are counted, and not listed.
type Checked struct {
	Verdict
	Calls uint64 `json:"calls"`
	// Chains says how much of each install's chain the pass covered.
	Chains    []a2a.Chain `json:"chains"`
	LogsAsked bool        `json:"logsAsked"`
	// Notes are worth reading, and change no verdict.
	Notes []string `json:"notes,omitempty"`
}

// Check pairs every call, one at a time. The store keeps what it learns from the logs: the times that imports could not get, and any fork.
func (s *Store) Check(ctx context.Context, opts CheckOptions) (*Checked, error) {
	limit, err := checkLimit(opts.Limit)
	if err != nil {
		return nil, err
	}
	c := &Checked{Verdict: newVerdict(), LogsAsked: !opts.Rules.Due.IsZero()}
	var ofChains []a2a.Finding
	if c.LogsAsked {
		ofChains, err = s.confirmTimes(ctx, opts.Client)
	} else {
		err = s.noteUnconfirmed(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	err = s.read(ctx, func(v *snapshot) error {
		chains, err := v.chains("")
		if err != nil {
			return err
		}
		isHidden := func(chain a2a.Chain) bool { return s.party != "" && chain.Party != s.party }
		if c.LogsAsked {
			findings, err := s.askLogs(v, chains, isHidden, opts)
			if err != nil {
				return err
			}
			ofChains = append(ofChains, findings...)
		}
		c.Chains = slices.DeleteFunc(slices.Clone(chains), isHidden)
		for _, chain := range c.Chains {
			kept, err := v.keptFork(chain, ofChains)
			if err != nil {
				return err
			}
			for _, f := range kept {
				c.add(f, limit)
			}
		}
		for _, f := range ofChains {
			c.add(f, limit)
		}
		query := allCalls
		if s.party != "" {
			query = ownCalls
		}
		calls := func(yield func([]a2a.Entry) bool) {
			stopped := errors.New("stopped")
			err = v.calls(query, nil, func(entries []a2a.Entry) error {
				if c.Calls++; !yield(entries) {
					return stopped
				}
				return nil
			})
		}
		for f := range a2a.Pair(calls, chains, opts.Rules) {
			if f.Reason == a2a.Matched {
				c.add(f, 0)
			} else {
				c.add(f, limit)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, f := range ofChains {
		if !isFork(f) {
			continue
		}
		if err := s.keepFork(ctx, f); err != nil {
			return nil, err
		}
	}
	c.noteUnchecked()
	return c, nil
}

func (s *Store) noteUnconfirmed(ctx context.Context, c *Checked) error {
	ids, err := s.unconfirmedInstalls(ctx)
	for _, id := range ids {
		c.Notes = append(c.Notes, fmt.Sprintf("No log has confirmed the times of install %.8s…, so a record that is dated after its anchor may not show.", id))
	}
	return err
}

// noteUnchecked says what a pass says nothing about, though it may have no finding.
func (c *Checked) noteUnchecked() {
	if c.Calls == 0 {
		c.Notes = append(c.Notes, "Nothing was checked, as no call record has been imported.")
		return
	}
	for _, chain := range c.Chains {
		anchoredNothing := c.LogsAsked && chain.Logged == 0
		if chain.AsOf.IsZero() && !anchoredNothing {
			c.Notes = append(c.Notes, fmt.Sprintf("Not checked: install %s of %s has never been imported, and may hold other records of these calls. "+
				"Import it before you rely on this result.", chain.Install, chain.Party))
		}
	}
}
