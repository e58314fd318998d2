package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The key of the fleet under audit, and of the fleet that succeeds it in some cases.
const (
	firstFleet  key = "fleet"
	secondFleet key = "second fleet"
)

// The machines' keys. The key anaNext follows ana on the same laptop.
const (
	ana     key = "ana"
	anaNext key = "ana's next"
	ben     key = "ben"
)

const (
	laptop     = "Ana's laptop"
	server     = "Ben's server"
	lossReason = "restored from a backup"
	spareFile  = "fleet.lookups"
)

// announced is when the dispute was announced, in the cases that have one.
const announced = 400

// The records of the two machines. In anaChanged, record 3 is another, and the links are repaired.
var (
	anaRecords = chain(6)
	anaChanged = chain(6, `"n":3`, `"n":9`)
	benRecords = chain(2, "step", "build")
)

// spell writes a value as an entry has it (9.1).
func spell(value any) string {
	var parts []string
	switch value := value.(type) {
	case string:
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
	case list:
		for _, element := range value {
			parts = append(parts, spell(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, spell(name)+":"+spell(value[name]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(value)
}

// merged returns the members of base and of more. A later member replaces an earlier one.
func merged(base object, more ...object) object {
	all := maps.Clone(base)
	for _, members := range more {
		maps.Copy(all, members)
	}
	return all
}

// These are optional members of an enrol entry.
var (
	asJob      = object{"job": true}
	asNewChain = object{"newChain": true}
)

func fleetEntry(k key, more ...object) string {
	return spell(merged(object{"entry": "fleet", "format": "anchorlog/fleet/v1", "id": k.id()}, more...))
}

func enrol(k key, machine string, more ...object) string {
	return spell(merged(object{"entry": "enrol", "id": k.id(), "machine": machine}, more...))
}

func retire(k key) string { return spell(object{"entry": "retire", "id": k.id(), "reason": "sold"}) }

// lost says that k's records after that number are gone. It names k's statement about the anchored lines.
func lost(k key, after int, anchored []string, more ...object) string {
	members := object{"entry": "lost", "id": k.id(), "reason": lossReason, "after": after}
	return spell(merged(merged(members, statementsAbout(anchored)), more...))
}

// statementsAbout is the member of a lost entry that names a statement about each of these runs of lines.
func statementsAbout(anchored ...[]string) object {
	var named list
	for _, lines := range anchored {
		named = append(named, object{"records": len(lines), "root": b64(recordsTree(lines).root())})
	}
	return object{"statements": named}
}

// A fleet is a chain of entries, and the log in which it and its machines anchor. It checks nothing.
type fleet struct {
	key     key
	log     *log
	entries []string
}

// fleetOf starts the first fleet in a new log, with exactly these entries.
func fleetOf(seconds int64, entries ...string) *fleet {
	f := &fleet{key: firstFleet, log: newLog(origin)}
	return f.add(seconds, entries...)
}

// newFleet starts the first fleet at 50, with its fleet entry and these.
func newFleet(entries ...string) *fleet {
	return fleetOf(50, append([]string{fleetEntry(firstFleet)}, entries...)...)
}

// usualFleet is the fleet of most cases, before its log's epoch. Its log has these leaves:
//
//	index  install  records            time
//	0      fleet    2: Ana is enrolled  50
//	1      ana      2                  150
//	2      ana      4                  300
func usualFleet() *fleet { return newFleet(enrol(ana, laptop)).anaAnchors() }

// closedFleet is [usualFleet], after which Ana closes her four records at 305.
func closedFleet() *fleet {
	f := usualFleet()
	f.log.close(ana, anaRecords[:4], 305)
	return f
}

// anaAnchors adds the statements that Ana makes in [usualFleet].
func (f *fleet) anaAnchors() *fleet {
	return f.anchor(ana, anaRecords[:2], 150).anchor(ana, anaRecords[:4], 300)
}

// withBen enrols Ben's server at 310, with an entry of its own. It anchors two records at 320.
func (f *fleet) withBen() *fleet { return f.add(310, enrol(ben, server)).anchor(ben, benRecords, 320) }

// add anchors more entries, with one statement.
func (f *fleet) add(seconds int64, entries ...string) *fleet {
	f.entries = slices.Concat(f.entries, entries)
	return f.anchor(f.key, f.entries, seconds)
}

// anchor accepts the next statement of any key.
func (f *fleet) anchor(k key, lines []string, seconds int64) *fleet {
	f.log.anchor(k, lines, seconds)
	return f
}

// epoch adds the usual epoch, so that the packs made next are as of 599.
func (f *fleet) epoch() *fleet {
	f.log.epoch(epochTime)
	return f
}

// succeededBy starts a fleet in the same log that stands by f's entries up to last.
func (f *fleet) succeededBy(k key, last int, seconds int64) *fleet {
	next := &fleet{key: k, log: f.log}
	return next.add(seconds, fleetEntry(k, object{"succeeds": f.key.id(), "last": last}))
}

// spares returns a lookup from l of each key that the fleet enrols.
func (f *fleet) spares(l *log) (lookups []string) {
	for _, k := range []key{ana, anaNext, ben} {
		if strings.Contains(fileOf(f.entries), `"entry":"enrol","id":"`+k.id()) {
			lookups = append(lookups, l.lookup(k))
		}
	}
	return lookups
}

// pack returns the files of the fleet's own pack.
func (f *fleet) pack() files {
	return f.packOf(f.entries, f.key).with(spareFile, jsonLines(f.spares(f.log)))
}

// packOf returns the files of a pack that has these lines, whatever they are, and the anchors of these keys.
func (f *fleet) packOf(lines []string, keys ...key) files {
	packed := bareManifest.with(chainFile, fileOf(lines))
	for _, k := range keys {
		packed = packed.withAnchors(f.log, k)
	}
	return packed
}

// anaPack is the honest pack of Ana's laptop in [usualFleet].
func (f *fleet) anaPack() files { return f.packOf(anaRecords[:4], ana) }

// benPack is the honest pack of the server of [fleet.withBen].
func (f *fleet) benPack() files { return f.packOf(benRecords, ben) }

// handOver returns a case's input: one fleet's pack, and the machines' packs, which are named by number.
func handOver(fleetPack files, packs ...files) files {
	input := files{}.withFleet("first", fleetPack)
	for i, packed := range packs {
		input[fmt.Sprintf("packs/%d.zip", i+1)] = zipOf(packed.entries())
	}
	return input
}

// withFleet returns a copy of a case's input that has one more fleet's pack.
func (f files) withFleet(name string, fleetPack files) files {
	return f.with("fleets/"+name+".zip", zipOf(fleetPack.entries()))
}

// These are inputs that the auditor of a fleet can give.
var (
	disputed   = object{"declaredBefore": stamp(announced)}
	bothFleets = object{"fleets": list{firstFleet.id(), secondFleet.id()}}
)

// machines is the report's whole list of machines, each of which is a [machine].
func machines(all ...any) object { return object{"machines": append(list{}, all...)} }

// machine is one machine's part of the report. A machine has no exit code of its own.
func machine(name string, result object, more ...object) object {
	members := merged(merged(object{"name": name}, result), more...)
	delete(members, "exit")
	return members
}

// keysOf is a machine's whole list of keys, each of which is an [enrolledAt].
func keysOf(all ...any) object { return object{"keys": all} }

func enrolledAt(k key, seconds int64) object { return object{"id": k.id(), "enrolled": stamp(seconds)} }

// exceptions is the number of exceptions in force.
func exceptions(count int) object { return object{"exceptions": count} }

// anaLost says that a machine's one exception in force is about the key ana.
func anaLost(declared int64, after, records, proved int) object {
	return inForce(lossOfAna(declared, after, records, proved))
}

// lossOfAna is a lost entry in force, about the key ana.
func lossOfAna(declared int64, after, records, proved int) object {
	exception := object{"kind": "lost", "install": ana.id(), "reason": lossReason, "declared": stamp(declared)}
	return merged(exception, object{"after": after, "records": records, "proved": proved})
}
