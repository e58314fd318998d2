package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
)

const (
	loadInstalls = 4000 // each on a connection of its own
	loadSeries   = 100  // how many statements each sends in the larger of the two loads
	roundSeries  = 30   // and how many in each round beside Rekor
)

// benchLoad measures the log under full load, and what that leaves on disk and for a monitor.
func benchLoad(b *bench) error {
	limit := verifyRate()
	b.note("ed25519.Verify on all cores", "%.0f/s", limit)
	rekor, err := b.measureSingleRate()
	if err != nil {
		return err
	}
	for _, series := range []int{loadSeries / 10, loadSeries} {
		dev, err := b.startDev(fmt.Sprint("dev", series))
		if err != nil {
			return err
		}
		statements, err := statementLoad(dev.origin(), 0, b.scaled(loadInstalls), series)
		if err != nil {
			return err
		}
		if series == loadSeries {
			b.profileInBackground(dev, "log.prof", 10)
		}
		result, err := dev.sendAndVerify(b.ctx, statements)
		if err != nil {
			return err
		}

		// The suffix tells the rows of the two loads apart.
		suffix := fmt.Sprintf(", %d statements", result.count)
		b.check("witnessed receipts"+suffix, "3× Rekor", result.rate() >= 3*rekor,
			"%.0f/s: %.1f× Rekor, %.0f%% of ed25519.Verify", result.rate(), result.rate()/rekor, 100*result.rate()/limit)
		b.note("  log CPU each; latency median, p99; peak memory", "%.0f µs; %s, %s; %.0f MB",
			microsecondsEach(dev.cpuTime(), result.count),
			ms(median(result.latencies)), ms(quantile(result.latencies, 0.99)), mb(dev.peakMemory()))
		if err := b.measureMonitor(dev, suffix); err != nil {
			return err
		}
		if err := b.measureDisk(dev, suffix, statements); err != nil {
			return err
		}
		if err := b.measureReadsUnderLoad(dev, suffix, statements); err != nil {
			return err
		}
		dev.kill()
	}
	return nil
}

// measureSingleRate compares the log with Rekor, at one statement to a request for both. It returns the median of Rekor's rate.
func (b *bench) measureSingleRate() (float64, error) {
	var ours, rekor spread
	ratios, err := inRounds(func() (float64, error) {
		theirs, err := b.rekorRate()
		if err != nil {
			return 0, err
		}
		dev, err := b.startDev(fmt.Sprint("round", len(ours)))
		if err != nil {
			return 0, err
		}
		defer dev.kill()
		statements, err := statementLoad(dev.origin(), 0, b.scaled(loadInstalls), roundSeries)
		if err != nil {
			return 0, err
		}
		result, err := dev.sendAndVerify(b.ctx, statements)
		if err != nil {
			return 0, err
		}
		ours = append(ours, result.rate())
		rekor = append(rekor, theirs)
		return result.rate() / theirs, nil
	})
	if err != nil {
		return 0, err
	}
	b.checkAtLeast("witnessed receipts, one statement to a request, times Rekor's", 4.5, ratios)
	b.note("  receipts a second; Rekor's", "%s; %s", ours.format("%.0f"), rekor.format("%.0f"))
	return rekor.median(), nil
}

// profileInBackground saves a CPU profile of the log's next seconds, if profiles are wanted.
func (b *bench) profileInBackground(dev *devLog, name string, seconds int) {
	if b.profileDir == "" {
		return
	}
	go func() {
		if err := b.saveProfile(dev, name, seconds); err != nil {
			fmt.Fprintln(os.Stderr, "no profile:", err)
		}
	}()
}

func (b *bench) saveProfile(dev *devLog, name string, seconds int) error {
	resp, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", dev.metricsAddr, seconds))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	profile, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.profileDir, name), profile, 0o644)
}

// measureMonitor compares a monitor's reading of the whole log with checking signatures alone. It measures that
// limit just before and just after, since a shared machine's speed drifts.
func (b *bench) measureMonitor(dev *devLog, suffix string) error {
	checkpoint, err := dev.client.Checkpoint(b.ctx)
	if err != nil {
		return err
	}
	before := verifyRate()
	start := time.Now()
	if _, err := b.runAnchorlog("", "monitor", dev.dir+"-monitor", "--policy", dev.policyPath, "--once"); err != nil {
		return err
	}
	rate := float64(checkpoint.Size) / time.Since(start).Seconds()
	limit := (before + verifyRate()) / 2
	b.check("monitor catching up"+suffix, "60% of ed25519.Verify", rate >= 0.6*limit,
		"%.0f leaves/s: %.0f%% of %.0f/s", rate, 100*rate/limit, limit)
	return nil
}

// measureDisk compares the log's whole folder with the statements and one hash for each.
func (b *bench) measureDisk(dev *devLog, suffix string, statements load) error {
	var payload int64
	for _, requests := range statements {
		for _, request := range requests {
			payload += int64(len(requestBody(request)) + len(anchor.Hash{}))
		}
	}
	used, err := diskUsedOnceSettled(filepath.Join(dev.dir, "log"))
	if err != nil {
		return err
	}
	ratio := float64(used) / float64(payload)
	b.check("disk after load"+suffix, "1.3× leaves and hashes", ratio <= 1.3, "%.0f MB: %.2f×", mb(used), ratio)
	return nil
}

// diskUsedOnceSettled waits until the log has deleted the partial tiles that it no longer needs.
// It does that twice a second, so it has finished when a second changes nothing.
func diskUsedOnceSettled(dir string) (int64, error) {
	previous := int64(-1)
	for {
		used, err := diskUsed(dir)
		if err != nil {
			return 0, err
		}
		time.Sleep(time.Second)
		if used == previous {
			return used, nil
		}
		previous = used
	}
}

// measureReadsUnderLoad times reads of the installs of an earlier load, and
// lookups of installs that are writing, while a second load runs.
func (b *bench) measureReadsUnderLoad(dev *devLog, suffix string, earlier load) error {
	installs := len(earlier)
	statements, err := statementLoad(dev.origin(), installs, installs, 30)
	if err != nil {
		return err
	}
	// lookup makes a read of a random install, from the load whose installs are numbered from first.
	lookup := func(first int) func(context.Context) error {
		return func(ctx context.Context) error {
			_, _, err := dev.client.Lookup(ctx, anchor.IDOf(installKey(first+rand.IntN(installs))))
			return err
		}
	}
	reads := []struct {
		name    string
		read    func(context.Context) error
		samples []time.Duration
	}{
		{name: "lookup of a quiet install", read: lookup(0)},
		{name: "lookup of a writing install", read: lookup(installs)},
		{name: "old receipt", read: func(ctx context.Context) error {
			_, err := dev.client.Receipt(ctx, rand.Uint64N(uint64(installs*len(earlier[0]))), 0)
			return err
		}},
	}
	group, ctx := errgroup.WithContext(b.ctx)
	loadDone := make(chan struct{})
	var result *loadResult
	group.Go(func() error {
		defer close(loadDone)
		var err error
		result, err = dev.sendAndVerify(ctx, statements)
		return err
	})
	for i := range reads {
		group.Go(func() error {
			for {
				select {
				case <-loadDone:
					return nil
				case <-time.After(20 * time.Millisecond):
				}
				start := time.Now()
				if err := reads[i].read(ctx); err != nil {
					return err
				}
				reads[i].samples = append(reads[i].samples, time.Since(start))
			}
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, r := range reads {
		b.note(r.name+" under load"+suffix, "median %s, worst %s, beside %.0f writes/s",
			ms(median(r.samples)), ms(quantile(r.samples, 1)), result.rate())
	}
	return nil
}
