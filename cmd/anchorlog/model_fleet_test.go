package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

var fleetLives = flag.Int("fleet-lives", 0, "how many lives TestFleetModel plays, if not one for each cheat")

// TestFleetModel plays random lives of an organisation against a real log, and audits each as it is and after one cheat.
func TestFleetModel(t *testing.T) {
	if *fleetLives > 0 {
		closeIdleConnectionsSoon()
	}
	t.Parallel()
	w := newModelWorld(t)
	// Each entry waits for an epoch, so a life is mostly idle.
	var lives errgroup.Group
	all := slices.Concat(fleetCheats, fleetCheatsOverYears)
	lives.SetLimit(len(all))
	count := *fleetLives
	if count == 0 {
		count = len(all)
	}
	for seed := *firstLife; seed < *firstLife+count; seed++ {
		c := all[seed%len(all)]
		lives.Go(func() error {
			t.Run(fmt.Sprint(seed, " ", c.name), func(t *testing.T) { newOrganisation(t, w, uint64(seed)).playAndCheat(c) })
			return nil
		})
	}
	_ = lives.Wait()
	t.Logf("verdicts: %v", w.tally)
}

func (o *organisation) playAndCheat(c fleetCheat) {
	o.years = c.years
	if o.years {
		o.playYears()
	} else {
		o.play()
	}
	h := o.handOverAll()
	for _, q := range o.questionsAbout(h, pick(o.life, o.keys...).machine) {
		v := o.ask(q)
		if o.years {
			o.checkHonestYears(q, v)
		} else {
			o.checkHonest(q, v)
		}
		o.countVerdict("honest", v)
	}

	o.Log("cheat:", c.name)
	victim := o.anyDisk()
	o.work(victim)
	p := c.do(o, victim)
	for _, q := range o.questionsAbout(p.handover, p.machine) {
		o.examinePlot(p, q)
	}
}

func (o *organisation) examinePlot(p plot, q fleetQuestion) {
	if q.offline && !p.replayed.IsZero() {
		// Offline, nothing can show that a roster has grown. The auditor's own time decides, and this is the only way to a 0.
		q.fleetAsOf = p.replayed
		o.checkHonest(q, o.runAudit(q))
		q.fleetAsOf = p.outdated
	}
	v := o.ask(q)
	o.countVerdict("cheated", v)
	switch {
	case v.exit != cli.ExitOK:
	case p.lateKey != nil && !q.disputed:
		// No time was given that the enrolment could be late for. The report has to point it out.
		if !v.key(p.lateKey).AnchoredFirst {
			o.Errorf("%+v: the key %s is not marked as having anchored before its enrolment", q, p.lateKey.id)
		}
	default:
		o.Errorf("%+v: the cheat gets exit 0", q)
	}
}

// A fleetQuestion is one way to audit a handover.
type fleetQuestion struct {
	// evidence is a folder of packs.
	evidence             string
	fleetIDs, fleetPaths []string
	// machine is empty for the whole fleet.
	machine           string
	offline, disputed bool
	fleetAsOf         time.Time
}

// questionsAbout has the whole fleet and one machine audited, online and offline, and one of these again with no dispute.
func (o *organisation) questionsAbout(h *handover, machine string) []fleetQuestion {
	var questions []fleetQuestion
	for _, offline := range []bool{false, true} {
		whole := fleetQuestion{evidence: h.packs, fleetIDs: h.fleetIDs, fleetPaths: h.fleetPacks, offline: offline, disputed: true}
		if !offline && h.fleetFolders != nil && o.oneIn(2) {
			whole.fleetPaths = h.fleetFolders
		}
		single := whole
		single.machine = machine
		own := filepath.Join(h.packs, machine)
		if _, err := os.Stat(own); err == nil {
			single.evidence = pick(o.life, h.packs, own)
		}
		questions = append(questions, whole, single)
	}
	undisputed := pick(o.life, questions...)
	undisputed.disputed = false
	return append(questions, undisputed)
}

// A fleetVerdict is an audit's JSON and exit code.
type fleetVerdict struct {
	fleet.Result
	exit int
}

func (o *organisation) countVerdict(kind string, v fleetVerdict) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tally[fmt.Sprintf("%s/%d/%s", kind, v.exit, v.Reason)]++
}

// ask audits, and checks that an OK is true.
func (o *organisation) ask(q fleetQuestion) fleetVerdict {
	v := o.runAudit(q)
	switch {
	case v.exit != cli.ExitOK:
	case o.years:
		o.checkYearsOK(q, v)
	default:
		o.checkFleetOK(q, v)
	}
	return v
}

func (o *organisation) runAudit(q fleetQuestion) fleetVerdict {
	args := []string{"audit", q.evidence, "--policy", o.policy}
	args = append(args, fmt.Sprint("--offline=", q.offline))
	for i, id := range slices.Backward(q.fleetIDs) {
		args = append(args, "--fleet", id, "--fleet-pack", q.fleetPaths[i])
	}
	if q.machine != "" {
		args = append(args, "--machine", q.machine)
	}
	if q.disputed {
		args = append(args, "--declared-before", o.dispute.Format(time.RFC3339))
	}
	if !q.fleetAsOf.IsZero() {
		args = append(args, "--fleet-as-of", q.fleetAsOf.Format(time.RFC3339))
	}
	if !o.since.IsZero() {
		args = append(args, "--since", typedTime(o.since))
	}
	exit, stdout := o.try("", append(args, "--json")...)
	v := fleetVerdict{exit: exit}
	// A wrong call has no report, as when a roster that was cut lacks the machine.
	if exit != cli.ExitUsage || stdout != "" {
		o.check(json.Unmarshal([]byte(stdout), &v.Result))
	}
	for _, f := range v.Findings {
		o.Logf("  %s %s: %s", f.Machine, f.Reason, f.Detail)
	}
	if v.OK != (exit == cli.ExitOK) {
		o.Errorf("%+v: ok is %v, with exit %d", q, v.OK, exit)
	}
	if o.years && o.oneIn(4) && stdout != "" {
		o.checkOtherForms(args, v)
	}
	return v
}

// checkOtherForms fails unless the text, the page and the sheet say what the JSON does.
func (o *organisation) checkOtherForms(args []string, v fleetVerdict) {
	page := o.newPath(".html")
	exit, text := o.try("", append(args, "--html", page)...)
	headline, _, _ := strings.Cut(text, "\n")
	// A fleet has a report even if a file could not be read, and does not call an audit OK that proved no record.
	word := cmp.Or(verdictWords[v.exit], verdictWords[cli.ExitUnknown])
	if v.OK && v.Proved == 0 {
		word = "NOT AUDITED"
	}
	opening := strings.TrimSpace(word + " " + string(v.Reason))
	if exit != v.exit || !strings.HasPrefix(headline, opening+":") {
		o.Errorf("the JSON has exit %d with %q, and the text exit %d with %q", v.exit, v.Reason, exit, headline)
	}
	if v.OK && v.Omitted > 0 && !strings.Contains(headline, display.Count(v.Omitted, "record")+" not shown") {
		o.Errorf("%d records are not shown, and the text starts with %q", v.Omitted, headline)
	}
	box := verdictBox.FindStringSubmatch(o.read(page))
	if box == nil || box[1] != word || box[2] != string(v.Reason) {
		o.Errorf("the JSON has exit %d with %q, and the page has %q", v.exit, v.Reason, box)
	}

	exit, sheet := o.try("", append(args, "--csv")...)
	if exit != v.exit || !strings.Contains(sheet, string(v.Reason)) {
		o.Errorf("the JSON has exit %d with %q, and the CSV exit %d:\n%s", v.exit, v.Reason, exit, sheet)
	}
}
