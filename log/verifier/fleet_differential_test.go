package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// A fleetQuestion is what both verifiers are asked of a fleet, under the names of the suite's "given".
type fleetQuestion struct {
	Fleets         []string `json:"fleets"`
	Machine        string   `json:"machine"`
	Since          string   `json:"since"`
	AsOf           string   `json:"asOf"`
	FleetAsOf      string   `json:"fleetAsOf"`
	DeclaredBefore string   `json:"declaredBefore"`
	MaxLag         int      `json:"maxLag"`
	MaxSilence     int      `json:"maxSilence"`
	Strict         bool     `json:"strict"`
}

// flags returns the question as the command takes it.
func (q fleetQuestion) flags() []string {
	flags := []string{"--as-of=" + q.AsOf, "--fleet-as-of=" + q.FleetAsOf, fmt.Sprint("--strict=", q.Strict)}
	for _, id := range q.Fleets {
		flags = append(flags, "--fleet="+id)
	}
	if q.Machine != "" {
		flags = append(flags, "--machine="+q.Machine)
	}
	if q.Since != "" {
		flags = append(flags, "--since="+q.Since)
	}
	if q.DeclaredBefore != "" {
		flags = append(flags, "--declared-before="+q.DeclaredBefore)
	}
	if q.MaxLag > 0 {
		flags = append(flags, fmt.Sprintf("--max-lag=%ds", q.MaxLag))
	}
	if q.MaxSilence > 0 {
		flags = append(flags, fmt.Sprintf("--max-silence=%ds", q.MaxSilence))
	}
	return flags
}

// A fleetEssence is the part of a fleet's report that the specification fixes.
type fleetEssence struct {
	Reason     string
	Findings   []findingEssence `json:",omitempty"`
	Exceptions int
	Machines   []struct {
		Name, Reason string
		Findings     []findingEssence `json:",omitempty"`
		Keys         []struct{ ID, Enrolled string }
		Exceptions   []struct {
			Kind, Install, Reason, Declared          string
			After, Records, Proved, Omitted, Seconds uint64
		} `json:",omitempty"`
	} `json:",omitempty"`
}

type findingEssence struct {
	Reason      string
	First, Last uint64
}

// essenceOfFleet drops the differences that mean nothing: between an empty list and none, and in how a refusal is worded.
// The specification does not say which records a finding "declared" names.
func essenceOfFleet(report object) fleetEssence {
	essence := convert[fleetEssence](convert[fleetEssence](report))
	if essence.Reason == "error" && len(essence.Machines) == 0 {
		essence.Findings = nil
	}
	forgetDeclaredRecords(essence.Findings)
	for _, machine := range essence.Machines {
		forgetDeclaredRecords(machine.Findings)
	}
	return essence
}

func forgetDeclaredRecords(findings []findingEssence) {
	for i, finding := range findings {
		if finding.Reason == "declared" {
			findings[i] = findingEssence{Reason: finding.Reason}
		}
	}
}

// auditFleetInGo returns the command's report on the files of a case.
func auditFleetInGo(t *testing.T, program string, files map[string][]byte, q fleetQuestion) (report object) {
	dir := t.TempDir()
	must(0, os.Mkdir(filepath.Join(dir, "fleets"), 0o755))
	must(0, os.Mkdir(filepath.Join(dir, "packs"), 0o755))
	args := append([]string{"audit", "packs", "--policy=policy", "--offline", "--json"}, q.flags()...)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(0, os.WriteFile(filepath.Join(dir, name), files[name], 0o644))
		if strings.HasPrefix(name, "fleets/") {
			args = append(args, "--fleet-pack="+name)
		}
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	// Every verdict but ok is an exit code, and so an error.
	output, exitErr := command.Output()
	if err := json.Unmarshal(output, &report); err != nil {
		t.Fatalf("%q gave no report: %v, %v", args, exitErr, err)
	}
	return report
}

// packsAmong returns the names of the packs whose names have this start.
func packsAmong(files map[string][]byte, start string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		return !strings.HasPrefix(name, start) || !strings.HasSuffix(name, ".zip")
	})
}

// hasChain reports whether a pack can be read and has a chain, as damagePack needs.
func hasChain(pack []byte) bool {
	in, err := zip.NewReader(bytes.NewReader(pack), int64(len(pack)))
	if err != nil {
		return false
	}
	_, err = fs.ReadFile(in, "audit.jsonl")
	return err == nil
}

// meddle changes what is handed over in one way, and says how. The suite's fleets share their keys,
// so a pack from another case is a genuine pack of the same machine with another history.
func meddle(rng *rand.Rand, files, otherCase map[string][]byte) string {
	own, others := packsAmong(files, "packs/"), packsAmong(otherCase, "packs/")
	way := rng.IntN(8)
	switch {
	case way == 0 && len(own) > 0:
		name := pick(rng, own...)
		delete(files, name)
		return name + " left out"
	case way == 1 && len(others) > 0:
		name := pick(rng, others...)
		files["packs/other.zip"] = otherCase[name]
		return "the other case's " + name + " added"
	case way == 2:
		return "nothing changed"
	}
	name := pick(rng, slices.Concat(own, packsAmong(files, ""))...)
	if !hasChain(files[name]) {
		return "nothing changed"
	}
	if way >= 6 && strings.HasPrefix(name, "packs/") {
		var gaps string
		files[name], gaps = withRandomGaps(rng, files[name])
		return gaps + " in " + name
	}
	var where string
	files[name], where = damagePack(rng, files[name])
	return where + " damaged in " + name
}

// The two verifiers must agree on the suite's fleets also when packs are damaged, missing or mixed up, and under other demands.
// Each case is tried once, unless ANCHORLOG_MUTANTS sets how many to try.
func TestBothVerifiersAgreeOnFleets(t *testing.T) {
	program := filepath.Join(t.TempDir(), "anchorlog.exe")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../cmd/anchorlog").CombinedOutput()
	if err != nil {
		t.Fatalf("building the command: %v\n%s", err, output)
	}
	browser.Each(t, func(t *testing.T, tab *browser.Tab) { testBothVerifiersAgreeOnFleets(t, tab, program) })
}

func testBothVerifiersAgreeOnFleets(t *testing.T, tab *browser.Tab, program string) {
	openSuite(t, tab)
	cases := must(filepath.Glob(suite + "/fleet/*"))
	// Each browser gets other mutants.
	stream := uint64(crc32.ChecksumIEEE([]byte(tab.Browser)))
	seen := map[string]int{}
	for seed := range must(strconv.Atoi(cmp.Or(os.Getenv("ANCHORLOG_MUTANTS"), strconv.Itoa(len(cases))))) {
		rng := rand.New(rand.NewPCG(uint64(seed), stream))
		dir, otherDir := cases[seed%len(cases)], pick(rng, cases...)
		files, expect := readCase(dir)
		otherCase, _ := readCase(otherDir)
		change := meddle(rng, files, otherCase)

		q := convert[fleetQuestion](expect["given"])
		q.AsOf, q.FleetAsOf = suiteAsOf, suiteAsOf
		someTime := someSuiteTime(rng).Format(time.RFC3339)
		q.DeclaredBefore = pick(rng, q.DeclaredBefore, someTime, someTime, "")
		q.Since = pick(rng, q.Since, q.Since, q.Since, someSuiteTime(rng).Format(time.RFC3339))
		// The command refuses a period that would end before it starts.
		q.AsOf = cmp.Or(q.Since, q.AsOf)
		q.Machine = pick(rng, q.Machine, q.Machine, q.Machine, "Ana's laptop")
		q.MaxLag = pick(rng, 0, 0, 0, 60, 1800)
		q.MaxSilence = pick(rng, q.MaxSilence, q.MaxSilence, 200, 400)
		q.Strict = rng.IntN(4) == 0

		inGo, js := auditFleetInGo(t, program, files, q), runCase(tab, "fleet", files, q)
		want, got := essenceOfFleet(inGo), essenceOfFleet(js)
		if !reflect.DeepEqual(got, want) || crashed(js) {
			t.Errorf("seed %d, %s (the other case is %s) with %s, asked %+v:\n\tGo: %+v\n\t\t%v\n\tJavaScript: %+v\n\t\t%v",
				seed, filepath.Base(dir), filepath.Base(otherDir), change, q, want, inGo["findings"], got, js["findings"])
		}
		seen[cmp.Or(want.Reason, "ok")]++
	}
	if len(seen) < 7 {
		t.Errorf("the changes led only to %q", slices.Collect(maps.Keys(seen)))
	}
	t.Log(seen)
}
