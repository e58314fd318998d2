package main

import (
	"fmt"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/batch"
)

const (
	// Together these are as many statements as a log takes from batches at once.
	batchConnections = 24
	batchInstalls    = batch.MaxStatements // on each connection
	batchSeries      = 40                  // how many statements each install sends
)

// benchBatch measures the route that takes many installs' statements in one request. Rekor has no such route, so
// its figure is for single entries, and the target is set by ed25519.Verify. That is measured just before and just after.
func benchBatch(b *bench) error {
	var rates, cpu, latencies, timesRekor spread
	ratios, err := inRounds(func() (float64, error) {
		dev, err := b.startDev(fmt.Sprint("round", len(rates)))
		if err != nil {
			return 0, err
		}
		defer dev.kill()
		batches, err := batchLoad(dev.origin(), b.scaled(batchSeries))
		if err != nil {
			return 0, err
		}
		before := verifyRate()
		if len(rates) == 0 {
			b.profileInBackground(dev, "batch.prof", 5)
		}
		result, err := batches.sendAndKeep(b.ctx, 1, []string{dev.addr})
		if err != nil {
			return 0, err
		}
		limit := (before + verifyRate()) / 2
		receipts, err := result.verifyBatches(dev.policy)
		if err != nil {
			return 0, err
		}
		rate := float64(receipts) / result.elapsed.Seconds()
		rates = append(rates, rate)
		cpu = append(cpu, microsecondsEach(dev.cpuTime(), receipts))
		latencies = append(latencies, median(result.latencies).Seconds()*1000)
		dev.kill()
		if b.rekor == "" {
			return rate / limit, nil
		}
		rekor, err := b.rekorRate()
		timesRekor = append(timesRekor, rate/rekor)
		return rate / limit, err
	})
	if err != nil {
		return err
	}
	b.checkAtLeast("witnessed receipts in batches, as a share of ed25519.Verify", 0.6, ratios)
	b.note("  receipts a second", "%s", rates.format("%.0f"))
	b.note("  µs of CPU each, log and witnesses; median latency in ms", "%s; %s", cpu.format("%.0f"), latencies.format("%.0f"))
	if timesRekor != nil {
		b.note("  times Rekor's, which takes one entry to a request", "%s", timesRekor.format("%.1f"))
	}
	return nil
}

// batchLoad gives each connection its own installs, and n requests that each have the next statement of them all.
func batchLoad(origin string, n int) (load, error) {
	return makeLoad(batchConnections, func(connection int) ([][]byte, error) {
		requests := make([][]byte, n)
		for i := range batchInstalls {
			series, err := signSeries(origin, connection*batchInstalls+i, n)
			if err != nil {
				return nil, err
			}
			for step, single := range series {
				requests[step] = batch.Append(requests[step], requestBody(single))
			}
		}
		for step, body := range requests {
			requests[step] = post(batch.Path, batch.ContentType, body)
		}
		return requests, nil
	})
}

// verifyBatches checks that every statement of every sample is under a witnessed checkpoint, and returns how many there are.
func (r *loadResult) verifyBatches(p *policy.Policy) (int, error) {
	count := 0
	for _, sample := range r.samples {
		statements, err := batch.Split(requestBody(sample.request))
		if err != nil {
			return 0, err
		}
		results, receipts, err := batch.Open(sample.answer, statements)
		if err != nil {
			return 0, err
		}
		verified := map[int]bool{}
		for i, result := range results {
			if result.Problem != nil {
				return 0, fmt.Errorf("a statement of a batch was refused: %+v", *result.Problem)
			}
			if verified[result.Logged.Proof] {
				continue
			}
			if _, err := receipts[i].Verify(p); err != nil {
				return 0, err
			}
			verified[result.Logged.Proof] = true
		}
		count += len(statements)
	}
	return count, nil
}
