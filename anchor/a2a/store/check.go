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

// Check pairs every call, one at a time. The store keeps what it learns from
// the logs: the times that imports could not get, and any fork.
func (s *Store) Check(ctx context.Context, opts CheckOptions) (*Checked, error) {
	return s.CheckPicked(ctx, opts, func([]a2a.Entry) bool { return true })
}

// CheckPicked is [Store.Check] for only the calls that pick accepts, given all the entries with one callId.
// The findings about chains and fleets are the same. pick must not use the store.
func (s *Store) CheckPicked(ctx context.Context, opts CheckOptions, pick func([]a2a.Entry) bool) (*Checked, error) {
	limit, err := checkLimit(opts.Limit)
	if err != nil {
		return nil, err
	}
	result := &Checked{Verdict: newVerdict(), LogsAsked: !opts.Rules.Due.IsZero()}

	// Times are confirmed first, so that the snapshot has them.
	var fromLogs []a2a.Finding
	var logs *client.Options
	if result.LogsAsked {
		logs = &opts.Client
		fromLogs, err = s.confirmTimes(ctx, opts.Client)
	} else {
		err = s.noteUnconfirmed(ctx, result)
	}
	if err != nil {
		return nil, err
	}
	aboutFleets, err := s.judgeFleets(ctx, logs)
	if err != nil {
		return nil, err
	}

	err = s.read(ctx, func(snap *snapshot) error {
		chains, err := snap.chains("")
		if err != nil {
			return err
		}
		if result.LogsAsked {
			findings, err := s.askLogs(snap, chains, opts, func(a2a.Chain) bool { return true })
			if err != nil {
				return err
			}
			fromLogs = append(fromLogs, findings...)
			if err := s.noteEndedLogs(ctx, result); err != nil {
				return err
			}
		}
		// Pairing needs every party's chains, but the result lists only those in view.
		result.Chains = slices.DeleteFunc(slices.Clone(chains), func(c a2a.Chain) bool { return s.hides(c.Party) })
		earlierForks, err := snap.keptForks(result.Chains, fromLogs)
		if err != nil {
			return err
		}
		declared, err := snap.judgeEnrolments(result.Chains, opts.Rules.Before)
		if err != nil {
			return err
		}
		for _, f := range slices.Concat(earlierForks, fromLogs, aboutFleets, declared) {
			result.add(f, limit)
		}
		result.judgeGaps(opts.Rules.Before, limit)
		return snap.pairAll(result, chains, opts.Rules, limit, pick)
	})
	if err != nil {
		return nil, err
	}

	for _, f := range fromLogs {
		if f.Reason != reasonFork {
			continue
		}
		if err := s.keepFork(ctx, f); err != nil {
			return nil, err
		}
	}
	result.noteUnchecked()
	return result, nil
}

// pairAll pairs each call that the viewer sees and pick accepts, and adds it to the result.
func (snap *snapshot) pairAll(result *Checked, chains []a2a.Chain, rules a2a.Rules, limit int, pick func([]a2a.Entry) bool) error {
	query := allCalls
	if snap.viewer != operatorID {
		query = ownCalls
	}
	var readErr error
	calls := func(yield func([]a2a.Entry) bool) {
		readErr = snap.eachCall(query, nil, func(entries []a2a.Entry) error {
			if !pick(entries) {
				return nil
			}
			result.Calls++
			if !yield(entries) {
				return errors.New("stopped")
			}
			return nil
		})
	}
	for f := range a2a.PairWith(snap.evidence, calls, chains, rules) {
		if f.Reason == a2a.Matched {
			result.add(f, 0) // counted, and not listed
		} else {
			result.add(f, limit)
		}
	}
	return readErr
}

// noteUnconfirmed stands in for confirmTimes when the logs are not asked.
func (s *Store) noteUnconfirmed(ctx context.Context, result *Checked) error {
	ids, err := s.unconfirmedInstalls(ctx)
	for _, id := range ids {
		result.notef("No log has confirmed the times of install %.8s…, "+
			"so a record that is dated after its anchor may not show.", id)
	}
	return err
}

// noteEndedLogs says for which logs the history of policies, and no fresh lookup, vouches that nothing more was anchored.
func (s *Store) noteEndedLogs(ctx context.Context, result *Checked) error {
	p, err := s.Policy(ctx)
	if err != nil {
		return err
	}
	for _, log := range p.Logs {
		if log.End == nil {
			continue
		}
		result.notef("The log %s has ended, says the store's history of policies, and was asked for its last word.", log.Origin)
		if log.End.Unconfirmed {
			result.notef("No quorum of witnesses confirmed where the log %s ended, so records withheld from its end may not show.", log.Origin)
		}
	}
	return nil
}

// noteUnchecked says what a pass says nothing about, though it may have no finding.
func (c *Checked) noteUnchecked() {
	if c.Calls == 0 {
		c.notef("Nothing was checked, as no call record has been imported.")
		return
	}
	for _, chain := range c.Chains {
		if isUnchecked(chain, c.LogsAsked) {
			c.notef(uncheckedNote, chain.Install, chain.Party)
		}
	}
}

const uncheckedNote = "Not checked: install %s of %s has never been imported, and may hold other records of these calls. " +
	"Import it before you rely on this result."

// isUnchecked reports whether an install may have records, and has never been imported.
func isUnchecked(chain a2a.Chain, logsAsked bool) bool {
	anchoredNothing := logsAsked && chain.Logged == 0
	return chain.AsOf.IsZero() && !anchoredNothing && !chain.Lost
}

func (c *Checked) notef(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}
