package main

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// This file holds a fleet's verdict against what the organisation knows. Of the verifier it uses only the report's types.

func (o *organisation) keysAskedAbout(q fleetQuestion) []*machineKey {
	return slices.DeleteFunc(slices.Clone(o.keys), func(k *machineKey) bool { return q.machine != "" && k.machine != q.machine })
}

// excuses reports whether the key has a declared loss that this auditor should accept.
func (o *organisation) excuses(q fleetQuestion, k *machineKey) bool {
	return k.loss != nil && q.disputed && k.loss.at.Before(o.dispute) && !k.loss.disowned && k.loss.anchored == k.anchored()
}

// checkHonest demands exit 0 of an honest life, or "declared" if it has a loss that is not shown to precede the dispute.
func (o *organisation) checkHonest(q fleetQuestion, v fleetVerdict) {
	want := cli.ExitOK
	if slices.ContainsFunc(o.keysAskedAbout(q), func(k *machineKey) bool { return k.loss != nil && !o.excuses(q, k) }) {
		want = cli.ExitUnknown
	}
	onlyDeclared := !slices.ContainsFunc(v.Findings, func(f fleet.Finding) bool { return f.Reason != "declared" })
	if v.exit != want || !onlyDeclared {
		o.Errorf("%+v: an honest life gets exit %d, not %d: %+v", q, v.exit, want, v.Findings)
	}
}

// machine returns an empty one if the report has none of that name.
func (v fleetVerdict) machine(name string) *fleet.Machine {
	i := slices.IndexFunc(v.Machines, func(m *fleet.Machine) bool { return m.Name == name })
	if i < 0 {
		return &fleet.Machine{}
	}
	return v.Machines[i]
}

// key returns nil if the report does not list it under its machine.
func (v fleetVerdict) key(k *machineKey) *fleet.Key {
	for _, listed := range v.machine(k.machine).Keys {
		if listed.ID.String() == k.id {
			return listed
		}
	}
	return nil
}

// checkFleetOK fails unless every key is listed, and all that it anchored is handed over or is in a listed exception.
func (o *organisation) checkFleetOK(q fleetQuestion, v fleetVerdict) {
	handed := o.chainsBelow(q.evidence)
	exceptions := 0
	for _, k := range o.keysAskedAbout(q) {
		listed := v.key(k)
		if listed == nil {
			o.Errorf("%+v: false OK: the key %s of %s is left out", q, k.id, k.machine)
			continue
		}
		if k.loss != nil {
			exceptions++
		}
		owed := o.owedBy(k, q, v)
		hasOwed := func(chain string) bool { return strings.HasPrefix(chain, owed) }
		if owed != "" && !slices.ContainsFunc(handed, hasOwed) {
			o.Errorf("%+v: false OK: nothing that was handed over starts with what %s anchored:\n%s", q, k.id, owed)
		}
		// These are the packs that the report sends its reader to.
		for _, r := range v.machine(k.machine).Chains[listed.Chain-1].Reports {
			if !hasOwed(o.chainsBelow(r.Evidence.Path)[0]) {
				o.Errorf("%+v: false OK: %s differs from what %s anchored:\n%s", q, r.Evidence.Path, k.id, owed)
			}
		}
	}
	if v.Exceptions != exceptions {
		o.Errorf("%+v: false OK: it counts %d exceptions, and there are %d", q, v.Exceptions, exceptions)
	}
}

// owedBy returns the records that a key anchored, without those that a true and listed exception excuses.
func (o *organisation) owedBy(k *machineKey, q fleetQuestion, v fleetVerdict) string {
	exceptions := v.machine(k.machine).Exceptions
	i := slices.IndexFunc(exceptions, func(e *fleet.Exception) bool { return e.Install.String() == k.id })
	excused := i >= 0 && o.excuses(q, k)
	var owed []string
	for _, lines := range k.statements {
		if !excused || len(lines) <= k.loss.after {
			owed = lines
		}
	}
	if i < 0 {
		return strings.Join(owed, "")
	}
	e := exceptions[i]
	if !excused || int(e.After) != k.loss.after || int(e.Records) != k.anchored() || int(e.Proved) != len(owed) {
		o.Errorf("%+v: false OK: it lists %+v; the loss is %+v, and %d records can be proved", q, e, k.loss, len(owed))
	}
	return strings.Join(owed, "")
}

// chainsBelow returns the chain of each zip at or below a path.
func (o *organisation) chainsBelow(root string) (chains []string) {
	o.check(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".zip" {
			chains = append(chains, o.chainsIn(exhibit{path: path})[0])
		}
		return err
	}))
	return chains
}
