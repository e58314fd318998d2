package policyfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// A Draft is what a new policy is made from.
type Draft struct {
	Lines []Line
	// Without has names of witnesses, and origins or keys of logs, whose lines are left out.
	Without []string
	// Quorum is how many witnesses have to cosign. At 0, Compose chooses.
	Quorum int
	// Unsafe allows a quorum under which a log could show two histories.
	Unsafe bool
}

// A Composed is a new policy. Its file is Policy.Source.
type Composed struct {
	Policy *policy.Policy
	// Quorum says in words which quorum it has, and what that is good for.
	Quorum   string
	Warnings []string
}

// Compose makes a policy whose quorum is some number of all its witnesses.
func Compose(d Draft) (*Composed, error) {
	lines, err := leaveOut(d.Lines, d.Without)
	if err != nil {
		return nil, err
	}
	lines, err = withoutRepeats(lines)
	if err != nil {
		return nil, err
	}
	c := &Composed{}
	var logs, witnesses strings.Builder
	var names []string
	for _, line := range lines {
		if line.IsLog {
			fmt.Fprintln(&logs, line)
		} else {
			fmt.Fprintln(&witnesses, line)
			names = append(names, line.Name)
		}
		if line.URL == "" {
			c.Warnings = append(c.Warnings, fmt.Sprintf("the line of %s has no URL, so whoever holds this policy cannot reach it", line.Name))
		}
	}
	if logs.Len() == 0 {
		return nil, remedy.Errorf(remedy.PolicyWithoutLog, "the policy would have no log")
	}
	needed, err := d.threshold(len(names))
	if err != nil {
		return nil, err
	}
	c.Quorum = explainThreshold(needed, len(names))
	c.Policy, err = policy.Parse([]byte(logs.String() + witnesses.String() + quorumLines(needed, names)))
	if err != nil {
		return nil, fmt.Errorf("these lines make no policy: %w", err)
	}
	c.Warnings = append(c.Warnings, c.Policy.Warnings()...)
	return c, nil
}

func leaveOut(lines []Line, without []string) ([]Line, error) {
	kept := slices.Clone(lines)
	for _, name := range without {
		isNamed := func(l Line) bool { return l.Name == name || l.Key == name || keyLabel(l.Key) == name }
		if !slices.ContainsFunc(lines, isNamed) {
			return nil, fmt.Errorf("there is no witness, log or key %.200q to leave out", name)
		}
		kept = slices.DeleteFunc(kept, isNamed)
	}
	return kept, nil
}

// keyLabel returns a key's name and id, as in log.example+1a2b3c4d.
func keyLabel(key string) string {
	name, rest, _ := strings.Cut(key, "+")
	id, _, _ := strings.Cut(rest, "+")
	return name + "+" + id
}

// threshold returns how many of the witnesses have to cosign.
func (d Draft) threshold(witnesses int) (int, error) {
	switch {
	case d.Quorum < 0:
		return 0, errors.New("a quorum cannot be negative")
	case d.Quorum > witnesses:
		return 0, fmt.Errorf("a quorum of %d needs more witnesses than the %d that were given", d.Quorum, witnesses)
	case witnesses == 0 && !d.Unsafe:
		return 0, remedy.Errorf(remedy.UnsafeQuorum, "the policy would have no witness, so nothing would check the log or have a time")
	case d.Quorum == 0:
		return safeThreshold(witnesses), nil
	case 2*d.Quorum <= witnesses && !d.Unsafe:
		return 0, remedy.Errorf(remedy.UnsafeQuorum, "with %d of %d, two quorums need not share a witness, so the log could show "+
			"two histories with no witness lying; the least that is safe is %d", d.Quorum, witnesses, witnesses/2+1)
	}
	return d.Quorum, nil
}

// safeThreshold is more than two thirds, which balances witnesses that lie against witnesses that are down.
// Of three it takes two, since a log that stops whenever one witness does is of little use.
func safeThreshold(witnesses int) int {
	if witnesses <= 2 {
		return witnesses
	}
	return min(2*witnesses/3+1, witnesses-1)
}

func explainThreshold(needed, witnesses int) string {
	if witnesses == 0 {
		return "There is no quorum."
	}
	text := fmt.Sprintf("The quorum is %d of %d. ", needed, witnesses)
	shared := 2*needed - witnesses
	switch {
	case shared == 1:
		text += "Any two quorums share a witness, so the log cannot show two histories unless a witness lies. "
	case shared > 1:
		text += fmt.Sprintf("Any two quorums share %d witnesses, so the log cannot show two histories unless %d lie. ", shared, shared)
	}
	if needed == witnesses {
		text += "No witness can be spared: the log stops while any is down."
	} else {
		text += fmt.Sprintf("The log goes on with %s down.", countWitnesses(witnesses-needed))
	}
	if witnesses < 4 {
		text += " It takes four witnesses to bear both one that lies and one that is down."
	}
	return text
}

func countWitnesses(n int) string {
	if n == 1 {
		return "1 witness"
	}
	return display.Number(n) + " witnesses"
}

func quorumLines(needed int, names []string) string {
	if len(names) == 0 {
		return "quorum none\n"
	}
	group := "most"
	for slices.Contains(names, group) {
		group += "-of-them"
	}
	return fmt.Sprintf("group %s %d %s\nquorum %s\n", group, needed, strings.Join(names, " "), group)
}
