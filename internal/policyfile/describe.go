package policyfile

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A Description says what is in a policy or a history. Its members are those of "policy show --json".
type Description struct {
	Part
	// Earlier has a history's earlier policies, the newest first.
	Earlier []EarlierPart `json:"earlier"`
}

// A Part is one policy.
type Part struct {
	Logs      []Log     `json:"logs"`
	Witnesses []Witness `json:"witnesses"`
	Quorum    Quorum    `json:"quorum"`
	Warnings  []string  `json:"warnings"`
}

// An EarlierPart is a policy that has been replaced.
type EarlierPart struct {
	Number   int       `json:"number"`
	Replaced time.Time `json:"replaced"`
	Part
}

// A Log has a pin in an earlier policy, and an end in the one that it left.
type Log struct {
	Origin string `json:"origin"`
	URL    string `json:"url,omitempty"`
	// Keys has the name and the id of each.
	Keys []string `json:"keys"`
	Pin  *Pin     `json:"pin,omitempty"`
	End  *End     `json:"end,omitempty"`
}

// A Pin is a log's tree at a change.
type Pin struct {
	Size uint64 `json:"size"`
	Root string `json:"root"`
}

// An End is the last word of a log.
type End struct {
	LastEpoch      uint64 `json:"lastEpoch"`
	LateStatements int    `json:"lateStatements"`
	Confirmed      bool   `json:"confirmed"`
}

// A Witness is in the quorum if its cosignature counts towards one.
type Witness struct {
	Name     string `json:"name"`
	URL      string `json:"url,omitempty"`
	Key      string `json:"key"`
	InQuorum bool   `json:"inQuorum"`
}

// A Quorum says who has to cosign.
type Quorum struct {
	// Rule is the quorum in words, such as "2 of (a, b, c)".
	Rule string `json:"rule"`
	// Needed is the size of the smallest quorum. Spare is how many witnesses can fail, whichever they are.
	Needed int `json:"needed"`
	Spare  int `json:"spare"`
}

// Describe takes a policy or a history. It leaves out any password in a URL.
func Describe(p *policy.Policy) Description {
	d := Description{Part: describePart(p.Today()), Earlier: []EarlierPart{}}
	for _, earlier := range p.Earlier {
		part := describePart(earlier.Policy)
		for i := range part.Logs {
			log := &part.Logs[i]
			pin := earlier.Pins[log.Origin]
			log.Pin = &Pin{Size: pin.Size, Root: pin.Root.String()}
			end := p.Log(log.Origin).End
			if end == nil || end.Checkpoint.EarlierPolicy() != earlier.Number {
				continue
			}
			log.End = &End{LastEpoch: end.EpochIndex, LateStatements: len(end.Late), Confirmed: !end.Unconfirmed}
			if end.Unconfirmed {
				part.Warnings = append(part.Warnings, fmt.Sprintf(
					"no quorum of witnesses confirmed the end of %s, so it may have taken statements that no audit demands", log.Origin))
			}
		}
		d.Earlier = append(d.Earlier, EarlierPart{Number: earlier.Number, Replaced: earlier.Replaced, Part: part})
	}
	return d
}

func describePart(p *policy.Policy) Part {
	part := Part{Logs: []Log{}, Witnesses: []Witness{}, Warnings: append([]string{}, p.Warnings()...)}
	for _, log := range p.Logs {
		described := Log{Origin: log.Origin, URL: withoutPassword(log.URL)}
		for _, key := range log.Keys {
			described.Keys = append(described.Keys, labelOf(key))
		}
		part.Logs = append(part.Logs, described)
	}
	for _, w := range p.Witnesses {
		part.Witnesses = append(part.Witnesses, Witness{Name: w.Name, URL: withoutPassword(w.URL), Key: labelOf(w.Key), InQuorum: p.InQuorum(w)})
	}
	part.Quorum = Quorum{Rule: quorumRule(p), Needed: max(0, -p.Margin(nil)), Spare: p.Margin(p.Witnesses)}
	return part
}

func labelOf(key note.Verifier) string { return fmt.Sprintf("%s+%08x", key.Name(), key.KeyHash()) }

// quorumRule spells out the groups of a policy that has been parsed, and so is well formed.
func quorumRule(p *policy.Policy) string {
	groups := map[string]string{}
	spelled := func(name string) string { return cmp.Or(groups[name], name) }
	for line := range strings.Lines(string(plainText(p))) {
		fields := fieldsOf(line)
		switch {
		case startsWith("quorum")(line):
			return spelled(fields[1])
		case startsWith("group")(line):
			var members []string
			for _, name := range fields[3:] {
				members = append(members, spelled(name))
			}
			groups[fields[1]] = fmt.Sprintf("%s of (%s)", fields[2], strings.Join(members, ", "))
		}
	}
	return "none"
}
