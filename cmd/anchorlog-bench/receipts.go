package main

import (
	"fmt"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/internal/display"
)

// benchReceipts audits packs of many receipts offline. In one, each receipt has a checkpoint of its own, as a real
// install's do. In the other they share theirs, which leaves the fewest signatures to set against all other work.
func benchReceipts(b *bench) error {
	receipts := b.scaled(100_000)
	for _, sharing := range []int{1, 1000} {
		if err := b.measureReceipts(receipts, sharing); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measureReceipts(receipts, sharing int) error {
	log, err := newPaperLog()
	if err != nil {
		return err
	}
	policyPath, packPath := b.path(fmt.Sprint(sharing, ".policy")), b.path(fmt.Sprint(sharing, ".zip"))
	if err := os.WriteFile(policyPath, []byte(log.policy), 0o644); err != nil {
		return err
	}
	id, err := log.writePack(packPath, receipts, sharing)
	if err != nil {
		return err
	}

	var wall, cpu []time.Duration
	var peak int64
	ratios, err := inRounds(func() (float64, error) {
		start := time.Now()
		run, err := b.start(b.anchorlog, "audit", packPath, "--offline", "--as-of", "24h", "--policy", policyPath, "--install", id.String())
		if err != nil {
			return 0, err
		}
		memory, err := run.peakMemoryAtExit()
		if err != nil {
			return 0, err
		}
		took := time.Since(start)
		wall = append(wall, took)
		cpu = append(cpu, run.cmd.ProcessState.UserTime()+run.cmd.ProcessState.SystemTime())
		peak = max(peak, memory)
		return float64(log.signatures) / took.Seconds() / verifyRate(), nil
	})
	if err != nil {
		return err
	}
	b.note(fmt.Sprintf("offline audit of %s, %d to a checkpoint", display.Count(receipts, "receipt"), sharing),
		"%d signatures: %.1f s, %.1f s of CPU, %.0f MB", log.signatures, median(wall).Seconds(), median(cpu).Seconds(), mb(peak))
	b.checkAtLeast("  distinct signatures a second, against ed25519.Verify on all cores", 0.6, ratios)
	return nil
}
