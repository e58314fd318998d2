package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/statedir"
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
	// Since, unless zero, is the start of the period that the audit is about. The chain's
	// start may then be missing, as far as receipts prove that it was anchored before.
	// [Pack] leaves those records out.
	Since time.Time
	// Until, unless zero, makes [Pack] end at the first lookups that the install kept from that time on.
	Until time.Time
	// Resolution, unless zero, lets [Pack] leave out receipts, as long as no record's time gets later by more than this.
	// A chain of a fleet's own entries needs them all.
	Resolution time.Duration
	// State, unless empty, is the state folder of the install whose home is the path. Its settings then name the chain.
	State string
	// Stdin, unless nil, is what [Audit] reads for the path "-": a chain, perhaps compressed with gzip, a pack or a disclosure.
	Stdin io.Reader
	// MaxLag, unless zero, is the longest that a record may have waited for its anchor.
	MaxLag time.Duration
	// TimeMember, unless empty, names the top-level member that has a record's time, in place of "ts". It may hold
	// RFC 3339 with a T or a space, or a number of Unix seconds, milliseconds, microseconds or nanoseconds.
	TimeMember string
	// MaxSilence, unless zero, is the longest that the installs may have made no statement.
	MaxSilence time.Duration
	// Strict refuses records after the last anchor.
	Strict bool
	// AcceptBreaks are the lines whose prevHash is known to be wrong.
	AcceptBreaks []uint64
	// Plain checks no links. Without it they are checked if any record has one.
	Plain bool
	// TSARoots, unless empty, are the roots of the time-stamping authorities that the auditor trusts.
	// The audit then demands a notary's time of the records, and gives it in Report.Notary.
	TSARoots []*x509.Certificate
	// NoStamps leaves time stamps out of a disclosure. The first release refuses one that has any.
	NoStamps bool
	// Fleet is for anchorlog's own audit of a fleet, and is nil for any other caller.
	Fleet *roster.Terms

	// Record gets each record that an anchor claims and that is in no gap, numbered from 1,
	// without its newline. The line is valid only during the call. Range follows once the time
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
	if !opts.Until.IsZero() {
		return nil, errors.New("an end of the period is for making a pack; an audit takes that time as its as-of time")
	}
	a, err := begin(ctx, path, ids, opts)
	if err != nil {
		return nil, err
	}
	defer a.close()
	if a.evidence.HasChain() {
		err = newChainScan(a).judge(ctx)
	} else {
		err = a.judgeDisclosure(ctx)
	}
	// A zip that could show a person other records gets no verdict, whatever was found in it.
	if err := cmp.Or(a.checkUnread(ctx), err); err != nil {
		return nil, err
	}
	a.describeSeries(ctx)
	return a.finish(ctx)
}

// An audit is the state of one run. Only the goroutine that called the package uses it.
type audit struct {
	Options
	// now is when the run began.
	now time.Time
	// ids are the auditor's, without repeats.
	ids []anchor.ID
	// evidence is nil for [Lookup].
	evidence *evidence.Evidence
	// state is where the chain's install keeps its state, if it has one there.
	state  statedir.Dir
	report *Report
	// lookups has an entry for each install and log. They are the evidence's own if it carries any.
	lookups []*lookupResult
	// lookupsFresh says that every lookup verified and is recent enough. Only then does absence prove anything.
	lookupsFresh bool
	// series has an entry for each lookup that has a statement.
	series []*series
	// provePin gives a receipt from the evidence the proof that an earlier policy counts for it, if the log can be asked.
	provePin func(*anchor.Receipt)
	// lastOpened is the checkpoint of the receipt that was verified last. Any goroutine may use it.
	lastOpened atomic.Pointer[policy.Checkpoint]
	// onePass says that the evidence is opened with some checks left for checkUnread.
	onePass bool
	// exports says that the run is the owner's, who makes a pack or a disclosure.
	exports bool
	// horizon, unless zero, is the time before which the install's history is not asked about.
	horizon time.Time
	// sawNoZone says that some record is undated only because its time has no zone.
	sawNoZone bool
}

func newAudit(ctx context.Context, ids []anchor.ID, opts Options) (*audit, error) {
	if opts.Policy == nil || len(opts.Policy.Logs) == 0 {
		return nil, errors.New("the policy names no log; add the log's line to it")
	}
	if len(ids) == 0 {
		return nil, errors.New("an audit needs the install's id")
	}
	opts.Policy = opts.Policy.Remembering()
	a := &audit{Options: opts, now: time.Now()}
	if err := a.timeMember().Check(); err != nil {
		return nil, err
	}
	for _, id := range ids {
		if !slices.Contains(a.ids, id) {
			a.ids = append(a.ids, id)
		}
	}
	a.AsOf = cmp.Or(a.AsOf, a.Until)
	if a.AsOf.IsZero() {
		a.AsOf = a.now.Truncate(time.Second).Add(-DefaultMaxAge)
	}
	// Witnesses round down to a second, so a receipt of that very second may be from inside the period.
	a.Since = a.Since.Truncate(time.Second)
	a.horizon = a.Since
	// A lookup from before the period would excuse every record, and say nothing of the period.
	if a.AsOf.Before(a.Since) {
		a.AsOf = a.Since
	}
	a.provePin = newPinProver(ctx, opts)
	policyHash := sha256.Sum256(opts.Policy.Source)
	a.report = &Report{
		// In JSON these are empty lists, and never null.
		Findings: []Finding{}, Notes: []string{}, Anchors: []Anchor{}, Ranges: []Range{},

		Since:        a.Since.UTC(),
		TimeMember:   opts.TimeMember,
		Offline:      opts.Offline,
		PolicySHA256: hex.EncodeToString(policyHash[:]),
	}
	return a, nil
}

// begin recognises the evidence and gets the lookups. That has to come before the chain is
// opened: in the other order, a statement made in between would make a live chain look cut.
// Unless it fails, the caller must call checkUnread before any verdict, and close the audit.
func begin(ctx context.Context, path string, ids []anchor.ID, opts Options) (*audit, error) {
	a, err := newAudit(ctx, ids, opts)
	if err != nil {
		return nil, err
	}
	a.onePass = true
	if err := a.open(ctx, path); err != nil {
		return nil, err
	}
	return a, nil
}

// open is the work of begin. If it fails, it leaves nothing to close.
func (a *audit) open(ctx context.Context, path string) error {
	if err := a.openEvidence(path); err != nil {
		return err
	}
	err := a.checkEvidenceSuits(path)
	if err == nil {
		err = a.lookUp(ctx)
	}
	if err != nil {
		err = cmp.Or(a.checkUnread(ctx), err)
		a.close()
	}
	return err
}

// checkUnread checks what the audit has not read of a zip. That can take long, so an interrupted audit fails without it.
func (a *audit) checkUnread(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return a.evidence.CheckUnread()
}

func (a *audit) openEvidence(path string) (err error) {
	a.state = statedir.Of(path, a.State)
	switch {
	case path == "-" && a.Stdin != nil:
		a.evidence, err = evidence.OpenStream(a.Stdin)
	case a.State != "":
		a.evidence, err = evidence.OpenInstall(path, a.state)
	case a.onePass:
		a.evidence, err = evidence.OpenForOnePass(path)
	default:
		a.evidence, err = evidence.Open(path)
	}
	if err != nil {
		return err
	}
	a.describeEvidence()
	return nil
}

func (a *audit) describeEvidence() {
	e := a.evidence
	a.report.Evidence = &Evidence{Path: e.Path, Kind: string(e.Kind), SHA256: e.SHA256, Gzip: e.Gzip, NamedBy: e.NamedBy}
	p := e.Pack()
	if p != nil && len(p.Extras) > 0 {
		a.report.notef("The pack holds %d other files or folders, such as %.100q. No anchor covers them.",
			len(p.Extras), slices.Min(p.Extras))
	}
}

// checkEvidenceSuits refuses evidence that cannot serve the options, whatever it holds.
func (a *audit) checkEvidenceSuits(path string) error {
	if a.Offline && !a.evidence.CarriesLookups() {
		return remedy.Errorf(remedy.NoLookups, "%s carries no lookup, so it cannot be audited offline", path)
	}
	wantsRecords := a.Record != nil || a.Range != nil
	if wantsRecords && !a.evidence.HasChain() {
		return fmt.Errorf("%s is a disclosure; the whole chain is needed here, as a home or a pack", path)
	}
	return nil
}

func (a *audit) close() {
	for _, s := range a.series {
		s.close()
	}
	a.evidence.Close()
}

// finish orders the findings and returns the report.
func (a *audit) finish(ctx context.Context) (*Report, error) {
	// An interrupted request is not the log's fault.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	a.report.conclude()
	return a.report, nil
}
