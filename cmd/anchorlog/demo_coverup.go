package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// A coverUp is the story of an owner who holds every key. After an error its steps do nothing.
type coverUp struct {
	*demo
	home, id string
	// fleet is the id of the fleet in which the home's install is enrolled.
	fleet string
	err   error
}

func (c *coverUp) say(text string) {
	if c.err == nil {
		c.demo.say("%s", text)
	}
}

// run shows the first lines of a command's output.
func (c *coverUp) run(lines, code int, words string, args ...string) {
	if c.err != nil {
		return
	}
	output, err := c.try("", code, words, args...)
	if err != nil {
		c.err = err
		return
	}
	typed := "$ anchorlog " + strings.NewReplacer(c.id, "$ID", c.fleet, "$FLEET").Replace(strings.Join(args, " "))
	printed := strings.SplitAfter(output, "\n")
	c.show(typed + "\n" + strings.Join(printed[:min(lines, len(printed))], ""))
}

// audit is run for an audit with the auditor's policy and id.
func (c *coverUp) audit(lines, code int, words string, args ...string) {
	auditors := []string{"--policy", c.log.PolicyPath, "--install", c.id}
	c.run(lines, code, words, slices.Concat([]string{"audit"}, args, auditors)...)
}

// quietly runs a command that has to succeed, and shows nothing of it.
func (c *coverUp) quietly(stdin string, args ...string) (output string) {
	if c.err == nil {
		output, c.err = c.try(stdin, cli.ExitOK, "", args...)
	}
	return output
}

var printedID = regexp.MustCompile(`(?m)^[0-9a-f]{64}$`)

// newID runs "init" or "fleet init", and returns the id that it prints.
func (c *coverUp) newID(args ...string) string {
	return printedID.FindString(c.quietly("", append(args, "--policy", c.log.PolicyPath)...))
}

// record adds a record of each shell command to a home.
func (c *coverUp) record(home string, commands ...string) {
	var lines string
	for _, command := range commands {
		lines += fmt.Sprintf(`{"event":"shell","detail":{"command":%q}}`+"\n", command)
	}
	c.quietly(lines, "record", home)
}

// enrolBoth makes a fleet of the agent's machine and a harmless one, whose records it anchors.
func (c *coverUp) enrolBoth() {
	c.fleet = c.newID("fleet", "init", c.path("acme"))
	c.id = c.newID("init", c.home)
	laptop := c.newID("init", c.path("laptop"))
	c.quietly(c.id+" agent\n"+laptop+" laptop\n", "fleet", "enrol", c.path("acme"))
	c.record(c.path("laptop"), "make docs")
	c.quietly("", "submit", c.path("laptop"))
}

// leaveOut audits the fleet by a folder that has only the harmless machine's pack.
func (c *coverUp) leaveOut() {
	c.err = cmp.Or(c.err, os.Mkdir(c.path("packs"), 0o700))
	c.run(0, cli.ExitOK, "Wrote", "pack", c.path("laptop"), "-o", c.path("packs", "laptop.zip"))
	c.run(0, cli.ExitOK, "Wrote", "fleet", "pack", c.path("acme"), "-o", c.path("fleet.zip"))
	const verdictAndTable = 5
	c.run(verdictAndTable, cli.ExitWrong, "FAILED withheld",
		"audit", c.path("packs"), "--policy", c.log.PolicyPath, "--fleet", c.fleet, "--fleet-pack", c.path("fleet.zip"))
}

// cut keeps the chain's first records, and seals them with the home's own key.
func (c *coverUp) cut(records uint64) error {
	key, keyErr := oatr.ReadKey(c.home)
	chain, err := os.ReadFile(filepath.Join(c.home, oatr.ChainFile))
	if err := cmp.Or(c.err, keyErr, err); err != nil {
		return err
	}
	end, err := oatr.Read(bytes.NewReader(chain), oatr.ReadOptions{}, func(r *oatr.Record) error {
		if r.Records > records {
			return oatr.SkipRest
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := os.Truncate(filepath.Join(c.home, oatr.ChainFile), end.Offset+1); err != nil {
		return err
	}
	seal := oatr.NewSeal(key, end.Records, end.Head)
	return os.WriteFile(filepath.Join(c.home, oatr.SealFile), seal.Bytes(), 0o644)
}

func (d *demo) tellCoverUp() error {
	const allLines = 100
	const damning = "psql prod -c 'DROP TABLE orders'"
	fmt.Fprintln(d.out, `An agent does damage, and the owner of its machine, who holds every key, tries to hide it.
(The log and its four witnesses run in this process, so they are not independent.)`)
	c := &coverUp{demo: d, home: d.path("agent")}
	c.enrolBoth()
	if c.err != nil {
		return c.err
	}
	c.say("1. The machine gets an id, and is enrolled in its owner's fleet, beside a laptop. An auditor keeps the ids and the policy.")
	d.show("$ FLEET=$(anchorlog fleet init acme --policy " + d.log.PolicyPath + ")\n" +
		"$ ID=$(anchorlog init agent --policy " + d.log.PolicyPath + ")\n" +
		"$ anchorlog fleet enrol acme $ID agent\n$ echo $ID\n" + c.id)

	c.say("2. The agent works, and each record is anchored. The log sees only hashes.")
	c.record(c.home, "git pull", "make test")
	d.show("record 1  git pull\nrecord 2  make test")
	c.run(1, cli.ExitOK, "", "submit", c.home)
	c.record(c.home, damning)
	d.show("record 3  " + damning)
	c.run(1, cli.ExitOK, "", "submit", c.home)

	c.say("3. The auditor holds the chain against its anchors, and takes a pack to keep.")
	c.audit(allLines, cli.ExitOK, "OK: complete as of", c.home)
	if c.err == nil {
		c.err = d.run(cli.ExitOK, "Wrote", "pack", c.home, "-o", d.path("evidence.zip"))
	}

	c.say("4. The owner cuts record 3 off and seals the chain again. That fools the local check, but not the audit.")
	c.err = c.cut(2)
	c.run(1, cli.ExitOK, "OK", "verify", c.home)
	c.audit(1, cli.ExitWrong, "FAILED truncated", c.home)

	c.say("5. The owner writes harmless records in its place. They cannot be anchored, and the audit finds the spot.")
	c.record(c.home, "psql prod -c 'SELECT 1'", "git push")
	c.run(1, cli.ExitWrong, "rewritten", "submit", c.home)
	c.audit(1, cli.ExitWrong, "FAILED rewritten: the first change is in record 3,", c.home)

	c.say("6. The owner deletes the chain, the seal and the seal's key, as if the agent had never run.")
	for _, name := range []string{oatr.ChainFile, oatr.SealFile, oatr.KeyFile} {
		c.err = cmp.Or(c.err, os.Remove(filepath.Join(c.home, name)))
	}
	c.audit(1, cli.ExitWrong, "FAILED erased", c.home)

	c.say("7. The owner hands over only the laptop, as if there were no other machine. The fleet's roster is anchored too.")
	c.leaveOut()

	c.say("8. The log is switched off. The pack from step 3 still proves all three records.")
	c.err = cmp.Or(c.err, d.log.Close())
	c.audit(1, cli.ExitOK, "3 records as anchored", d.path("evidence.zip"), "--offline")

	c.say(`Cut, rewritten, erased, left out: each was caught. To run a log of your own, try "anchorlog dev DIR".`)
	if d.kept != "" {
		pack := display.ShellWord(filepath.Join(d.kept, "evidence.zip"))
		policyPath := display.ShellWord(filepath.Join(d.kept, "log", "policy"))
		c.say(fmt.Sprintf("The files are in %s. Try:\n    anchorlog audit %s --offline --as-of 24h --policy %s --install %s",
			display.ShellWord(d.kept), pack, policyPath, c.id))
	}
	return c.err
}
