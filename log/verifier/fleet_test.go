package main

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// A fleetCase is a case of the suite, as an auditor would have it.
type fleetCase struct {
	dir      string
	fleets   map[string][]byte // the fleets' packs, by their names without the folder
	machines map[string][]byte // the same for the machines' packs
	given    struct {
		Fleets         []string
		DeclaredBefore string
		Now            time.Time
	}
}

func readFleetCase(name string) fleetCase {
	c := fleetCase{dir: suite + "/fleet/" + name, fleets: map[string][]byte{}, machines: map[string][]byte{}}
	files, expect := readCase(c.dir)
	for file, data := range files {
		switch path.Dir(file) {
		case "fleets":
			c.fleets[path.Base(file)] = data
		case "packs":
			c.machines[path.Base(file)] = data
		}
	}
	must(0, json.Unmarshal(must(json.Marshal(expect["given"])), &c.given))
	return c
}

// startFleet opens the form for a fleet, and gives it all of a case but the packs.
func (a auditor) startFleet(name string) fleetCase {
	c := readFleetCase(name)
	a.Open(onDisk())
	a.Run(fmt.Sprintf("Date.now = () => %d", c.given.Now.UnixMilli()))
	a.Focus("#whole-fleet")
	a.Press(" ")
	a.Choose("#policy-file", c.dir+"/policy")
	a.enter("#fleets", strings.Join(c.given.Fleets, " "))
	a.enter("#declared-before", c.given.DeclaredBefore)
	return c
}

// dropPacks drops files, and waits until the form has so many in all.
func (a auditor) dropPacks(files map[string][]byte, total int) {
	a.drop(files)
	a.Wait(fmt.Sprintf(`parseInt(document.querySelector("#packs-chosen").textContent) === %d`, total))
}

// checkFleet checks a case, with its packs in two drops.
func (a auditor) checkFleet(name, verdict string) {
	a.t.Helper()
	c := a.startFleet(name)
	a.dropPacks(c.fleets, len(c.fleets))
	if len(c.machines) > 0 {
		a.dropPacks(c.machines, len(c.fleets)+len(c.machines))
	}
	a.check(verdict)
}

func TestAFleetFromDisk(t *testing.T) {
	browser.Each(t, func(t *testing.T, tab *browser.Tab) {
		a := openForm(t, tab, onDisk())
		a.giveARosterAsAPack()
		a.gatherAFleet()
		a.readFleetReports()
	})
}

func (a auditor) giveARosterAsAPack() {
	c := readFleetCase("good")
	a.drop(c.machines)
	a.want("#verdict.none", `first choose "A whole fleet"`)

	a.Choose("#evidence", c.dir+"/fleets/first.zip")
	a.Choose("#policy-file", c.dir+"/policy")
	a.enter("#installs", c.given.Fleets[0])
	a.enter("#as-of", suiteAsOf)
	a.check("OK: a roster, and no machine checked")
	a.want("#opening", "No machine was checked")
	a.want("#next", `Choose "A whole fleet"`)
}

func (a auditor) gatherAFleet() {
	c := a.startFleet("good")
	a.check("No verdict: Choose the fleet's pack")
	a.dropPacks(map[string][]byte{"pack.zip": c.machines["2.zip"], "notes.txt": []byte("see attached")}, 2)
	a.check("Not established: no machine was checked")
	a.want("#opening", "list of its machines is not among the files")

	a.Choose("#packs", c.dir+"/fleets/first.zip")
	a.want("#packs-chosen", "3 files")
	a.check("Failed: 1 of 2 machines pass, with no exceptions")
	a.want(".machine", "Ben's server Failed: withheld")
	a.want(".machine", "None was handed over")
	a.want("#result", `only packs are checked: 1 file, such as "notes.txt"`)
	a.Inspect("verifier-fleet-withheld")

	// A second file of the same name is another machine's pack.
	a.dropPacks(map[string][]byte{"pack.zip": c.machines["1.zip"], "cut.zip": c.machines["1.zip"][:100]}, 5)
	a.check("No verdict: 2 of 2 machines pass")
	a.want("#verdict", "File: cut.zip")
	a.Focus("#pack-list summary")
	a.Press(browser.KeyEnter)
	a.Focus(`[aria-label="Remove cut.zip"]`)
	a.Press(browser.KeyEnter)
	a.Run(`window.steps = []; new MutationObserver((changes) => steps.push(...changes.map((c) => c.addedNodes[0].data)))
		.observe(document.querySelector("#step"), {childList: true})`)
	a.check("OK: 2 of 2 machines pass, with no exceptions")
	steps := browser.Get[[]string](a.Tab, "steps")
	if !slices.Contains(steps, "Checking pack 2 of 2") {
		a.t.Errorf("the progress was %q", steps)
	}
	a.want(".machine", "Enrolled by 2026-08-02T09:00:50Z")
	a.want(".machine", "File read pack.zip")
	a.Inspect("verifier-fleet-good")
	a.Focus("#save")
	a.Press(browser.KeyEnter)
	var saved struct {
		OK       bool
		Machines []struct{ Name string }
	}
	if err := json.Unmarshal(a.Downloaded("anchorlog-report.json"), &saved); err != nil || !saved.OK || len(saved.Machines) != 2 {
		a.t.Errorf("the saved report is %+v: %v", saved, err)
	}

	a.enter("#machine", "Ben's server")
	a.check("OK: 1 of 1 machine passes")
	a.want("#summary", "Only the machine that you named was checked")
	a.enter("#machine", "Ben")
	a.check(`No verdict: The fleet has no machine named "Ben"`)
	a.enter("#machine", "")
	a.enter("#fleet-as-of", "1s")
	a.check("Not established: no machine was checked")
	a.want("#next", `under "Fleet as of"`)
	a.Focus("#remove-all")
	a.Press(browser.KeyEnter)
	a.check("No verdict: Choose the fleet's pack")
}

func (a auditor) readFleetReports() {
	a.checkFleet("restored", "OK: 1 of 1 machine passes, with 1 exception")
	a.want(".machine", "Lost or replaced, under the key 5558f356…: record 6. Not proved, though not declared lost: record 5.")
	a.want(".machine", "Declared by 2026-08-02T09:05:50Z, with the reason “restored from a backup”")
	a.want(".machine", "Last anchor 6 records, by 2026-08-02T09:")
	a.Inspect("verifier-fleet-restored")
	a.enter("#declared-before", "")
	a.check("Not established: 0 of 1 machine passes, with 1 exception")
	a.want("#next", `Enter under "Declared before"`)

	a.checkFleet("succession", "OK: 2 of 2 machines pass")
	a.checkFleet("jobs", "OK: 1 of 1 machine passes")
	a.want(".machine summary", "a job is still open")
	a.checkFleet("enrolled-late-no-time-given", "OK: ")
	a.want(".machine mark", "anchored before it was enrolled")

	a.checkFleet("hostile-text", "OK: ")
	const hostile = `</script><img src=x onerror="alert(1)">\&\u{202e}\u{2028}\u{9b}`
	a.want(".machine summary", hostile)
	a.want(".machine dd", "“="+hostile+"”")
	if browser.Get[bool](a.Tab, `document.querySelector("#result img") !== null`) {
		a.t.Error("a name or a reason became markup")
	}
	a.Inspect("verifier-fleet-hostile")
}
