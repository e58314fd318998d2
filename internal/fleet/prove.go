package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A Source says which fleets to trust, and where their chains are.
type Source struct {
	// IDs come from the auditor. There are several if a fleet's key was replaced.
	IDs []anchor.ID
	// Paths are the fleets' packs or folders, in any order. They are matched to the ids by what they hold.
	Paths []string
	// AsOf, unless it is zero, is the time up to which the rosters must be complete. Otherwise they must be fresh.
	AsOf time.Time
}

// A Proof is the audit of fleets' own chains, and the rosters that they add up to.
type Proof struct {
	// Findings keep the rosters from being trusted, all but those with the reason Declared.
	Findings []audit.Finding
	// Chains has an element for each fleet whose chain was found, in the order of the ids.
	Chains []*OwnChain
	// Rosters has one for each line of fleets that succeed one another. Each is made of the entries
	// that are proved to be anchored, and is known to be complete only if the proof is [Proof.Usable].
	Rosters []*Roster
}

// An OwnChain is one fleet's chain of entries.
type OwnChain struct {
	ID anchor.ID `json:"id"`
	// Path is the pack or the folder, as it was named.
	Path string `json:"path"`
	// Entries is how many are proved to be anchored.
	Entries uint64 `json:"entries"`
	// AsOf is the time until which the logs held no other entry. It is zero if a lookup is missing.
	AsOf time.Time `json:"asOf,omitzero"`
	// Succeeds and Last are set if the fleet took over from another, whose entries after Last it disowns.
	Succeeds anchor.ID     `json:"succeeds,omitzero"`
	Last     uint64        `json:"last,omitempty"`
	Report   *audit.Report `json:"report"`

	entries  []placedEntry
	findings []audit.Finding
}

type placedEntry struct {
	roster.Entry
	place roster.Place
}

// A Roster is what one fleet, with those that it succeeds, has enrolled.
type Roster struct {
	roster.Fleet
	// Chains are the fleets', oldest first.
	Chains []*OwnChain
}

// Usable reports whether the rosters are proved to be whole and current, so that machines can be judged by them.
func (p *Proof) Usable() bool {
	return !slices.ContainsFunc(p.Findings, func(f audit.Finding) bool { return f.Reason != audit.Declared })
}

func conclude(findings []audit.Finding) audit.Reason {
	return verdict.Conclude(findings, func(f audit.Finding) audit.Reason { return f.Reason })
}

// Prove audits the fleets' own chains (section 9.3 of the specification). Of the options it
// uses Policy, Client, Offline and AsOf. An error means a wrong call or unreadable input.
func Prove(ctx context.Context, from Source, o audit.Options) (*Proof, error) {
	if len(from.IDs) == 0 || len(from.Paths) == 0 {
		return nil, errors.New("a fleet's audit needs the fleet's id, and its pack or its folder")
	}
	offered, err := openOffered(from.Paths)
	if err != nil {
		return nil, err
	}
	o.Policy = o.Policy.Remembering()
	p := &Proof{}
	for i, id := range from.IDs {
		if slices.Index(from.IDs, id) < i {
			continue
		}
		found, ok := chooseOffered(offered, id, len(from.IDs))
		if !ok {
			p.Findings = append(p.Findings, missingFleet(id, offered))
			continue
		}
		chain := &OwnChain{ID: id, Path: found.path}
		if err := chain.audit(ctx, found, from.AsOf, o); err != nil {
			return nil, err
		}
		p.Chains = append(p.Chains, chain)
	}
	p.judgeSuccessions(from.IDs)
	for _, chain := range p.Chains {
		p.Findings = append(p.Findings, chain.findings...)
	}
	conclude(p.Findings)
	return p, p.foldRosters()
}

// audit gives the chain its report, its entries and its findings. chosenAsOf is the auditor's, or zero.
func (c *OwnChain) audit(ctx context.Context, found offeredChain, chosenAsOf time.Time, o audit.Options) error {
	own := audit.Options{Policy: o.Policy, Client: o.Client, Offline: o.Offline, Plain: true, AsOf: chosenAsOf}
	if own.AsOf.IsZero() {
		// An auditor who asks about last March still needs today's roster, or an old pack would hide later entries.
		fresh := time.Now().Truncate(time.Second).Add(-audit.DefaultMaxAge)
		own.AsOf = slices.MaxFunc([]time.Time{fresh, o.AsOf}, time.Time.Compare)
	}
	demandedAsOf := own.AsOf
	logsVouchForPack := found.isPack && !o.Offline
	if logsVouchForPack {
		own.AsOf = time.Unix(1, 0)
	}
	reader := &entryReader{fleet: c.ID}
	own.Record = reader.takeRecord
	own.Range = reader.takeRange

	var err error
	c.Report, err = audit.Audit(ctx, found.chainPath, []anchor.ID{c.ID}, own)
	if err != nil {
		return fmt.Errorf("the fleet's own chain: %w", err)
	}
	c.AsOf = c.Report.AsOf
	c.findings = slices.Clone(c.Report.Findings)
	meetsChosenTime := !chosenAsOf.IsZero() && !c.AsOf.Before(chosenAsOf)
	if logsVouchForPack && !meetsChosenTime && !c.AsOf.IsZero() {
		if err := c.confirmCurrent(ctx, demandedAsOf, o); err != nil {
			return err
		}
	}
	c.takeEntries(reader)
	for i, f := range c.findings {
		c.findings[i] = aboutRoster(f, c.ID)
	}
	return nil
}

// confirmCurrent asks the logs whether the pack still has every entry.
func (c *OwnChain) confirmCurrent(ctx context.Context, asOf time.Time, o audit.Options) error {
	today, _, err := audit.Lookup(ctx, c.ID, 0, audit.Options{Policy: o.Policy, Client: o.Client, AsOf: asOf})
	switch {
	case err != nil:
		return err
	case !today.OK && len(c.findings) == 0:
		c.findings = today.Findings
	case today.Anchored > c.Report.Anchored:
		c.findings = append(c.findings, audit.Finding{
			Reason: audit.Stale, First: c.Report.Anchored + 1, Last: today.Anchored, Advice: adviceNewFleetPack,
			Detail: fmt.Sprintf("the pack has %s, and the logs now hold %s", countEntries(c.Report.Anchored), display.Number(today.Anchored)),
		})
	default:
		c.AsOf = today.AsOf
	}
	return nil
}

// takeEntries keeps the entries that are both anchored and understood.
func (c *OwnChain) takeEntries(reader *entryReader) {
	proved := min(c.Report.Matched, uint64(len(reader.entries)))
	c.entries = reader.entries[:proved]
	c.Entries = proved
	gaps := c.Report.Gaps
	stoppedAtGap := len(gaps) > 0 && gaps[0].First == proved+1 && reader.notUnderstood == nil
	switch {
	case stoppedAtGap && gaps[0].Reason != "":
		// The gap has its finding.
	case stoppedAtGap && proved < c.Report.Matched:
		// A successor can excuse the failure that kept the gap from being judged.
		c.findings = append(c.findings, audit.Finding{
			Reason: audit.Untrusted, First: proved + 1, Last: proved + 1, Advice: adviceWholeRoster,
			Detail: fmt.Sprintf("entry %d is left out", proved+1),
		})
	case proved < c.Report.Matched:
		c.findings = append(c.findings, audit.Finding{
			Reason: audit.Untrusted, First: proved + 1, Last: proved + 1, Advice: adviceUnknownEntry,
			Detail: fmt.Sprintf("entry %d is not understood: %v", proved+1, reader.notUnderstood),
		})
	case len(c.findings) == 0 && !c.Report.WholeHistory:
		// A log keeps statements that it did not accept. The receipt of one could date an entry that was only accepted later.
		c.findings = append(c.findings, audit.Finding{
			Reason: audit.Untrusted, Advice: adviceNewFleetPack, Detail: "some of its receipts are missing, so its entries have no proved times",
		})
	case proved == 0 && len(c.findings) == 0:
		c.findings = append(c.findings, audit.Finding{
			Reason: audit.Untrusted, Advice: adviceCheckFleetID, Detail: "it has no entry, so nothing shows that this id is a fleet's",
		})
	}
	if proved > 0 {
		c.Succeeds = c.entries[0].Succeeds
		c.Last = c.entries[0].Last
	}
}

// aboutRoster makes a finding about a fleet's own chain say so, as it will stand among those about machines.
func aboutRoster(f audit.Finding, fleet anchor.ID) audit.Finding {
	f.Install = cmp.Or(f.Install, fleet)
	f.Detail = fmt.Sprintf("the roster of fleet %.8s…: %s", fleet, f.Detail)
	if f.Reason == audit.Stale {
		f.Advice = adviceStaleRoster
	}
	if f.Reason == audit.Withheld || f.Reason == audit.Partial {
		f.Advice = adviceWholeRoster
	}
	return f
}

func countEntries(n uint64) string {
	if n == 1 {
		return "1 entry"
	}
	return display.Number(n) + " entries"
}

// An entryReader gathers entries while their chain is audited. Only the report says how many of them are anchored.
type entryReader struct {
	fleet   anchor.ID
	entries []placedEntry
	// notUnderstood says why the record after entries is none. No later one is taken.
	notUnderstood error
}

func (r *entryReader) takeRecord(number uint64, line []byte) error {
	if number > roster.MaxEntries {
		return fmt.Errorf("it has more than %s, which is the limit", countEntries(roster.MaxEntries))
	}
	followsGap := number > uint64(len(r.entries))+1
	if r.notUnderstood != nil || followsGap {
		return nil
	}
	entry, err := roster.ParseEntryAt(line, number, r.fleet)
	if err != nil {
		r.notUnderstood = err
		return nil
	}
	r.entries = append(r.entries, placedEntry{entry, roster.Place{Number: number}})
	return nil
}

func (r *entryReader) takeRange(dated audit.Range) error {
	for number := dated.First; number <= min(dated.Last, uint64(len(r.entries))); number++ {
		r.entries[number-1].place = roster.Place{
			Number: number, Time: dated.By, Log: dated.Log, Index: dated.Index, EarliestIndex: dated.EarliestIndex,
			IsEarliest: dated.EarliestIndex == dated.Index && (dated.Exact || dated.EndsCheckpoint),
		}
	}
	return nil
}
