package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

const (
	fleetParallel = 8
	// auditError stands for a row that has no verdict.
	auditError audit.Reason = verdict.Error
)

// A fleetRow is a roster's line, or all those that share a path: the keys of one chain.
type fleetRow struct {
	Labels   []string    `json:"labels"`
	Installs []anchor.ID `json:"installs"`
	Path     string      `json:"path,omitempty"`
	// SilentSeconds, for a line without a path, is how long before the lookup its latest statement is known to have existed.
	SilentSeconds *float64 `json:"silentSeconds,omitempty"`
	*audit.Report
}

func fleetRows(roster []audit.RosterLine) (rows []*fleetRow) {
	byPath := map[string]*fleetRow{}
	for _, line := range roster {
		row := byPath[line.Path]
		if row == nil || line.Path == "" {
			row = &fleetRow{Path: line.Path}
			rows, byPath[line.Path] = append(rows, row), row
		}
		if row.Installs = append(row.Installs, line.ID); !slices.Contains(row.Labels, line.Label) {
			row.Labels = append(row.Labels, line.Label)
		}
	}
	return rows
}

func (row *fleetRow) run(ctx context.Context, o audit.Options) (err error) {
	switch {
	case row.Path != "":
		row.Report, err = audit.Audit(ctx, row.Path, row.Installs, o)
		if err == nil && row.Evidence.Kind == "disclosure" {
			err = errors.New(row.Path + " is a disclosure of one record; a fleet needs homes, chains or packs")
		}
	case o.Offline:
		err = errors.New("a line without a path cannot be audited offline")
	default:
		if row.Report, _, err = audit.Lookup(ctx, row.Installs[0], 0, o); err != nil {
			return err
		}
		for _, a := range row.Anchors {
			if a.Latest != nil {
				if silent := max(0, a.AsOf.Sub(a.Latest.Time)).Seconds(); row.SilentSeconds == nil || silent < *row.SilentSeconds {
					row.SilentSeconds = &silent
				}
			}
		}
	}
	return err
}

// describe gives the row's cells in a table.
func (row *fleetRow) describe() (result, detail string) {
	switch {
	case !row.OK:
		if detail = row.Findings[0].Detail; len(row.Findings) > 1 {
			detail += fmt.Sprintf(" (and %d more)", len(row.Findings)-1)
		}
		return string(row.Reason), detail
	case row.SilentSeconds == nil:
		return "ok", auditSummary(row.Report)
	}
	state := "closed"
	if slices.ContainsFunc(row.Anchors, func(a audit.Anchor) bool { return a.Latest != nil && !a.Latest.Closed }) {
		state = "silent"
	}
	return "not audited", fmt.Sprintf("%s for at least %s as of %s", state, formatSeconds(*row.SilentSeconds), formatTime(row.AsOf))
}

// A fleet is the result of a roster's audit.
type fleet struct {
	envelope[audit.Finding]
	Rows []*fleetRow `json:"installs"`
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
	}
	f.envelope = newEnvelope(reason, findings)
}

func (f *fleet) summary() string {
	var passed, wrong, open, bare int
	for _, row := range f.Rows {
		switch {
		case row.Reason.Wrong():
			wrong++
		case !row.OK:
			open++
		case row.Path == "":
			bare++
		default:
			passed++
		}
	}
	text := fmt.Sprintf("%d of %d pass", passed, len(f.Rows))
	for i, n := range []int{wrong, open, bare} {
		if n > 0 {
			text += fmt.Sprintf(", %d %s", n, []string{"failed", "not established", "only looked up"}[i])
		}
	}
	return text
}

// gravestFirst returns the rows in the order in which a person should read them.
func (f *fleet) gravestFirst() []*fleetRow {
	return slices.SortedStableFunc(slices.Values(f.Rows), func(a, b *fleetRow) int { return a.Reason.Compare(b.Reason) })
}

func auditFleet(cmd *cobra.Command, path, page string, o audit.Options, asJSON bool) error {
	roster, err := audit.ReadRoster(path)
	if err != nil {
		return err
	}
	warnOfPathAsLabel(cmd, path, roster)
	f := &fleet{Rows: fleetRows(roster)}
	o.Client.HTTP.Transport = &impatient{next: o.Client.HTTP.Transport, timeouts: map[string]int{}}
	update, finish := newProgress("auditing the fleet")
	var (
		g    errgroup.Group
		mu   sync.Mutex
		done int64
	)
	g.SetLimit(fleetParallel)
	for _, row := range f.Rows {
		g.Go(func() error {
			if err := row.run(cmd.Context(), o); err != nil {
				row.Report = &audit.Report{Reason: auditError, Findings: []audit.Finding{{Reason: auditError, Detail: err.Error()}}}
			}
			mu.Lock()
			defer mu.Unlock()
			done++
			update(done, int64(len(f.Rows)))
			return cmd.Context().Err()
		})
	}
	err = g.Wait()
	if finish(); err != nil {
		return err
	}
	f.conclude()
	if err := writeAuditPage(page, newFleetPage(f, path, o)); err != nil {
		return err
	}
	if asJSON {
		return cmp.Or(printJSON(cmd, f), exitFor(f.Reason))
	}
	w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s: %s\n\nLABEL\tINSTALL\tRESULT\tANCHORED\tDETAIL\n", verdict.ClassOf(f.Reason), f.summary())
	for _, row := range f.gravestFirst() {
		result, detail := row.describe()
		fmt.Fprintf(w, "%.100s\t%.8s\t%s\t%d\t%s\n", printable(strings.Join(row.Labels, ", ")), row.Installs[0], result, row.Anchored, printable(detail))
	}
	if !f.OK {
		fmt.Fprintln(w, "\nAudit one install by its path to see all its findings, and what to do.")
	}
	return cmp.Or(w.Flush(), exitFor(f.Reason))
}

// warnOfPathAsLabel catches "ID PATH", which reads as a label and no path, and would pass unaudited.
func warnOfPathAsLabel(cmd *cobra.Command, path string, roster []audit.RosterLine) {
	for _, line := range roster {
		if ext := filepath.Ext(line.Label); line.Path == "" && (strings.ContainsAny(line.Label, `/\`) || ext == ".zip" || ext == ".jsonl") {
			warnf(cmd, `roster %s: %q is read as a label, so install %.8s is only looked up; to audit a path, write "ID LABEL PATH"`, path, line.Label, line.ID)
			return
		}
	}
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
