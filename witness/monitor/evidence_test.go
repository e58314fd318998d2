package monitor

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

func TestAnHonestLogCannotBeFramed(t *testing.T) {
	r := newRig(t)
	early, earlyHead := view{Checkpoint: string(r.log.Checkpoint())}, r.log.Head()
	r.grow(3)
	r.expect()
	late, size := view{Checkpoint: string(r.log.Checkpoint())}, r.log.Size()
	tiles := registry.NewTiles(registry.Folder(r.path("mirror")))
	proof, err := anchor.ProveConsistency(earlyHead.Size, size, tiles.Nodes(t.Context(), size))
	r.check(err)
	second := testlog.New(t, "second.example")
	second.Pad(int(size))
	cases := map[string]evidence{
		"two sizes":      {Reason: reasonFork, Views: []view{late, early}},
		"one checkpoint": {Reason: reasonFork, Views: []view{late, late}},
		"a true step":    {Reason: reasonFork, Views: []view{late.narrow(step{earlyHead.Size, earlyHead.Root, proof}), early}},
		"a false step":   {Reason: reasonFork, Views: []view{late.narrow(step{earlyHead.Size, anchor.Hash{1}, proof}), early}},
		"a step to zero": {Reason: reasonFork, Views: []view{late, late.narrow(step{0, anchor.Hash{1}, nil})}},
		"a step up":      {Reason: reasonFork, Views: []view{late, early.narrow(step{size, anchor.Hash{1}, nil})}},
		"two logs":       {Reason: reasonFork, Views: []view{late, {Checkpoint: string(second.Checkpoint())}}},
		"not in the log": {Reason: reasonForged, Views: []view{late}, Leaf: []byte("anchorlog/install/v1/x\n")},
		"growth":         {Reason: reasonRollback, Views: []view{early, late}},
	}
	leaves, err := tiles.Bundle(t.Context(), 0, size)
	r.check(err)
	for i, leaf := range leaves {
		proof, err := anchor.ProveInclusion(uint64(i), size, tiles.Nodes(t.Context(), size))
		r.check(err)
		for _, reason := range []string{reasonForged, reasonWrongEpoch} {
			cases[fmt.Sprint(reason, i)] = evidence{Reason: reason, Views: []view{late}, Leaf: leaf, Index: uint64(i), Proof: proof}
		}
	}
	for name, doc := range cases {
		if f, err := (&Evidence{doc}).Verify(t.Context(), testlog.Policy(r.log, second), r.mirror); !errors.Is(err, ErrFalseEvidence) {
			t.Errorf("%s: got %+v, %v", name, f, err)
		}
	}
	epoch := &Evidence{cases[reasonWrongEpoch+"0"]}
	if _, err := epoch.Verify(t.Context(), testlog.Policy(second), r.mirror); !errors.Is(err, ErrUnproved) {
		t.Errorf("under another policy: %v", err)
	}
	r.check(os.RemoveAll(r.path("mirror")))
	if _, err := epoch.Verify(t.Context(), r.cfg.Policy, r.mirror); !errors.Is(err, ErrUnproved) {
		t.Errorf("without leaves: %v", err)
	}
}

var writeStored = flag.String("write-stored", "", "write a monitor's folder here, as the sample of a new format")

func TestStoredFormat(t *testing.T) {
	r := newRig(t)
	if *writeStored != "" {
		r.dir = *writeStored
		other := testlog.New(t, origin)
		other.Pad(5)
		r.log.ServeAsWitness(other.Checkpoint())
		testlog.Lies[0].Tell(r.log, r.a)
		testlog.Lies[len(testlog.Lies)-1].Tell(r.log, r.a)
		r.log.Serve(r.log.Checkpoint())
		r.expect("fork", "forged-statement", "wrong-epoch")
		_, public := testlog.Key(origin)
		r.check(os.WriteFile(filepath.Join(r.dir, "policy"), []byte("log "+public+"\nquorum none\n"), 0o600))
		return
	}
	r.check(os.CopyFS(r.dir, os.DirFS("testdata/v1")))
	checkpoint, err := os.ReadFile(r.path("mirror", "checkpoint"))
	r.check(err)
	r.log.Serve(checkpoint)
	r.log.Filter(withhold("tile"))
	r.cfg.MaxAge = 100 * 365 * 24 * time.Hour
	m := r.open()
	defer m.Close()
	r.check(m.followers[0].load(t.Context()))
	head, _ := policy.ParseHead(checkpoint)
	report := m.Once(t.Context())
	if len(report.Findings) < 3 || report.Logs[0].Checked != head.Size || m.followers[0].savedSize != head.Size {
		t.Fatalf("got %+v", report)
	}
	for _, f := range report.Findings[:3] {
		r.expectProof(&Report{Findings: []Finding{f}})
	}
}

func addStored(f *testing.F, pattern string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		file, _ := os.ReadFile(path)
		f.Add(file)
	}
}

func FuzzEvidence(f *testing.F) {
	addStored(f, "testdata/v1/evidence/*/*")
	p := testlog.Policy(&testlog.Log{Origin: origin})
	f.Fuzz(func(t *testing.T, file []byte) {
		e, err := ParseEvidence(file)
		if err != nil {
			return
		}
		_, _ = e.Verify(t.Context(), p, func(*policy.Log) (registry.Source, error) { return nil, errors.ErrUnsupported })
		encoded, _ := json.Marshal(e.doc)
		again, err := ParseEvidence(encoded)
		if err != nil {
			t.Fatal(err)
		}
		if twice, _ := json.Marshal(again.doc); !reflect.DeepEqual(encoded, twice) {
			t.Fatalf("%s became %s", encoded, twice)
		}
	})
}

func FuzzState(f *testing.F) {
	addStored(f, "testdata/v1/state/*/state.json")
	f.Fuzz(func(t *testing.T, file []byte) {
		var s state
		if s.parse(file) != nil {
			return
		}
		s.loggedBy(0)
		for _, name := range s.Partials {
			if !filepath.IsLocal(name) {
				t.Fatalf("%q leaves the mirror", name)
			}
		}
	})
}

// BenchmarkCatchUp reports leaves a second, mirror included.
func BenchmarkCatchUp(b *testing.B) {
	l := testlog.New(b, origin)
	installs := make([]*testlog.Install, 5000)
	for i := range 20_000 {
		if i < len(installs) {
			installs[i] = l.Install(fmt.Sprint(i))
		}
		l.Accept(installs[i%len(installs)].Next(3))
	}
	l.Publish()
	for b.Loop() {
		m, err := Open(b.TempDir(), Config{Policy: testlog.Policy(l)})
		if err != nil {
			b.Fatal(err)
		}
		if report := m.Once(b.Context()); !report.OK || m.Close() != nil {
			b.Fatalf("%+v", report)
		}
	}
	b.ReportMetric(float64(b.N)*float64(l.Size())/b.Elapsed().Seconds(), "leaves/s")
}
