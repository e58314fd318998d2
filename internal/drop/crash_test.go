package drop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// These variables of the environment make the test binary prune a home, and kill itself at one point.
const (
	childHome = "DROP_TEST_HOME"
	childPlan = "DROP_TEST_PLAN"
)

// points is the number of places at which a prune can be cut short: before and after each of its steps.
const points = 2 * 12

var errInjected = errors.New("injected failure")

// failAt returns options that call fail at one point.
func failAt(point int, fail func() error) Options {
	next := 0
	pass := func() error {
		next++
		if next-1 == point {
			return fail()
		}
		return nil
	}
	return Options{around: func(_ string, step func() error) error {
		if err := pass(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return err
		}
		return pass()
	}}
}

func runChild() {
	var before int64
	var point int
	must(fmt.Sscan(os.Getenv(childPlan), &before, &point))
	die := func() error {
		must(0, must(os.FindProcess(os.Getpid())).Kill())
		select {}
	}
	must(Prune(context.Background(), os.Getenv(childHome), time.Unix(before, 0), failAt(point, die)))
}

func TestEveryStepFails(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for point := range points + 1 {
		tests[fmt.Sprint("error at ", point)] = func(t *testing.T) {
			cutShort(t, func(home string, before time.Time) {
				_, err := Prune(t.Context(), home, before, failAt(point, func() error { return errInjected }))
				if point < points && !errors.Is(err, errInjected) || point == points && err != nil {
					t.Errorf("got %v; if the steps have changed, count them again", err)
				}
			})
		}
		// To be killed after one step is to be killed before the next.
		if point%2 == 0 {
			continue
		}
		tests[fmt.Sprint("kill at ", point)] = func(t *testing.T) {
			cutShort(t, func(home string, before time.Time) {
				child := exec.Command(must(os.Executable()))
				child.Env = append(os.Environ(), childHome+"="+home, fmt.Sprintf("%s=%d %d", childPlan, before.Unix(), point))
				output, err := child.CombinedOutput()
				if err == nil || len(output) > 0 {
					t.Errorf("the child was not killed: %v: %s", err, output)
				}
			})
		}
	}
	together(t, tests)
}

// cutShort gives a home that has gaps already to a prune that fails, and checks what that leaves and that the next one finishes.
func cutShort(t *testing.T, prune func(home string, before time.Time)) {
	r := newRig(t)
	r.record("expired", 3)
	r.mustErase("2")
	before := r.anchorOld(1)
	r.record("stays", 2)
	prune(r.home, before)
	r.record("stays", 1)

	backup := &rig{T: t, home: t.TempDir()}
	check(t, os.CopyFS(backup.home, os.DirFS(r.home)))
	verdict := backup.verify()
	if !verdict.OK || !slices.Contains([]uint64{1, 5}, verdict.Dropped) {
		t.Errorf("a copy of the home: %+v", verdict)
	}
	r.anchor("stays", 1)
	r.prune(before)
	r.wantGaps("[1-5]")
	r.wantShown("stays", 4)
	r.wantShown(gap.PruneEvent, 1)
	r.wantTidy()
	r.wantSound(before)
}

func TestBesideRecordersReadersAndAWatcher(t *testing.T) {
	r := newRig(t)
	before := r.anchorOld(6)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		_ = install.Watch(ctx, []*install.Install{r.in}, install.WatchOptions{Report: func(event install.Event) {
			if event.Err != nil && ctx.Err() == nil {
				t.Errorf("watch: %v", event.Err)
			}
		}})
	})
	// The pause is longer than those between a waiter's tries at a lock.
	repeat := func(work func()) {
		wg.Go(func() {
			for ctx.Err() == nil {
				work()
				<-time.After(15 * time.Millisecond)
			}
		})
	}
	recorded := 0
	repeat(func() {
		r.record("stays", 1)
		recorded++
	})
	repeat(func() {
		verdict := r.verify()
		if !verdict.OK {
			t.Errorf("verify: %v", verdict.Findings)
		}
		if _, err := r.in.Status(t.Context(), nil); err != nil {
			t.Errorf("status: %v", err)
		}
	})
	r.mustErase("2")
	r.mustErase("4")
	r.prune(before)
	stop()
	wg.Wait()
	r.wantShown("stays", recorded)
	r.wantTidy()
	r.wantSound(before)
}
