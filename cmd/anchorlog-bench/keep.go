package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"time"
)

const (
	// keepRounds is how often each of the two logs is measured. They take turns, since a shared machine's speed drifts.
	keepRounds = 3
	// keepIdleSamples is how many single receipts are timed in a round.
	keepIdleSamples = 5
)

// A keepTotal sums up the rounds of one of the two logs.
type keepTotal struct {
	rate, cpu            float64
	idle                 []time.Duration
	logDisk, witnessDisk int64 // after the last round
}

// benchKeep measures what it costs that every quorum has a witness which replays the log and keeps its leaves.
// All of them share this machine, so the ratios count the witnesses' work as well as the wait for it.
func benchKeep(b *bench) error {
	var plain, keeping keepTotal
	for round := range keepRounds {
		if err := b.measureKeepers(fmt.Sprint("plain", round), 0, &plain); err != nil {
			return err
		}
		if err := b.measureKeepers(fmt.Sprint("keeping", round), 2, &keeping); err != nil {
			return err
		}
	}
	b.note("receipts with two keeping witnesses", "%.0f/s: %.2f× the %.0f/s without",
		keeping.rate/keepRounds, keeping.rate/plain.rate, plain.rate/keepRounds)
	b.note("  CPU each, log and witnesses", "%.0f µs: %.2f× the %.0f µs without",
		keeping.cpu/keepRounds, keeping.cpu/plain.cpu, plain.cpu/keepRounds)
	with, without := median(keeping.idle), median(plain.idle)
	b.note("  one receipt from an idle log", "%s: %.2f× the %s without", ms(with), with.Seconds()/without.Seconds(), ms(without))
	b.note("  a keeping witness's disk", "%.0f MB: %.2f× the log's",
		mb(keeping.witnessDisk), float64(keeping.witnessDisk)/float64(keeping.logDisk))
	return nil
}

func (b *bench) measureKeepers(name string, keepers int, total *keepTotal) error {
	dev, err := b.startDevWithKeepers(name, keepers)
	if err != nil {
		return err
	}
	defer dev.kill()
	installs := b.scaled(loadInstalls)
	for i := range keepIdleSamples {
		single, err := statementLoad(dev.origin(), installs+i, 1, 1)
		if err != nil {
			return err
		}
		// The pause outlasts the epoch that follows a statement, and keeps the requests out of step with any timer.
		time.Sleep(1200*time.Millisecond + rand.N(300*time.Millisecond))
		result, err := dev.sendAndVerify(b.ctx, single)
		if err != nil {
			return err
		}
		total.idle = append(total.idle, result.latencies...)
	}

	statements, err := statementLoad(dev.origin(), 0, installs, loadSeries/10)
	if err != nil {
		return err
	}
	cpuBefore := dev.cpuTime()
	result, err := dev.sendAndVerify(b.ctx, statements)
	if err != nil {
		return err
	}
	total.rate += result.rate()
	total.cpu += microsecondsEach(dev.cpuTime()-cpuBefore, result.count)
	total.logDisk, err = diskUsedOnceSettled(filepath.Join(dev.dir, "log"))
	if err != nil {
		return err
	}
	total.witnessDisk, err = diskUsed(filepath.Join(dev.dir, "witness1"))
	return err
}
