package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A Request says which machines to audit, and by which roster.
type Request struct {
	Fleets Source
	// Evidence is a folder of packs or homes, or a single one. With Machine, it may also be a chain file.
	Evidence string
	// Machine, if it is set, is the name of the only one to audit.
	Machine string
	// DeclaredBefore, unless it is zero, is when the audit or the dispute was announced.
	DeclaredBefore time.Time
}

// A fleetAudit is the state of one run of AuditMachines.
type fleetAudit struct {
	Request
	opts   Options
	roster *Roster
	spares *spares
	result *Result

	// machines are those to audit, and chains has the work on each of their chains.
	machines []*roster.Machine
	chains   map[*roster.Chain]*chainAudit
	// unreadable counts the files that were meant as packs, and could not be opened.
	unreadable int
}

// AuditMachines proves a fleet's roster, and holds what was handed over against all that the roster
// enrols (section 9 of the specification). An error means a wrong call or unreadable input.
func AuditMachines(ctx context.Context, req Request, opts Options) (*Result, error) {
	opts.Audit.Client.HTTP = givingUpOnHungLogs(opts.Audit.Client.HTTP)
	// The packs of a fleet share many of their checkpoints.
	opts.Audit.Policy = opts.Audit.Policy.Remembering()
	if opts.Audit.AsOf.IsZero() {
		opts.Audit.AsOf = time.Now().Truncate(time.Second).Add(-audit.DefaultMaxAge)
	}
	req.DeclaredBefore = req.DeclaredBefore.Truncate(time.Second)
	opts.Audit.Since = opts.Audit.Since.Truncate(time.Second)
	proof, err := Prove(ctx, req.Fleets, opts.Audit)
	if err != nil {
		return nil, err
	}
	// The machines' lookups have to reach the period, even those of a machine that hands nothing over.
	opts.Audit.AsOf = latest(opts.Audit.AsOf, opts.Audit.Since)
	a := &fleetAudit{Request: req, opts: opts, chains: map[*roster.Chain]*chainAudit{}}
	a.result = &Result{
		Findings: []Finding{}, Notes: []string{}, Machines: []*Machine{}, Fleets: append([]*OwnChain{}, proof.Chains...),
		DeclaredBefore: req.DeclaredBefore.UTC(), Only: req.Machine, RosterProved: proof.Usable(),
		Since: opts.Audit.Since.UTC(),
	}
	for _, f := range proof.Findings {
		a.add(f)
	}
	if proof.Usable() {
		if len(proof.Rosters) > 1 {
			return nil, errors.New("none of these fleets succeeds another, so they have different machines; audit each by itself")
		}
		a.roster = proof.Rosters[0]
		if err := a.run(ctx); err != nil {
			return nil, err
		}
	}
	a.result.Reason = verdict.Conclude(a.result.Findings, func(f Finding) audit.Reason { return f.Reason })
	a.result.OK = a.result.Reason == ""
	return a.result, nil
}

// add takes a finding that is about no machine.
func (a *fleetAudit) add(f audit.Finding) {
	a.result.Findings = append(a.result.Findings, Finding{Finding: f})
}

func (a *fleetAudit) run(ctx context.Context) error {
	a.result.Fleets = a.roster.Chains
	a.result.Enrolled = len(a.roster.Machines)
	if err := a.chooseMachines(); err != nil {
		return err
	}
	var err error
	a.spares, err = loadSpares(a.roster, func(origin string) bool { return a.opts.Audit.Policy.Log(origin) != nil })
	if err != nil {
		return err
	}
	defer a.spares.close()

	all, err := findHanded(ctx, a.Evidence, a.Machine != "")
	if err != nil {
		return err
	}
	trials := a.match(all)
	isMixUp := a.Machine != "" && len(trials) == 0 && a.isOnlyPack(all)
	if isMixUp {
		a.result.Findings = slices.DeleteFunc(a.result.Findings, func(f Finding) bool { return f.Advice == adviceStray })
		a.add(audit.Finding{
			Reason: audit.Untrusted, Advice: adviceOtherName,
			Detail: fmt.Sprintf("what is at %s holds no key of the machine %.200q", a.Evidence, a.Machine),
		})
		return nil
	}
	// Each pack's ids have served, and would take as much memory as its report.
	for _, h := range all {
		h.ids = nil
	}
	if err := inParallel(ctx, trials, a.opts.Progress, func(t *trial) { a.try(ctx, t) }); err != nil {
		return err
	}
	if err := inParallel(ctx, a.shareGaps(trials), a.opts.Progress, func(t *trial) { a.try(ctx, t) }); err != nil {
		return err
	}
	unshown := a.setAside()
	for _, t := range trials {
		t.allowForInheritance()
		t.checkTailWasJudged(a.opts.Audit)
	}
	for _, t := range trials {
		t.addStampFindings()
	}
	if err := inParallel(ctx, unshown, a.opts.Progress, func(c *chainAudit) { a.demand(ctx, c) }); err != nil {
		return err
	}
	a.allowForDamage(unshown)
	// The machines' rows can have the memory of the spares.
	a.spares.forget()
	a.describeMachines()
	return nil
}

func (a *fleetAudit) chooseMachines() error {
	a.machines = a.roster.Machines
	if a.Machine != "" {
		only := a.roster.Machine(a.Machine)
		if only == nil {
			return fmt.Errorf("the fleet has no machine named %.200q; check the name against its roster, which has %s",
				a.Machine, display.Count(len(a.roster.Machines), "machine"))
		}
		a.machines = []*roster.Machine{only}
	}
	for _, machine := range a.machines {
		for _, chain := range machine.Chains {
			a.chains[chain] = &chainAudit{Chain: chain, isJudged: true}
		}
	}
	return nil
}

// match returns a trial for each pack and each chain of which it holds a key. It reports the files that fit none.
func (a *fleetAudit) match(all []*handed) []*trial {
	var trials []*trial
	var ignored []string
	for _, h := range all {
		switch {
		case h.ignored:
			ignored = append(ignored, h.path)
		case h.err != nil:
			a.unreadable++
			a.add(audit.Finding{Reason: NoVerdict, Detail: a.opts.Explain(h.err), Advice: adviceUnreadable})
		case a.isFleetPack(h):
			a.noteFleetPack(h)
		default:
			trials = append(trials, a.trialsOf(h)...)
		}
	}
	if len(ignored) > 0 {
		a.result.Notes = append(a.result.Notes, fmt.Sprintf("Ignored, as neither a pack nor a machine's home: %s, such as %s.",
			display.Count(len(ignored), "file"), ignored[0]))
	}
	return trials
}

func (a *fleetAudit) isFleetPack(h *handed) bool {
	for id := range h.ids {
		if a.roster.Key(id) != nil {
			return false
		}
	}
	return slices.ContainsFunc(a.Fleets.IDs, func(id anchor.ID) bool { return h.ids[id] })
}

// noteFleetPack keeps a file from going unmentioned just because it claims to be the fleet's pack.
func (a *fleetAudit) noteFleetPack(h *handed) {
	isAudited := func(c *OwnChain) bool { return resolvedPath(c.Path) == resolvedPath(h.path) }
	if !slices.ContainsFunc(a.roster.Chains, isAudited) {
		a.result.Notes = append(a.result.Notes, fmt.Sprintf("Ignored, as it says that it is the fleet's own pack: %s.", h.path))
	}
}

// isOnlyPack reports whether exactly one machine's pack was handed over, and could be opened.
func (a *fleetAudit) isOnlyPack(all []*handed) bool {
	packs := slices.DeleteFunc(slices.Clone(all), func(h *handed) bool { return h.ignored || a.isFleetPack(h) })
	return len(packs) == 1 && packs[0].err == nil
}

func (a *fleetAudit) trialsOf(h *handed) []*trial {
	held, strangers := a.chainsHeldBy(h)
	if len(held) == 0 {
		a.add(audit.Finding{
			Reason: audit.Untrusted, Advice: adviceStray,
			Detail: fmt.Sprintf("%s holds no id that the fleet has enrolled, so nothing in it was checked", h.path),
		})
	}
	isChosen := func(chain *roster.Chain) bool { return a.Machine == "" || chain.Machine.Name == a.Machine }
	if !slices.ContainsFunc(held, isChosen) {
		return nil
	}
	last := slices.MaxFunc(held, (*roster.Chain).Compare)
	var trials []*trial
	for _, chain := range held {
		// Another machine's chain is tried too, since that can show whose pack this is.
		if a.chains[chain] == nil {
			a.chains[chain] = &chainAudit{Chain: chain}
		}
		work := a.chains[chain]
		t := &trial{handed: h, chain: work, sharedTail: chain != last, strangers: strangers}
		t.erasures = a.erasuresFor(h, chain)
		work.trials = append(work.trials, t)
		trials = append(trials, t)
	}
	for _, t := range trials {
		t.siblings = trials
	}
	return trials
}

// chainsHeldBy returns the chains of which h holds a key, and the ids in it that are not enrolled.
func (a *fleetAudit) chainsHeldBy(h *handed) (held []*roster.Chain, strangers []anchor.ID) {
	if h.ids == nil {
		return a.machines[0].Chains, nil
	}
	seen := map[*roster.Chain]bool{}
	inOrder := slices.SortedFunc(maps.Keys(h.ids), func(a, b anchor.ID) int { return slices.Compare(a[:], b[:]) })
	for _, id := range inOrder {
		key := a.roster.Key(id)
		if key == nil {
			strangers = append(strangers, id)
		} else if !seen[key.Chain] {
			seen[key.Chain] = true
			held = append(held, key.Chain)
		}
	}
	return held, strangers
}

// inParallel does some work on each item, a few at a time. It fails only if ctx ends.
func inParallel[T any](ctx context.Context, items []T, progress func(done, total int64), work func(T)) error {
	var (
		group errgroup.Group
		mu    sync.Mutex // guards done, and the calls of progress
		done  int64
	)
	group.SetLimit(parallelRows)
	for _, item := range items {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			work(item)
			mu.Lock()
			defer mu.Unlock()
			done++
			progress(done, int64(len(items)))
			return ctx.Err()
		})
	}
	return group.Wait()
}
