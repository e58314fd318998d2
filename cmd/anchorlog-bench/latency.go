package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const latencySamples = 21

// quickestRekor is the setting at which Rekor answers a single request soonest.
var quickestRekor = rekorSetting{batchSize: 1, batchAge: "1ms"}

// pause lets a log fall idle, and keeps requests out of step with its timers.
func pause() { time.Sleep(300*time.Millisecond + rand.N(500*time.Millisecond)) }

// benchLatency measures single requests to idle logs.
func benchLatency(b *bench) error {
	n := max(3, b.scaled(latencySamples))
	peer, addr, err := b.startRekor(quickestRekor)
	if err != nil {
		return err
	}
	entries, err := rekorEntries(2 * n)
	if err != nil {
		return err
	}
	rekor, err := b.singleRequests(addr, entries, func(*loadResult) error { return nil })
	if err != nil {
		return fmt.Errorf("rekor: %w", err)
	}
	peer.kill()

	dev, err := b.startDev("dev")
	if err != nil {
		return err
	}
	statements, err := signSeries(dev.origin(), 0, 2*n)
	if err != nil {
		return err
	}
	ours, err := b.singleRequests(dev.addr, statements, func(r *loadResult) error { return r.verifyReceipts(dev.policy) })
	if err != nil {
		return err
	}
	b.check("one receipt from an idle log, median", "0.1× Rekor", ours.idle <= rekor.idle/10,
		"%s: %.3f× Rekor's %s", ms(ours.idle), ours.idle.Seconds()/rekor.idle.Seconds(), ms(rekor.idle))
	b.note("  each sent as the last one returns", "%s: %.3f× Rekor's %s",
		ms(ours.backToBack), ours.backToBack.Seconds()/rekor.backToBack.Seconds(), ms(rekor.backToBack))

	watched, err := b.watchLatency(dev, n)
	if err != nil {
		return err
	}
	b.check("seal rewrite to saved receipt, median", "0.2× Rekor", watched <= rekor.idle/5,
		"%s: %.3f×", ms(watched), watched.Seconds()/rekor.idle.Seconds())
	dev.kill()
	return b.measureKeptLatency(max(3, n/rounds))
}

// measureKeptLatency compares Rekor with a log whose every quorum has a witness that replays it and keeps its leaves.
// A round takes the median of n requests to each.
func (b *bench) measureKeptLatency(n int) error {
	var ours, rekor spread
	ratios, err := inRounds(func() (float64, error) {
		theirs, err := b.idleRekorLatency(n)
		if err != nil {
			return 0, fmt.Errorf("rekor: %w", err)
		}
		dev, err := b.startDevWithKeepers(fmt.Sprint("keeping", len(ours)), 2)
		if err != nil {
			return 0, err
		}
		defer dev.kill()
		statements, err := signSeries(dev.origin(), 0, n)
		if err != nil {
			return 0, err
		}
		kept, err := b.idleLatency(dev.addr, statements, func(r *loadResult) error { return r.verifyReceipts(dev.policy) })
		ours = append(ours, kept.Seconds()*1000)
		rekor = append(rekor, theirs.Seconds()*1000)
		return kept.Seconds() / theirs.Seconds(), err
	})
	if err != nil {
		return err
	}
	b.checkAtMost("one receipt from an idle log with keeping witnesses, times Rekor's", 0.05, ratios)
	b.note("  in ms; Rekor's", "%s; %s", ours.format("%.1f"), rekor.format("%.0f"))
	return nil
}

func (b *bench) idleRekorLatency(n int) (time.Duration, error) {
	peer, addr, err := b.startRekor(quickestRekor)
	if err != nil {
		return 0, err
	}
	defer peer.kill()
	entries, err := rekorEntries(n)
	if err != nil {
		return 0, err
	}
	return b.idleLatency(addr, entries, func(*loadResult) error { return nil })
}

// medianLatencies are those of requests that are sent one at a time.
type medianLatencies struct {
	idle       time.Duration // with a pause before each
	backToBack time.Duration // with none
}

// singleRequests sends half of the requests with a pause before each, and the rest with none.
// It calls verify on each answer of the first half.
func (b *bench) singleRequests(addr string, requests [][]byte, verify func(*loadResult) error) (medianLatencies, error) {
	half := len(requests) / 2
	idle, err := b.idleLatency(addr, requests[:half], verify)
	if err != nil {
		return medianLatencies{}, err
	}
	result, err := load{requests[half:]}.send(b.ctx, addr)
	if err != nil {
		return medianLatencies{}, err
	}
	return medianLatencies{idle: idle, backToBack: median(result.latencies)}, nil
}

// idleLatency sends each request after a pause, calls verify on its answer, and returns the median time.
func (b *bench) idleLatency(addr string, requests [][]byte, verify func(*loadResult) error) (time.Duration, error) {
	var samples []time.Duration
	for _, request := range requests {
		pause()
		result, err := load{{request}}.send(b.ctx, addr)
		if err != nil {
			return 0, err
		}
		if err := verify(result); err != nil {
			return 0, err
		}
		samples = append(samples, result.latencies...)
	}
	return median(samples), nil
}

// watchLatency times from just before a record is appended and sealed until its receipt is on disk.
func (b *bench) watchLatency(dev *devLog, n int) (time.Duration, error) {
	home := b.path("home")
	in, err := b.newHome(dev, home, 1)
	if err != nil {
		return 0, err
	}
	watch, err := b.start(b.anchorlog, "watch", home)
	if err != nil {
		return 0, err
	}
	if err := watch.until(func() bool { return savedSeq(in) == 1 }); err != nil {
		return 0, err
	}
	samples := make([]time.Duration, n)
	for i := range samples {
		// Each record is to be the first after a quiet spell. Sleeping for exactly a second would fall in step with the log's epochs.
		time.Sleep(install.DefaultMinInterval)
		pause()
		start := time.Now()
		if err := b.appendRecord(home); err != nil {
			return 0, err
		}
		if err := watch.until(func() bool { return savedSeq(in) == uint64(i+2) }); err != nil {
			return 0, err
		}
		samples[i] = time.Since(start)
	}
	return median(samples), watch.stop()
}

// appendRecord appends one record to a home's chain and seals it, as a recorder does.
func (b *bench) appendRecord(home string) error {
	writer, err := oatr.OpenWriter(b.ctx, home)
	if err != nil {
		return err
	}
	if err := writer.Append([]byte(`{"event":"bench","detail":{}}`)); err != nil {
		_ = writer.Close()
		return err
	}
	return writer.Close()
}

// savedSeq returns the number of records in an install's saved receipt, or 0.
func savedSeq(in *install.Install) uint64 {
	file, _ := os.ReadFile(in.ReceiptPath())
	receipt, err := anchor.ParseReceipt(file)
	if err != nil {
		return 0
	}
	statement, err := anchor.ParseStatement(receipt.Leaf)
	if err != nil {
		return 0
	}
	return statement.Seq
}
