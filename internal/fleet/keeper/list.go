package keeper

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A Reader is a fleet's folder for the work that needs no key.
type Reader struct {
	dir    string
	id     anchor.ID
	policy *policy.Policy
	client client.Options
}

// OpenReader opens a fleet's folder. If p is nil, the folder's own policy is used. With a policy, the folder
// needs nothing but its entries, so a fleet whose key and settings are lost can still be packed.
func OpenReader(dir string, p *policy.Policy, opts client.Options) (*Reader, error) {
	folder, err := Open(dir, Options{Client: opts})
	if err == nil {
		folder.policy = cmp.Or(p, folder.policy)
		return &folder.Reader, nil
	}
	file, readErr := durable.ReadFile(entriesPath(dir), maxFileSize)
	if readErr != nil {
		return nil, err
	}
	if p == nil {
		return nil, remedy.Errorf(remedy.NoSavedPolicy, "%s has a fleet's entries, but no policy", dir)
	}
	firstLine, _, _ := bytes.Cut(file, []byte("\n"))
	first, _ := roster.ParseEntry(firstLine) // ReadContents says what is wrong with it
	return &Reader{dir: dir, id: first.ID, policy: p, client: opts}, nil
}

// ID returns the fleet's id.
func (f *Reader) ID() anchor.ID { return f.id }

// A Listing is all of a fleet's entries, held against the log. It is also the JSON of "anchorlog fleet show".
type Listing struct {
	// OK, Reason and Findings are the verdict on the fleet's own chain.
	OK       bool            `json:"ok"`
	Reason   audit.Reason    `json:"reason,omitempty"`
	Findings []audit.Finding `json:"findings"`

	Fleet    anchor.ID `json:"fleet"`
	Machines int       `json:"machines"`
	// Anchored is how many of the entries, from the first, are proved to be.
	Anchored uint64        `json:"anchored"`
	AsOf     time.Time     `json:"asOf,omitzero"`
	Entries  []ListedEntry `json:"entries"`
}

// A ListedEntry is an entry with its place. Its Machine is also set if it retires a key or declares a loss or an erasure.
type ListedEntry struct {
	Number uint64 `json:"number"`
	// AnchoredBy is zero unless the entry is proved to be anchored.
	AnchoredBy time.Time `json:"anchoredBy,omitzero"`
	roster.Entry
	// Chain is the number of the machine's chain that the id anchors, or 0 if this fleet has not enrolled the id.
	Chain int `json:"chain,omitempty"`
}

// List reads the entries, and asks the log when each was anchored.
func (f *Reader) List(ctx context.Context) (*Listing, error) {
	var ranges []audit.Range
	o := audit.Options{Policy: f.policy, Client: f.client, Plain: true}
	o.Range = func(dated audit.Range) error {
		ranges = append(ranges, dated)
		return nil
	}
	r, err := audit.Audit(ctx, entriesPath(f.dir), []anchor.ID{f.ID()}, o)
	if err != nil {
		return nil, err
	}
	contents, err := ReadContents(f.dir, f.ID())
	if err != nil {
		return nil, err
	}
	l := &Listing{
		OK: r.OK, Reason: r.Reason, Findings: r.Findings, Fleet: f.ID(), Machines: len(contents.Roster.Machines),
		Anchored: r.Matched, AsOf: r.AsOf, Entries: []ListedEntry{},
	}
	for i, entry := range contents.Entries {
		listed := ListedEntry{Number: uint64(i + 1), Entry: entry}
		key := contents.Roster.Key(entry.ID)
		if key != nil {
			listed.Machine = key.Chain.Machine.Name
			listed.Chain = key.Chain.Number
		}
		l.Entries = append(l.Entries, listed)
	}
	for _, dated := range ranges {
		for number := dated.First; number <= min(dated.Last, r.Matched, uint64(len(l.Entries))); number++ {
			l.Entries[number-1].AnchoredBy = dated.By
		}
	}
	return l, nil
}

// Pack writes the fleet's pack to out, and returns the report on its chain. It needs no key.
// If a log gives no usable answer, nothing is written and the report says why.
func (f *Reader) Pack(ctx context.Context, out string, progress func(done, total int64)) (r *audit.Report, written bool, err error) {
	// The lock keeps an id from being enrolled meanwhile, without its lookup. A folder that cannot be written needs none.
	unlock, err := f.lock(ctx)
	if err == nil {
		defer unlock()
	}
	contents, err := ReadContents(f.dir, f.ID())
	if err != nil {
		return nil, false, err
	}
	terms := &roster.Terms{}
	for _, machine := range contents.Roster.Machines {
		for _, key := range machine.Keys {
			terms.Enrolled = append(terms.Enrolled, key.ID)
		}
	}
	o := audit.Options{Policy: f.policy, Client: f.client, Plain: true, Fleet: terms, Progress: progress}
	return audit.Pack(ctx, out, entriesPath(f.dir), []anchor.ID{f.ID()}, o)
}
