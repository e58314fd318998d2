package cosign

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

const (
	// MaxInterval is the longest time between a busy log's checkpoints that its clients can bear.
	// A lookup can wait for two checkpoints, and the least patient client gives up after ten seconds.
	MaxInterval = 5 * time.Second

	day = 24 * time.Hour
	// budgetBurst lets a log that has just started learn a witness's size from a 409, and ask again at once.
	budgetBurst = 2
)

// Pace says how often the witnesses may be asked. The zero value sets no limit.
type Pace struct {
	// Interval is the least time between two checkpoints.
	Interval time.Duration
	// Budget is the number of requests a day for each witness that Budgets does not name. Zero is no limit.
	Budget  int
	Budgets map[string]int
}

func (p Pace) budgetOf(w *policy.Witness) int {
	perDay, named := p.Budgets[w.Name]
	if named {
		return perDay
	}
	return p.Budget
}

// check refuses figures that are out of range, and a budget for a witness that the policy lacks.
func (p Pace) check(witnesses []*policy.Witness) error {
	if p.Interval < 0 || p.Interval > MaxInterval {
		return remedy.Errorf(remedy.IntervalTooLong, "the checkpoint interval is %v, and must be from 0 to %v, "+
			"or installs and auditors would give up waiting", p.Interval, MaxInterval)
	}
	if p.Budget < 0 {
		return fmt.Errorf("the witnesses' budget is %d requests a day, and cannot be negative", p.Budget)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Budgets)) {
		if !slices.ContainsFunc(witnesses, func(w *policy.Witness) bool { return w.Name == name }) {
			return fmt.Errorf("there is a budget for %q, and the policy has no such witness; use the word after \"witness\" on its line", name)
		}
		if p.Budgets[name] < 0 {
			return fmt.Errorf("the budget for %q is %d requests a day, and cannot be negative", name, p.Budgets[name])
		}
	}
	return nil
}

// leastInterval returns the shortest interval at which a quorum of the asked witnesses can afford every checkpoint.
func (p Pace) leastInterval(pol *policy.Policy, asked []*policy.Witness) (time.Duration, error) {
	affordable := func(w *policy.Witness) time.Duration {
		perDay := p.budgetOf(w)
		if perDay == 0 {
			return 0
		}
		return day / time.Duration(perDay)
	}
	richestFirst := slices.SortedFunc(slices.Values(asked), func(a, b *policy.Witness) int {
		return cmp.Compare(affordable(a), affordable(b))
	})
	for i, w := range richestFirst {
		if affordable(w) > MaxInterval {
			return 0, remedy.Errorf(remedy.BudgetTooSmall, "there is no quorum without witnesses that have a small budget, "+
				"such as %s with %d requests a day; a quorum's witnesses need at least %d each", w.Name, p.budgetOf(w), day/MaxInterval)
		}
		if pol.IsQuorum(richestFirst[:i+1]) {
			return affordable(w), nil
		}
	}
	return 0, nil // the policy needs no witness
}

// A budget spreads one witness's requests evenly over the day. No 24 hours hold more than were allowed.
type budget struct {
	spacing time.Duration // that each request costs; zero is no limit
	credit  time.Duration // how far the requests may run ahead of that

	mu        sync.Mutex
	paidUntil time.Time // when the requests so far will have been paid for
}

func newBudget(perDay int) *budget {
	if perDay == 0 {
		return &budget{}
	}
	// The requests that may come early are taken out of the day's number, and the spacing is rounded up.
	early := min(budgetBurst, perDay) - 1
	spacing := day/time.Duration(perDay-early) + 1
	return &budget{spacing: spacing, credit: time.Duration(early) * spacing}
}

// wait returns how long it is from now until a request is allowed.
func (b *budget) wait(now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paidUntil.Before(now) {
		return 0
	}
	return max(0, b.paidUntil.Sub(now)-b.credit)
}

// spend counts a request that is made now.
func (b *budget) spend(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paidUntil.Before(now) {
		b.paidUntil = now
	}
	b.paidUntil = b.paidUntil.Add(b.spacing)
}
