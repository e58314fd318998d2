package keeper

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/sigmemo"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// The count is the whole process's, so this test does not run in parallel, and stops its log first.
func TestPacksOfAFleetShareTheirChecks(t *testing.T) {
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	ctx, dir, packs := t.Context(), t.TempDir(), t.TempDir()
	log, err := devlog.Start(filepath.Join(dir, "log"))
	check(err)
	defer log.Close()
	f, _, err := Init(ctx, filepath.Join(dir, "fleet"), log.Policy, Succession{}, patient)
	check(err)
	home := filepath.Join(dir, "home")
	writer, err := oatr.OpenWriter(ctx, home)
	check(err)
	check(writer.Append([]byte(`{"event":"e","detail":{}}`)), writer.Close())
	in, err := install.Init(ctx, home, log.Policy, install.InitOptions{})
	check(err)
	_, enrolErr := f.Enrol(ctx, []Enrolment{{ID: in.ID(), Machine: "laptop"}})
	_, submitErr := in.Submit(ctx, client.Options{})
	first, fleetPack := filepath.Join(packs, "first.zip"), filepath.Join(dir, "fleet.zip")
	_, _, packErr := audit.Pack(ctx, first, home, []anchor.ID{in.ID()}, audit.Options{Policy: log.Policy})
	_, _, fleetErr := f.Pack(ctx, fleetPack, nil)
	check(enrolErr, submitErr, packErr, fleetErr, log.Close())

	checksOfAudit := func() uint64 {
		before := sigmemo.Checks.Load()
		request := fleet.Request{Fleets: fleet.Source{IDs: []anchor.ID{f.ID()}, Paths: []string{fleetPack}}, Evidence: packs}
		result, err := fleet.AuditMachines(ctx, request, fleet.Options{
			Audit: audit.Options{Policy: log.Policy, Offline: true}, Progress: func(int64, int64) {}, Explain: error.Error,
		})
		if err != nil || !result.OK {
			t.Fatalf("%+v, %v", result, err)
		}
		return sigmemo.Checks.Load() - before
	}
	once := checksOfAudit()
	check(os.Link(first, filepath.Join(packs, "second.zip")))
	if twice := checksOfAudit(); twice != once || once == 0 {
		t.Errorf("a pack takes %d checks, and two copies of it take %d", once, twice)
	}
}
