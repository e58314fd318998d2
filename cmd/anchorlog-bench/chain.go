package main

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// recordSize is the length of every record, with its LF.
const recordSize = 600

// newHome writes a sealed chain of n records, as another recorder would, and makes it an install.
func (b *bench) newHome(dev *devLog, home string, n int) (*install.Install, error) {
	if err := os.MkdirAll(home, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(home, oatr.ChainFile))
	if err != nil {
		return nil, err
	}
	// A record's command is as long as it takes to fill the record.
	const (
		beforeCommand = `{"v":1,"prevHash":"%x","ts":%q,` +
			`"action":{"id":"a%d","ts":%[2]q,"source":"bench","sessionId":"s","type":"shell","payload":{"command":"`
		afterCommand = `"},"context":{"cwd":"/repo"}},"decision":{"action":"allow","reason":"no matching rule","findings":[]}}`
	)
	chain := bufio.NewWriterSize(file, 1<<20)
	ts := time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	var head anchor.Hash
	var line []byte
	for i := range n {
		line = fmt.Appendf(line[:0], beforeCommand, head[:], ts, i)
		line = append(line, strings.Repeat("x", recordSize-1-len(line)-len(afterCommand))...)
		line = append(line, afterCommand...)
		head = sha256.Sum256(line)
		_, _ = chain.Write(append(line, '\n')) // Flush reports every error
	}
	if err := errors.Join(chain.Flush(), file.Close(), writeSeal(home, n, head)); err != nil {
		return nil, err
	}
	return install.Init(b.ctx, home, dev.policy, install.InitOptions{})
}

// writeSeal gives a home a key, and the seal of a chain with so many records and this head.
func writeSeal(home string, records int, head anchor.Hash) error {
	key := oatr.Key{1}
	seal := oatr.NewSeal(&key, uint64(records), head)
	return errors.Join(
		os.WriteFile(filepath.Join(home, oatr.KeyFile), key[:], 0o600),
		os.WriteFile(filepath.Join(home, oatr.SealFile), seal.Bytes(), 0o644),
	)
}

// benchChain measures the commands that read or write a chain, as it grows.
func benchChain(b *bench) error {
	dev, err := b.startDev("dev")
	if err != nil {
		return err
	}
	sizes := []int{10, b.scaled(100_000), b.scaled(1_000_000)}
	homes := make([]string, len(sizes))
	for i, n := range sizes {
		homes[i] = b.path(fmt.Sprint("home", i))
		in, err := b.newHome(dev, homes[i], n)
		if err != nil {
			return err
		}
		if _, err := b.runAnchorlog("", "submit", homes[i]); err != nil {
			return err
		}
		if i > 0 {
			if err := b.measureAudit(dev, in, homes[i], n); err != nil {
				return err
			}
		}
	}
	return b.measureRecordAndSubmit(homes, sizes)
}

// measureRecordAndSubmit shows that neither command slows down as the chain grows. Each home has
// the size at its position, and the homes take turns, so that a noisy moment hits them all alike.
func (b *bench) measureRecordAndSubmit(homes []string, sizes []int) error {
	submits := make([][]time.Duration, len(sizes))
	records := make([][]time.Duration, len(sizes))
	// "--version" shows what it costs to start the program at all.
	var versions []time.Duration
	timed := func(samples *[]time.Duration, stdin string, args ...string) error {
		pause()
		start := time.Now()
		_, err := b.runAnchorlog(stdin, args...)
		*samples = append(*samples, time.Since(start))
		return err
	}
	for range max(3, b.scaled(11)) {
		err := timed(&versions, "", "--version")
		for i, home := range homes {
			err = errors.Join(err, timed(&records[i], `{"event":"bench","detail":{}}`, "record", home))
			err = errors.Join(err, timed(&submits[i], "", "submit", home))
		}
		if err != nil {
			return err
		}
	}
	for i, n := range sizes {
		ratio := median(records[i]).Seconds() / median(versions).Seconds()
		b.check(fmt.Sprintf("record on a chain of %d", n), "3× --version", ratio <= 3,
			"%s: %.2f× %s", ms(median(records[i])), ratio, ms(median(versions)))
	}
	for i, n := range sizes[1:] {
		ratio := median(submits[i+1]).Seconds() / median(submits[0]).Seconds()
		b.check(fmt.Sprintf("submit of one record on a chain of %d", n), "1.5× a chain of 10", ratio <= 1.5,
			"%s: %.2f× %s", ms(median(submits[i+1])), ratio, ms(median(submits[0])))
	}
	return nil
}

// measureAudit compares an audit of a home of n records with hashing its chain once.
func (b *bench) measureAudit(dev *devLog, in *install.Install, home string, n int) error {
	args := []string{"audit", home, "--policy", dev.policyPath, "--install", in.ID().String()}
	// This first run also warms the page cache for both, and waits for the log's next epoch.
	audit, err := b.start(b.anchorlog, args...)
	if err != nil {
		return err
	}
	peak, err := audit.peakMemoryAtExit()
	if err != nil {
		return err
	}
	var times spread
	ratios, err := inRounds(func() (float64, error) {
		hashing, err := medianOf(5, func() error {
			return exec.CommandContext(b.ctx, "openssl", "dgst", "-sha256", in.ChainPath()).Run()
		})
		if err != nil {
			return 0, fmt.Errorf("openssl: %w", err)
		}
		auditing, err := medianOf(5, func() error {
			_, err := b.runAnchorlog("", args...)
			return err
		})
		times = append(times, auditing.Seconds()*1000)
		return auditing.Seconds() / hashing.Seconds(), err
	})
	if err != nil {
		return err
	}
	b.check(fmt.Sprintf("audit of %d records", n), "64 MB", mb(peak) <= 64, "%s ms, %.0f MB", times.format("%.0f"), mb(peak))
	if n < b.scaled(1_000_000) {
		// Starting the program and asking the log are much of a shorter audit.
		b.checkAtMost("  against openssl dgst", 2, ratios)
		return nil
	}
	b.checkAtMost("  against openssl dgst", 1.1, ratios)
	b.check("  in its worst round", "at most 1.5", slices.Max(ratios) <= 1.5, "%.3g", slices.Max(ratios))
	return nil
}
