// Package audit holds evidence against its anchors.
//
// The auditor names the installs and brings the policy: evidence vouches for
// neither. [Audit] looks each install up in every log of the policy, then reads
// the chain, and requires every latest statement to be about a prefix of it.
// Earlier statements only give times and locate a change.
//
// [Pack] and [Disclose] write evidence that Audit can judge with the log gone.
package audit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// DefaultMaxAge is how old a lookup may be if Options.AsOf is zero.
const DefaultMaxAge = 15 * time.Minute

// Options say whom an audit trusts and what it demands. Only Policy is required.
type Options struct {
	Policy *policy.Policy
	Client client.Options
	// Offline makes no request, and so needs a pack or a disclosure.
	Offline bool
	// AsOf is the time up to which the evidence must be complete. An older lookup is stale.
	AsOf time.Time
	// MaxLag, unless zero, is the longest that a record may have waited for its anchor.
	MaxLag time.Duration
	// MaxSilence, unless zero, is the longest that the installs may have made no statement.
	MaxSilence time.Duration
	// Strict refuses records after the last anchor.
	Strict bool
	// AcceptBreaks are the lines whose prevHash is known to be wrong.
	AcceptBreaks []uint64
	// Plain checks no links. Without it they are checked if any record has one.
	Plain bool

	// Record gets each record that an anchor claims, numbered from 1, without its
	// newline. The line is valid only during the call. Range follows once the time
	// of a run of records is known; setting it reads the installs' whole history.
	//
	// Both are called during the one pass over the chain, so what they were given
	// counts only if the report is OK. Either makes a disclosure an error.
	Record func(number uint64, line []byte) error
	Range  func(Range) error
	// Progress is told how many bytes of the chain have been read.
	Progress func(done, total int64)
}

// Audit judges the home, chain file, pack or disclosure at path. A folder that
// anchors a plain log stands for that file. Several ids are
// the keys that one chain has had: one must be known, and all must hold.
//
// What is wrong with the evidence, or could not be established, is in the
// report. An error means a wrong call or unreadable input.
func Audit(ctx context.Context, path string, ids []anchor.ID, opts Options) (*Report, error) {
	a, err := begin(ctx, path, ids, opts)
	if err != nil {
		return nil, err
	}
	defer a.close()
	if a.evidence.kind == kindDisclosure {
		err = a.judgeDisclosure(ctx)
	} else {
		err = a.judgeChain(ctx)
	}
	if err != nil {
		return nil, err
	}
	return a.finish(ctx)
}

// An audit is the state of one run.
type audit struct {
	Options
	now      time.Time
	ids      []anchor.ID
	evidence *evidence
	report   *Report
	asked    []*question
	// series has an entry for each install and log whose lookup has a statement.
	series []*series
	// current says that every lookup verified and is fresh: only then does absence prove anything.
	current bool
}

func newAudit(ids []anchor.ID, opts Options) (*audit, error) {
	if opts.Policy == nil || len(opts.Policy.Logs) == 0 {
		return nil, errors.New("the policy names no log; add the log's line to it")
	}
	if len(ids) == 0 {
		return nil, errors.New("an audit needs the install's id")
	}
	a := &audit{Options: opts, now: time.Now()}
	for _, id := range ids {
		if !slices.Contains(a.ids, id) {
			a.ids = append(a.ids, id)
		}
	}
	if a.AsOf.IsZero() {
		a.AsOf = a.now.Truncate(time.Second).Add(-DefaultMaxAge)
	}
	sum := sha256.Sum256(opts.Policy.Source)
	a.report = &Report{
		Findings: []Finding{}, Notes: []string{}, Anchors: []Anchor{}, Ranges: []Range{},
		Offline: opts.Offline, PolicySHA256: hex.EncodeToString(sum[:]),
	}
	return a, nil
}

// begin does all that comes before the chain is opened. In the other order, a
// statement made in between would make a live chain look cut.
func begin(ctx context.Context, path string, ids []anchor.ID, opts Options) (*audit, error) {
	a, err := newAudit(ids, opts)
	if err != nil {
		return nil, err
	}
	if a.evidence, err = openEvidence(path); err != nil {
		return nil, err
	}
	a.report.Evidence = &Evidence{Path: a.evidence.path, Kind: a.evidence.kind, SHA256: a.evidence.sha256, NamedBy: a.evidence.namedBy}
	if others := a.evidence.others; len(others) > 0 {
		a.report.notef("The pack holds %d other files or folders, such as %.100q. No anchor covers them.", len(others), slices.Min(others))
	}
	switch {
	case a.Offline && !a.evidence.travels():
		err = errors.New(path + ` carries no lookup, so it cannot be audited offline; audit it online, or ask its owner for the output of "anchorlog pack"`)
	case a.evidence.kind == kindDisclosure && (a.Record != nil || a.Range != nil):
		err = errors.New(path + " is a disclosure of one record; the whole chain is needed here, as a home or a pack")
	default:
		err = a.lookUp(ctx)
	}
	if err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *audit) close() {
	for _, s := range a.series {
		s.close()
	}
	a.evidence.close()
}

func (a *audit) finish(ctx context.Context) (*Report, error) {
	// An interrupted request is not the log's fault.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	a.report.conclude()
	return a.report, nil
}
