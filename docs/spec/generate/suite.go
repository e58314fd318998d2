package main

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// files maps a name with slashes to its content.
type files map[string]string

// with returns a copy of f in which one file is set, or removed if content is empty.
func (f files) with(name, content string) files {
	f = maps.Clone(f)
	if content == "" {
		delete(f, name)
	} else {
		f[name] = content
	}
	return f
}

// A suite holds the files of every case.
type suite files

// A testCase is all of a case but its name and section.
type testCase[Input any] struct {
	about  string // what the case is, in a sentence or two
	policy string // for the kinds that have one; twoOfThree if it is empty
	input  Input
	given  object // what an auditor gives, where it differs from auditInputs
	expect verdict
}

// A case's input is the text of one file, a folder of files, or a whole log.
type (
	textCase  = testCase[string]
	filesCase = testCase[files]
	logCase   = testCase[*log]
)

// addHome adds a case for the local check. Its input is the home.
func (s suite) addHome(name, source string, c filesCase) {
	s.add("oatr/"+name, source, c.about, c.input, c.expect)
}

// addSchema adds a case for the local check with the schema. Its input is the home.
func (s suite) addSchema(name, source string, c filesCase) {
	s.add("schema/"+name, source, c.about, c.input, c.expect)
}

// addReceipt adds a case whose input is a receipt.
func (s suite) addReceipt(name, source string, c textCase) {
	inputs := files{"policy": cmp.Or(c.policy, twoOfThree), "receipt.tlog-proof": c.input}
	s.add("receipt/"+name, source, c.about, inputs, c.expect)
}

// addLeaf adds a case whose input is a leaf. It gets a true receipt, so that only the leaf can be at fault.
func (s suite) addLeaf(name, source string, c textCase) {
	l := newLog(origin)
	index := l.put(c.input, 100)
	c.input = l.receipt(index)
	s.addReceipt(name, source, c)
}

// addReplay adds a case whose input is a log, of which the verifier gets the leaves.
func (s suite) addReplay(name, source string, c logCase) {
	inputs := files{"leaves.jsonl": jsonLines(c.input.leaves)}
	given := object{"given": object{"origin": origin}}
	s.add("replay/"+name, source, c.about, inputs, append(c.expect, given))
}

// addHonestReplay adds a replay that holds, and that has to end with the log's own map.
func (s suite) addHonestReplay(name, source string, c logCase) {
	c.expect = append(c.expect, holds, object{"map": b64(mapHash(c.input.entries, 0))})
	s.addReplay(name, source, c)
}

// addLookup adds a case whose input is a lookup.
func (s suite) addLookup(name, source string, c textCase) {
	s.addAudit("lookup/"+name, source, "lookup", c)
}

// addDisclosure adds a case whose input is a disclosure.
func (s suite) addDisclosure(name, source string, c textCase) {
	s.addAudit("disclosure/"+name, source, "disclosure", c)
}

// addZip adds a pack case whose input is the zip itself.
func (s suite) addZip(name, source string, c textCase) {
	s.addAudit("pack/"+name, source, "pack.zip", c)
}

// addPack adds a pack case whose input is the files to be zipped.
func (s suite) addPack(name, source string, c filesCase) {
	zipped := zipOf(c.input.entries())
	s.addZip(name, source, textCase{about: c.about, policy: c.policy, input: zipped, given: c.given, expect: c.expect})
}

// addAudit adds a case that has a policy, one file of evidence, and an auditor's inputs.
func (s suite) addAudit(folder, source, evidenceFile string, c textCase) {
	inputs := files{"policy": cmp.Or(c.policy, twoOfThree), evidenceFile: c.input}
	given := object{"given": auditInputs(c.given)}
	s.add(folder, source, c.about, inputs, append(c.expect, given))
}

// addFleet adds a case for the audit of a fleet. Its input is the zips, as [handOver] names them.
func (s suite) addFleet(name, source string, c filesCase) {
	inputs := c.input.with("policy", cmp.Or(c.policy, twoOfThree))
	given := merged(object{"fleets": list{firstFleet.id()}, "now": stamp(now)}, c.given)
	s.add("fleet/"+name, source, c.about, inputs, append(c.expect, object{"given": given}))
}

// add puts a case's inputs and its expect.json into a folder.
// source is a section, and perhaps a space and the requirement that is broken.
func (s suite) add(folder, source, about string, inputs files, parts verdict) {
	section, breaks, _ := strings.Cut(source, " ")
	expect := object{"about": about, "section": section}
	if breaks != "" {
		expect["breaks"] = breaks
	}
	for _, part := range parts {
		maps.Copy(expect, part)
	}
	expectFile := path.Join(folder, "expect.json")
	if _, taken := s[expectFile]; taken {
		panic("two cases are called " + folder)
	}
	s[expectFile] = formatExpect(expect)
	for file, content := range inputs {
		s[path.Join(folder, file)] = content
	}
}

// formatExpect writes each member on a line of its own. Those that every reader wants come first.
func formatExpect(expect object) string {
	first := []string{"about", "section", "breaks", "needs", "given", "ok", "exit", "reason", "findings"}
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(expect)), func(name string) bool {
		return slices.Contains(first, name)
	})
	var members []string
	for _, name := range slices.Concat(first, rest) {
		if value, ok := expect[name]; ok {
			members = append(members, fmt.Sprintf("  %q: %s", name, toJSON(value)))
		}
	}
	return "{\n" + strings.Join(members, ",\n") + "\n}\n"
}
