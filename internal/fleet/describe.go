package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// describeMachines gives the result a row for each machine, once all chains have been tried.
func (a *fleetAudit) describeMachines() {
	var asOfTimes []time.Time
	for _, own := range a.roster.Chains {
		asOfTimes = append(asOfTimes, own.AsOf)
	}
	for _, enrolled := range a.machines {
		m := a.describeMachine(enrolled)
		a.result.Machines = append(a.result.Machines, m)
		for _, f := range m.Findings {
			a.result.Findings = append(a.result.Findings, Finding{Finding: f, Machine: m.Name})
		}
		for _, chain := range m.Chains {
			asOfTimes = append(asOfTimes, chain.AsOf)
		}
	}
	a.result.AsOf = oldest(asOfTimes)
	a.result.Exceptions = len(a.result.InForce())
	a.result.countRecords()
}

func (a *fleetAudit) describeMachine(enrolled *roster.Machine) *Machine {
	m := &Machine{Name: enrolled.Name, Findings: []audit.Finding{}, Notes: []string{}, Exceptions: []*Exception{}}
	for _, chain := range enrolled.Chains {
		a.describeChain(m, a.chains[chain])
	}
	m.Exceptions = append(m.Exceptions, a.gapExceptions(enrolled)...)
	for _, key := range enrolled.Keys {
		described := a.chains[key.Chain].describeKey(key)
		m.Keys = append(m.Keys, described)
		m.LastAnchor = latest(m.LastAnchor, described.LastAnchor)
		if described.Job && !described.Closed && described.Retired == nil && a.chains[key.Chain].hasStatement(key) {
			m.notef("The job %.8s… was left open. If it has ended, its last records may never have been anchored.", key.ID)
		}
	}
	m.Reason = conclude(m.Findings)
	m.OK = m.Reason == ""
	return m
}

func (m *Machine) notef(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

// describeChain adds a chain to its machine, with its findings and its exceptions.
func (a *fleetAudit) describeChain(m *Machine, c *chainAudit) {
	chain := &Chain{Installs: c.IDs(), Job: c.Job, AtRest: c.AtRest(), Reports: []*audit.Report{}, Gaps: c.gaps}
	m.Chains = append(m.Chains, chain)
	var asOfTimes []time.Time
	for _, r := range c.reports() {
		asOfTimes = append(asOfTimes, r.AsOf)
	}
	chain.AsOf = oldest(asOfTimes)

	m.Findings = append(m.Findings, c.findings...)
	for _, t := range c.trials {
		chain.Reports = append(chain.Reports, t.report)
		m.takeTrial(t, len(c.Machine.Chains) > 1 || len(c.trials) > 1)
	}
	for _, t := range c.setAside {
		m.notef("%s also names a key of chain %d, but holds another chain. It counts only for that one.", t.handed.path, c.Number)
	}

	excepted := map[*roster.Key]bool{}
	for _, key := range c.Keys {
		exception := a.exceptionOf(c, key)
		if exception == nil {
			m.noteUnusedLoss(c, key)
			continue
		}
		excepted[key] = true
		m.Exceptions = append(m.Exceptions, exception)
		if !exception.Early {
			m.Findings = append(m.Findings, a.judgeException(exception))
		}
	}
	for _, key := range c.Keys {
		if f, ok := a.judgeEnrolment(c, key); ok {
			m.Findings = append(m.Findings, f)
		} else if key.Enrolled.IsLate(a.DeclaredBefore) {
			m.notef("Install %.8s… was enrolled only after the audit was announced. It proves nothing about the time before.", key.ID)
		}
	}
	if f, ok := a.judgeUnheard(c, chain.AsOf, excepted); ok {
		m.Findings = append(m.Findings, f)
	}
	a.judgeRest(m, c, excepted)
}

// takeTrial takes over a trial's findings and notes. If the machine has several trials, they say which they are from.
func (m *Machine) takeTrial(t *trial, oneOfSeveral bool) {
	where := ""
	if oneOfSeveral {
		where = fmt.Sprintf("chain %d in %s: ", t.chain.Number, t.handed.path)
	}
	for _, f := range t.report.Findings {
		f.Detail = where + f.Detail
		m.Findings = append(m.Findings, f)
	}
	for _, note := range t.report.Notes {
		m.Notes = append(m.Notes, where+note)
	}
	if len(t.strangers) > 0 && !t.sharedTail {
		m.notef("%s also names %s that the fleet has not enrolled, such as %.8s…. Nothing that those anchored was checked.",
			t.handed.path, display.Count(len(t.strangers), "id"), t.strangers[0])
	}
}

// noteUnusedLoss says why a loss that was declared excuses nothing.
func (m *Machine) noteUnusedLoss(c *chainAudit, key *roster.Key) {
	if key.Lost == nil {
		return
	}
	applies := func(a audit.Anchor) bool {
		return a.Latest != nil && key.Lost.AppliesTo(a.Latest.Records, a.Latest.Root)
	}
	if slices.ContainsFunc(c.anchorsOf(key), applies) {
		m.notef("Install %.8s… was declared to have lost its records after %d. Those up to there are still demanded.", key.ID, key.Lost.After)
		return
	}
	m.notef("A loss was declared for install %.8s… by %s, but for another statement than its latest, so it excuses nothing.",
		key.ID, display.Time(key.Lost.Time))
}

func (c *chainAudit) hasStatement(key *roster.Key) bool {
	return slices.ContainsFunc(c.anchorsOf(key), func(a audit.Anchor) bool { return a.Latest != nil })
}

// describeKey returns what the roster and the logs say of a key.
func (c *chainAudit) describeKey(key *roster.Key) *Key {
	k := &Key{ID: key.ID, Chain: key.Chain.Number, Enrolled: key.Enrolled.Time, Job: key.Chain.Job, DID: key.DID, With: key.With}
	if key.Retired != nil {
		k.Retired = &Retirement{Declared: key.Retired.Time, Reason: key.Retired.Reason}
	}
	k.AnchoredFirst = c.anchoredFirst(key)
	k.Closed = c.hasStatement(key)
	var records uint64
	for _, a := range c.anchorsOf(key) {
		if a.Latest != nil {
			records = max(records, a.Latest.Records)
			k.Closed = k.Closed && a.Latest.Closed
			k.LastAnchor = latest(k.LastAnchor, a.Latest.Time)
		}
	}
	lacksLookup := func(r *audit.Report) bool { return r.AsOf.IsZero() }
	if !slices.ContainsFunc(c.reports(), lacksLookup) {
		k.Anchored = &records
	}
	return k
}

func countRecords(n uint64) string { return display.Count(n, "record") }
