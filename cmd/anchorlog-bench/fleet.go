package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
)

const (
	smallFleet     = 1000
	machineRecords = 10
	// machinesAtOnce is high because a machine mostly waits: for the disk, and for the log's next checkpoint.
	machinesAtOnce = 200
	fleetRounds    = 3
)

// A benchedFleet is a fleet, with what its audits have cost so far.
type benchedFleet struct {
	id       anchor.ID
	machines int
	// dir is the fleet's own folder, and packs holds those of its machines.
	dir, packs string

	cpu, wall []time.Duration
	peak      int64
}

func (f *benchedFleet) ownPack() string { return f.dir + ".zip" }

// benchFleet compares the audits of two fleets. The small one's machines are the first
// tenth of the large one's, and both are in one log, so that all proofs are equally long.
func benchFleet(b *bench) error {
	dev, err := b.startDev("dev")
	if err != nil {
		return err
	}
	large := &benchedFleet{machines: 10 * b.scaled(smallFleet), dir: b.path("large"), packs: b.path("packs")}
	small := &benchedFleet{machines: b.scaled(smallFleet), dir: b.path("small"), packs: filepath.Join(large.packs, "first")}
	machines := make([]*install.Install, large.machines)
	err = forEachMachine(large.machines, func(i int) (err error) {
		machines[i], err = b.newHome(dev, b.machineHome(i), machineRecords)
		return err
	})
	if err != nil {
		return err
	}
	if err := errors.Join(b.measureEnrol(dev, small, machines), b.measureEnrol(dev, large, machines)); err != nil {
		return err
	}
	if err := b.anchorAndPack(dev, machines, small, large); err != nil {
		return err
	}
	// The fleets take turns, so that a noisy moment hits them alike.
	for range fleetRounds {
		if err := errors.Join(b.auditFleet(dev, small), b.auditFleet(dev, large)); err != nil {
			return err
		}
	}
	b.compareFleets(small, large)
	return nil
}

func (b *bench) machineHome(i int) string { return b.path(fmt.Sprint("homes/", i)) }

func forEachMachine(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(machinesAtOnce)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// measureEnrol makes the fleet, and enrols as many of the machines as it is to have with one command.
func (b *bench) measureEnrol(dev *devLog, f *benchedFleet, machines []*install.Install) error {
	id, err := b.runAnchorlog("", "fleet", "init", f.dir, "--policy", dev.policyPath)
	if err != nil {
		return err
	}
	f.id, err = anchor.ParseID(id)
	if err != nil {
		return err
	}
	var lines strings.Builder
	for i, machine := range machines[:f.machines] {
		fmt.Fprintf(&lines, "%s machine-%d\n", machine.ID(), i)
	}
	start := time.Now()
	if _, err := b.runAnchorlog(lines.String(), "fleet", "enrol", f.dir); err != nil {
		return err
	}
	took := time.Since(start)
	statements, more, err := dev.client.Statements(b.ctx, f.id, client.Query{})
	if err != nil {
		return err
	}
	// The first statement is that of "fleet init".
	added := len(statements) - 1
	coversAll := !more && added > 0 && statements[added].Statement.Seq == uint64(1+f.machines)
	b.check(fmt.Sprintf("fleet enrol of %d ids", f.machines), "1 statement", added == 1 && coversAll, "%s; statements: %d", ms(took), added)
	return nil
}

// anchorAndPack anchors each machine's records, and writes the packs of the machines and of both fleets.
func (b *bench) anchorAndPack(dev *devLog, machines []*install.Install, small, large *benchedFleet) error {
	connections := client.Options{HTTP: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: machinesAtOnce}}}
	defer connections.HTTP.CloseIdleConnections()
	if err := os.MkdirAll(small.packs, 0o755); err != nil {
		return err
	}
	err := forEachMachine(len(machines), func(i int) error {
		_, err := machines[i].Submit(b.ctx, connections)
		return err
	})
	if err != nil {
		return err
	}
	err = forEachMachine(len(machines), func(i int) error {
		folder := large.packs
		if i < small.machines {
			folder = small.packs
		}
		out := filepath.Join(folder, fmt.Sprint(i, ".zip"))
		ids := []anchor.ID{machines[i].ID()}
		report, _, err := audit.Pack(b.ctx, out, b.machineHome(i), ids, audit.Options{Policy: dev.policy, Client: connections})
		if err == nil && !report.OK {
			return fmt.Errorf("the pack of machine %d: %s", i, report.Findings[0].Detail)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, f := range []*benchedFleet{small, large} {
		start := time.Now()
		if _, err := b.runAnchorlog("", "fleet", "pack", f.dir, "-o", f.ownPack()); err != nil {
			return err
		}
		b.note(fmt.Sprintf("fleet pack of %d ids", f.machines), "%.1f s", time.Since(start).Seconds())
	}
	return nil
}

// auditFleet measures one offline audit, which has to pass. The lookups may be old, since the set-up can be slow.
func (b *bench) auditFleet(dev *devLog, f *benchedFleet) error {
	start := time.Now()
	run, err := b.start(b.anchorlog, "audit", f.packs, "--fleet", f.id.String(), "--fleet-pack", f.ownPack(),
		"--policy", dev.policyPath, "--offline", "--as-of", "24h", "--fleet-as-of", "24h", "--json")
	if err != nil {
		return err
	}
	peak, err := run.peakMemoryAtExit()
	if err != nil {
		return err
	}
	f.wall = append(f.wall, time.Since(start))
	f.cpu = append(f.cpu, run.cmd.ProcessState.UserTime()+run.cmd.ProcessState.SystemTime())
	f.peak = max(f.peak, peak)
	return nil
}

func (b *bench) compareFleets(small, large *benchedFleet) {
	for _, f := range []*benchedFleet{small, large} {
		b.note(fmt.Sprintf("offline audit of %d machines", f.machines), "%.2f s of CPU, %.2f s, %.0f MB",
			median(f.cpu).Seconds(), median(f.wall).Seconds(), mb(f.peak))
	}
	ratio := median(large.cpu).Seconds() / median(small.cpu).Seconds()
	b.check("  CPU time for ten times the machines", "12×", ratio <= 12, "%.1f×", ratio)
	growth := float64(large.peak-small.peak) / float64(large.machines-small.machines) / 1000
	b.check("  memory for each further machine", "5 KB", growth <= 5, "%.1f KB", growth)
}
