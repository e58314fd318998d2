package monitor

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

// after publishes the statements as if that were the given time ago, a few bundles after the last ones.
func (r *rig) after(age time.Duration, statements ...[]byte) {
	r.log.Age = age
	r.log.Pad(300)
	for _, statement := range statements {
		r.log.Accept(statement)
	}
	r.log.Publish()
}

func (r *rig) expectIdle(labels ...string) {
	r.Helper()
	for i, f := range r.expect(strings.Fields(strings.Repeat("idle ", len(labels)))...).Findings {
		if f.Label != labels[i] || !f.Wrong() {
			r.Errorf("finding %d is %+v, want one about %s", i, f, labels[i])
		}
	}
}

func TestIdle(t *testing.T) {
	// A monitor that follows the log and one that is asked afterwards must agree.
	for name, followed := range map[string]bool{"followed": true, "looked up": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.log.Become(testlog.New(t, origin))
			stopped, empty, busy := r.log.Install("stopped"), r.log.Install("empty"), r.log.Install("busy")
			r.cfg.MaxAge = 100 * time.Hour
			r.cfg.Roster = []Install{{stopped.ID, "stopped"}, {empty.ID, "empty"}, {busy.ID, "busy"}}
			r.after(50*time.Hour, stopped.Next(1), empty.Next(0), busy.Next(1))
			if followed {
				r.cfg.MaxIdle = time.Hour
			}
			r.expect()
			lastRecords := stopped.Next(2)
			r.after(30*time.Hour, lastRecords, empty.Next(0))
			r.after(10*time.Hour, stopped.Next(0), busy.Next(1))
			r.log.Add(lastRecords) // inert, so it adds no record
			r.after(0, stopped.Next(0), empty.Next(0), busy.Next(0))
			if !followed {
				r.expect()
			}
			for i, want := range [][]string{{"stopped", "empty", "busy"}, {"stopped", "empty"}, {"stopped", "empty"}, {"empty"}, {"empty"}, nil} {
				r.cfg.MaxIdle = []time.Duration{9, 11, 29, 31, 49, 51}[i] * time.Hour
				r.expectIdle(want...)
			}

			r.cfg.MaxIdle = 20 * time.Hour
			r.after(0, stopped.Next(1))
			r.expectIdle("empty")
			r.cfg.Roster = []Install{{empty.ID, "m"}, {busy.ID, "m"}}
			r.expect()
			r.cfg.Roster = []Install{{busy.ID, "m"}, {empty.ID, "m"}}
			r.expectIdle("m")
			r.after(0, busy.Close())
			r.expectIdle("m")
		})
	}
}

func TestADamagedMirrorCallsNobodyIdle(t *testing.T) {
	r := newRig(t)
	r.log.Become(testlog.New(t, origin))
	in := r.log.Install("in")
	r.after(50*time.Hour, in.Next(1))
	r.after(time.Hour, in.Next(1))
	r.after(0, in.Next(0))
	r.expect()
	bundle := r.path("mirror", "tile", "entries", "002")
	data, err := os.ReadFile(bundle)
	r.check(err)
	r.check(os.WriteFile(bundle, make([]byte, len(data)), 0o644))
	r.cfg.Roster, r.cfg.MaxIdle = []Install{{in.ID, "m"}}, 20*time.Hour
	r.expect("storage")
	r.check(os.RemoveAll(r.path("mirror")))
	r.expect()
}
