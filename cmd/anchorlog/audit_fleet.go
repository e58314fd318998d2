package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
)

const (
	fleetParallel = 8
	// auditError stands for a row that has no verdict.
	auditError audit.Reason = verdict.Error
	// notAudited is the reason of a line without a path, under a demand that only its records could meet.
	notAudited audit.Reason = "not-audited"
)

// A fleetRow is a roster's line, or all those that name one chain: the keys that it has had.
type fleetRow struct {
	Labels   []string    `json:"labels"`
	Installs []anchor.ID `json:"installs"`
	Path     string      `json:"path,omitempty"`
	// Audited says that records were read. Without it, the report's counts of records in the evidence mean nothing.
	Audited bool `json:"audited"`
	// SilentSeconds, for a line without a path, is how long before the lookup its latest statement is known to have existed.
	SilentSeconds *float64 `json:"silentSeconds,omitempty"`
	*audit.Report
}

// run gives the row its report. What keeps it from having a verdict becomes a finding.
func (row *fleetRow) run(ctx context.Context, o audit.Options) {
	var err error
	var advice string
	switch {
	case row.Path != "":
		err = row.auditPath(ctx, o)
		advice = "Check this line's path in the roster, or ask the owner for the evidence, and audit again."
	case o.Offline:
		err = errors.New("a line without a path cannot be audited offline")
		advice = "Ask the owner for a pack, and add its path to this line of the roster."
	default:
		err = row.lookUp(ctx, o)
		advice = "Check the policy, and audit again."
	}
	if err != nil {
		row.Report = &audit.Report{Reason: auditError, Findings: []audit.Finding{{Reason: auditError, Detail: err.Error(), Advice: advice}}}
	}
}

func (row *fleetRow) auditPath(ctx context.Context, o audit.Options) error {
	r, err := audit.Audit(ctx, row.Path, row.Installs, o)
	if err != nil {
		return err
	}
	if r.Evidence.Kind == "disclosure" {
		return errors.New(row.Path + " is a disclosure of one record; a fleet needs homes, chains or packs")
	}
	row.Report, row.Audited = r, true
	return nil
}

// lookUp does what can be done for a line without a path.
func (row *fleetRow) lookUp(ctx context.Context, o audit.Options) error {
	r, _, err := audit.Lookup(ctx, row.Installs[0], 0, o)
	if err != nil {
		return err
	}
	row.Report = r
	for _, a := range r.Anchors {
		if a.Latest == nil || a.Latest.Time.IsZero() {
			continue
		}
		silent := max(0, a.AsOf.Sub(a.Latest.Time)).Seconds()
		if row.SilentSeconds == nil || silent < *row.SilentSeconds {
			row.SilentSeconds = &silent
		}
	}

	var unchecked []string
	if o.Strict {
		unchecked = append(unchecked, "--strict")
	}
	if o.MaxLag > 0 {
		unchecked = append(unchecked, "--max-lag")
	}
	if len(unchecked) > 0 {
		r.Findings = append(r.Findings, audit.Finding{
			Reason: notAudited, Install: row.Installs[0], Advice: adviceAddPath,
			Detail: fmt.Sprintf("the roster gives no path, so no record was read and %s could not be checked", strings.Join(unchecked, " and ")),
		})
		r.Reason = verdict.Conclude(r.Findings, func(f audit.Finding) audit.Reason { return f.Reason })
		r.OK = false
	}
	return nil
}

// A fleet is the result of a roster's audit.
type fleet struct {
	cli.Envelope[audit.Finding]
	// Audited is the number of rows whose records were read.
	Audited int `json:"audited"`
	// Warnings are about the roster, and change no verdict.
	Warnings []string    `json:"warnings"`
	Rows     []*fleetRow `json:"installs"`
}

func (f *fleet) conclude() {
	var reason audit.Reason
	var findings []audit.Finding
	for _, row := range f.Rows {
		for _, finding := range row.Findings {
			finding.Install = cmp.Or(finding.Install, row.Installs[0])
			findings = append(findings, finding)
		}
		reason = verdict.Merge(reason, row.Reason)
		if row.Audited {
			f.Audited++
		}
	}
	f.Envelope = cli.NewEnvelope(reason, findings)
}

// gravestFirst returns the rows in the order in which a person should read them, which ends with those that pass.
func (f *fleet) gravestFirst() []*fleetRow {
	return slices.SortedStableFunc(slices.Values(f.Rows), func(a, b *fleetRow) int {
		return cmp.Or(cmp.Compare(a.outcome(), b.outcome()), a.Reason.Compare(b.Reason))
	})
}

func auditFleet(cmd *cobra.Command, path string, o audit.Options) (*fleet, error) {
	roster, err := audit.ReadRoster(path)
	if err != nil {
		return nil, err
	}
	f := &fleet{Rows: fleetRows(roster)}
	f.Warnings = rosterWarnings(f.Rows)
	for _, warning := range f.Warnings {
		cli.Warnf(cmd, "roster %s: %s", path, warning)
	}
	o.Client.HTTP.Transport = &impatient{next: o.Client.HTTP.Transport, timeouts: map[string]int{}}
	update, finish := cli.NewProgress("auditing the fleet")
	defer finish()
	var (
		g    errgroup.Group
		mu   sync.Mutex
		done int64
	)
	g.SetLimit(fleetParallel)
	for _, row := range f.Rows {
		g.Go(func() error {
			row.run(cmd.Context(), o)
			mu.Lock()
			defer mu.Unlock()
			done++
			update(done, int64(len(f.Rows)))
			return cmd.Context().Err()
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	f.conclude()
	return f, nil
}

// impatient gives up on a log that hangs, where each of hundreds of rows would wait for its own timeout.
type impatient struct {
	next     http.RoundTripper
	mu       sync.Mutex
	timeouts map[string]int // by host, since its last answer
}

func (t *impatient) RoundTrip(r *http.Request) (*http.Response, error) {
	t.mu.Lock()
	hung := t.timeouts[r.URL.Host] >= fleetParallel
	t.mu.Unlock()
	if hung {
		return nil, fmt.Errorf("not asked, as the last %d requests timed out", fleetParallel)
	}
	resp, err := t.next.RoundTrip(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		delete(t.timeouts, r.URL.Host)
	} else if os.IsTimeout(err) {
		t.timeouts[r.URL.Host]++
	}
	return resp, err
}
