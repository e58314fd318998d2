package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// benchInstalls grows one log to 100,000 installs and then to a million, by sending it their first statements.
func benchInstalls(b *bench) error {
	dev, err := b.startDev("dev")
	if err != nil {
		return err
	}
	connections := b.scaled(loadInstalls)
	enrolled := 0
	for _, perConnection := range []int{25, 225} {
		statements, err := enrolmentLoad(dev.origin(), enrolled, connections, perConnection)
		if err != nil {
			return err
		}
		result, err := dev.sendAndVerify(b.ctx, statements)
		if err != nil {
			return err
		}
		enrolled += result.count
		suffix := fmt.Sprintf(", %d installs", enrolled)
		largest, err := b.largestLookup(dev, enrolled)
		if err != nil {
			return err
		}
		b.check("peak memory under load"+suffix, "600 MB", mb(dev.peakMemory()) <= 600,
			"%.0f MB, at %.0f receipts/s", mb(dev.peakMemory()), result.rate())
		b.check("largest of 1000 lookups"+suffix, "16 KB", largest < 16_000, "%d bytes", largest)
		dev, err = b.measureRestart(dev, suffix)
		if err != nil {
			return err
		}
	}
	return nil
}

// enrolmentLoad gives each connection the first statements of so many new installs, numbered from first.
func enrolmentLoad(origin string, first, connections, perConnection int) (load, error) {
	return makeLoad(connections, func(connection int) ([][]byte, error) {
		var requests [][]byte
		for i := range perConnection {
			series, err := signSeries(origin, first+connection*perConnection+i, 1)
			if err != nil {
				return nil, err
			}
			requests = append(requests, series...)
		}
		return requests, nil
	})
}

// largestLookup looks up a thousand installs, spread over all, and returns the size of the largest answer.
func (b *bench) largestLookup(dev *devLog, installs int) (int, error) {
	largest := 0
	for i := range 1000 {
		lookup, answer, err := dev.client.Lookup(b.ctx, anchor.IDOf(installKey(i*installs/1000)))
		if err != nil {
			return 0, err
		}
		if answer.Statement == nil {
			return 0, fmt.Errorf("the log denies install %s", lookup.ID)
		}
		largest = max(largest, len(lookup.Bytes()))
	}
	return largest, nil
}

// measureRestart restarts the log with its snapshot and then without, and returns it running.
func (b *bench) measureRestart(dev *devLog, suffix string) (*devLog, error) {
	snapshot := filepath.Join(dev.dir, "log", "derived", "snapshot")
	for _, rebuild := range []bool{false, true} {
		if err := dev.stop(); err != nil {
			return nil, err
		}
		info, err := os.Stat(snapshot)
		if err != nil {
			return nil, err
		}
		if rebuild {
			if err := os.Remove(snapshot); err != nil {
				return nil, err
			}
		}
		start := time.Now()
		dev, err = b.startDev("dev")
		if err != nil {
			return nil, err
		}
		took := time.Since(start)
		read := dev.bytesRead()
		if rebuild {
			b.note("  without the snapshot", "%s, reads %.0f MB, %.0f MB resident", ms(took), mb(read), mb(dev.peakMemory()))
			continue
		}
		// A few of the newest tiles are read too, to check the snapshot against the log.
		b.check("restart"+suffix, "reads the snapshot alone", read < info.Size()+2e6,
			"%s, reads %.1f MB for a snapshot of %.1f MB, %.0f MB resident",
			ms(took), mb(read), mb(info.Size()), mb(dev.peakMemory()))
	}
	return dev, nil
}
