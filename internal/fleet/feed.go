package fleet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/source"
)

// behind is a monitor's reason for a copy that lacks only later entries.
const behind = "behind"

// Feed lets a monitor follow a fleet's roster. It refuses paths that are no fleet's pack or folder, and asks no log yet.
// Each reading goes by the policy that it is given, and not by that of o.
func Feed(from Source, o audit.Options) (*roster.Feed, error) {
	if _, err := openOffered(from.Paths); err != nil {
		return nil, err
	}
	read := func(ctx context.Context, p *policy.Policy) roster.Reading {
		o := o
		o.Policy = p
		proof, err := Prove(ctx, from, o)
		if err == nil && proof.Usable() && len(proof.Rosters) != 1 {
			err = errors.New("these fleets do not succeed one another; run one monitor for each")
		}
		if err != nil {
			return roster.Reading{Faults: []roster.FeedFault{{Fleet: from.IDs[0], Reason: verdict.Error, Detail: err.Error()}}}
		}
		return proof.reading()
	}
	return &roster.Feed{IDs: from.IDs, Stamp: from.stamp, Read: read}, nil
}

// stamp covers each place in which a path can have its entries: a zip, a fleet's folder, and an unzipped pack.
func (s Source) stamp() string {
	var stamps strings.Builder
	for _, path := range s.Paths {
		for _, name := range []string{"", roster.EntriesFile, oatr.ChainFile} {
			fmt.Fprint(&stamps, source.StampOf(filepath.Join(path, name)))
		}
	}
	return stamps.String()
}

// reading gives a proof as a monitor sees it. An auditor is handed a roster as the whole of it, so a
// short one is truncated. A monitor has a copy that ages, so a short one is only behind.
func (p *Proof) reading() roster.Reading {
	r := roster.Reading{Entries: map[anchor.ID]uint64{}}
	for _, chain := range p.Chains {
		r.Entries[chain.ID] = chain.Entries
	}
	isPrefix := len(p.Rosters) == 1
	for _, f := range p.Findings {
		fault := roster.FeedFault{Fleet: f.Install, Reason: string(f.Reason), Detail: f.Detail}
		lacksEntries := f.Reason == audit.Truncated || f.Reason == audit.Erased || (f.Reason == audit.Stale && f.Last > 0)
		switch {
		case lacksEntries:
			chain := p.chainOf(f.Install)
			fault.Reason = behind
			fault.Detail = fmt.Sprintf("the copy of the roster in %s is proved for %s, and the logs hold %d; put a newer one in its place",
				chain.Path, countEntries(chain.Entries), f.Last)
		case f.Reason == audit.Declared:
			// The disowned entries will never be shown, so they are not waited for.
			r.Entries[f.Install] = f.Last
		default:
			isPrefix = false
		}
		r.Faults = append(r.Faults, fault)
	}
	if isPrefix {
		r.Fleet = &p.Rosters[0].Fleet
	}
	return r
}
