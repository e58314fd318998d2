package main

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// The day that is packed has this many statements, and every statement this many new records.
const (
	statementsInDay     = 100
	recordsPerStatement = 10
)

// A longTrail is a home with a history, in a log of its own.
type longTrail struct {
	dev  *devLog
	home string
	id   anchor.ID
	// dayStart is the time from which on its last day was anchored.
	dayStart time.Time

	// times has how long each pack and audit of that day took, and size is that of the pack.
	times []time.Duration
	size  int64
}

// benchPeriod packs and audits the last day of a long chain, and the same day of one a hundredth as long.
func benchPeriod(b *bench) error {
	statements := max(b.scaled(100_000), 200*statementsInDay)
	short, err := b.newLongTrail("short", statements/100)
	if err != nil {
		return err
	}
	long, err := b.newLongTrail("long", statements)
	if err != nil {
		return err
	}
	// The two take turns, so that a noisy moment hits both alike.
	for range 7 {
		for _, trail := range []*longTrail{short, long} {
			if err := b.packAndAuditDay(trail); err != nil {
				return err
			}
		}
	}
	timeRatio := median(long.times).Seconds() / median(short.times).Seconds()
	sizeRatio := float64(long.size) / float64(short.size)
	what := fmt.Sprintf("the last day of %d statements", statements)
	b.check("pack and audit of "+what, "2× a hundredth as long", timeRatio <= 2,
		"%s: %.2f× %s", ms(median(long.times)), timeRatio, ms(median(short.times)))
	b.check("pack's size for "+what, "2× a hundredth as long", sizeRatio <= 2,
		"%d kB: %.2f× %d kB", long.size/1000, sizeRatio, short.size/1000)
	return nil
}

// newLongTrail makes a trail of that many statements. A series sends one at a time, which would take
// hours, so all but the last day's are put straight into the log's storage while the log is stopped.
func (b *bench) newLongTrail(name string, statements int) (*longTrail, error) {
	trail := &longTrail{home: b.path(name + "-home")}
	dev, err := b.startDev(name)
	if err != nil {
		return nil, err
	}
	in, err := b.newHome(dev, trail.home, (statements-statementsInDay)*recordsPerStatement)
	if err != nil {
		return nil, err
	}
	trail.id = in.ID()
	history, err := signHistory(in, statedir.Of(trail.home, ""), dev.origin())
	if err != nil {
		return nil, err
	}
	if err := dev.stop(); err != nil {
		return nil, err
	}
	if err := appendToStoppedLog(b.ctx, dev.dir, history); err != nil {
		return nil, err
	}
	trail.dev, err = b.startDev(name)
	if err != nil {
		return nil, err
	}
	// The log has a new address now.
	in, err = install.Init(b.ctx, trail.home, trail.dev.policy, install.InitOptions{})
	if err != nil {
		return nil, err
	}
	if _, err := in.Submit(b.ctx, client.Options{}); err != nil {
		return nil, err
	}
	// Witnesses' times are whole seconds.
	trail.dayStart = time.Now().Truncate(time.Second).Add(2 * time.Second)
	time.Sleep(time.Until(trail.dayStart))
	return trail, b.recordDay(in, trail.home)
}

// signHistory returns a series for all of an install's records.
func signHistory(in *install.Install, state statedir.Dir, origin string) ([][]byte, error) {
	key, err := state.ReadKey()
	if err != nil {
		return nil, err
	}
	chain, err := os.Open(in.ChainPath())
	if err != nil {
		return nil, err
	}
	defer chain.Close()
	var history [][]byte
	prover := anchor.NewProver(anchor.Tree{})
	_, err = oatr.Read(chain, oatr.ReadOptions{}, func(record *oatr.Record) error {
		prover.Append(record.Leaf)
		if record.Records%recordsPerStatement != 0 {
			return nil
		}
		signed, err := signNext(key.PrivateKey, history, prover, record.Head, origin)
		history = append(history, signed)
		prover = anchor.NewProver(prover.Tree)
		return err
	})
	return history, err
}

// signNext returns the statement that follows history. The prover has the records since its last one.
func signNext(key ed25519.PrivateKey, history [][]byte, prover *anchor.Prover, head anchor.Hash, origin string) ([]byte, error) {
	statement := &anchor.Statement{Seq: prover.Size(), Root: prover.Root(), Head: &head, Log: origin}
	if len(history) > 0 {
		proof, err := prover.ConsistencyProof()
		if err != nil {
			return nil, err
		}
		statement.Log = ""
		statement.Prev = anchor.LeafHash(history[len(history)-1])
		statement.Proof = proof
	}
	return statement.Sign(key)
}

// recordDay records and anchors a day's worth, as a recorder and an install do.
func (b *bench) recordDay(in *install.Install, home string) error {
	writer, err := oatr.OpenWriter(b.ctx, home)
	if err != nil {
		return err
	}
	defer writer.Close()
	for i := range statementsInDay * recordsPerStatement {
		if err := writer.Append(fmt.Appendf(nil, `{"event":"bench","detail":{"n":"%0*d"}}`, recordSize*2/3, i)); err != nil {
			return err
		}
		if (i+1)%recordsPerStatement != 0 {
			continue
		}
		if _, err := in.Submit(b.ctx, client.Options{}); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) packAndAuditDay(trail *longTrail) error {
	since := trail.dayStart.UTC().Format(time.RFC3339)
	pack := fmt.Sprintf("%s-%d.zip", trail.home, len(trail.times))
	start := time.Now()
	if _, err := b.runAnchorlog("", "pack", trail.home, "--since", since, "-o", pack); err != nil {
		return err
	}
	_, err := b.runAnchorlog("", "audit", pack, "--since", since, "--offline",
		"--policy", trail.dev.policyPath, "--install", trail.id.String())
	if err != nil {
		return err
	}
	trail.times = append(trail.times, time.Since(start))
	info, err := os.Stat(pack)
	if err != nil {
		return err
	}
	trail.size = info.Size()
	return nil
}
