package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
)

// A conformanceCase is a folder of docs/spec/conformance.
type conformanceCase struct {
	*testing.T
	dir string
	// ran has the arguments of the last command.
	ran   []string
	Given struct {
		Installs, Fleets   []string
		Now                time.Time
		AsOf, Since        string
		Origin             string
		MaxLag, MaxSilence int
		TimeMember         string
		Strict, Plain      bool
		AcceptBreaks       []int

		Machine, FleetAsOf, DeclaredBefore string
	}
}

func TestConformance(t *testing.T) {
	paths, _ := filepath.Glob("../../docs/spec/conformance/*/*/expect.json")
	if len(paths) < 40 {
		t.Fatalf("found only %d cases", len(paths))
	}
	for _, path := range paths {
		dir := filepath.Dir(path)
		kind := filepath.Base(filepath.Dir(dir))
		t.Run(kind+"/"+filepath.Base(dir), func(t *testing.T) {
			// The commands read the clock, so each case gets one of its own.
			synctest.Test(t, func(t *testing.T) {
				c := &conformanceCase{T: t, dir: dir}
				var want map[string]any
				c.check(errors.Join(json.Unmarshal(c.read("expect.json"), c), json.Unmarshal(c.read("expect.json"), &want)))
				time.Sleep(max(0, time.Until(c.Given.Now)))
				for _, about := range []string{"about", "section", "breaks", "needs", "given"} {
					delete(want, about)
				}
				got := c.verdict(kind)
				for name, value := range want {
					if !conforms(got[name], value) {
						t.Errorf("%s is %v, want %v", name, got[name], value)
					}
				}
			})
		})
	}
}

func conforms(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, ok := got.(map[string]any)
		for name, value := range want {
			ok = ok && conforms(got[name], value)
		}
		return ok
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(got, want, conforms)
	}
	return got == want
}

func (c *conformanceCase) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *conformanceCase) path(name string) string { return filepath.Join(c.dir, name) }

func (c *conformanceCase) read(name string) []byte {
	data, err := os.ReadFile(c.path(name))
	c.check(err)
	return data
}

func (c *conformanceCase) verdict(kind string) map[string]any {
	switch kind {
	case "oatr":
		return c.command("verify", c.dir)
	case "schema":
		return c.command("verify", c.dir, "--schema")
	case "receipt":
		return c.command("verify", c.path("receipt.tlog-proof"), "--policy", c.path("policy"))
	case "replay":
		return c.replay()
	case "lookup":
		return c.lookup()
	case "pack":
		return c.audit(c.path("pack.zip"))
	case "disclosure":
		return c.audit(c.path("disclosure"))
	case "fleet":
		return c.fleet()
	}
	c.Fatalf("unknown kind %q", kind)
	return nil
}

func (c *conformanceCase) command(args ...string) (verdict map[string]any) {
	c.ran = args
	var stdout bytes.Buffer
	root := newRoot()
	root.SetArgs(append(args, "--json"))
	root.SetOut(&stdout)
	root.SetErr(io.Discard)
	exit := cli.Finish(root.ExecuteContextC(c.Context()))
	c.check(json.Unmarshal(stdout.Bytes(), &verdict))
	c.Log(verdict["findings"])
	verdict["exit"] = float64(exit)
	return verdict
}

func (c *conformanceCase) audit(path string, more ...string) map[string]any {
	g := c.Given
	args := append([]string{"audit", path, "--offline", "--policy", c.path("policy")}, more...)
	args = append(args, fmt.Sprint("--strict=", g.Strict), fmt.Sprint("--plain=", g.Plain))
	for _, id := range g.Installs {
		args = append(args, "--install", id)
	}
	for _, line := range g.AcceptBreaks {
		args = append(args, fmt.Sprint("--accept-break=", line))
	}
	if _, err := os.Stat(c.path("tsa-roots.pem")); err == nil {
		args = append(args, "--tsa-roots", c.path("tsa-roots.pem"))
	}
	if g.AsOf != "" {
		args = append(args, "--as-of", g.AsOf)
	}
	if g.Since != "" {
		args = append(args, "--since", g.Since)
	}
	if g.MaxLag != 0 {
		args = append(args, fmt.Sprintf("--max-lag=%ds", g.MaxLag))
	}
	if g.TimeMember != "" {
		args = append(args, "--time-member="+g.TimeMember)
	}
	if g.MaxSilence != 0 {
		args = append(args, fmt.Sprintf("--max-silence=%ds", g.MaxSilence))
	}
	return c.command(args...)
}

// fleet audits the case's folder of packs, or an empty folder if it has none.
func (c *conformanceCase) fleet() map[string]any {
	g := c.Given
	var args []string
	for _, id := range g.Fleets {
		args = append(args, "--fleet", id)
	}
	fleetPacks, err := filepath.Glob(c.path("fleets/*.zip"))
	c.check(err)
	for _, pack := range fleetPacks {
		args = append(args, "--fleet-pack", pack)
	}
	for flag, value := range map[string]string{"--machine": g.Machine, "--fleet-as-of": g.FleetAsOf, "--declared-before": g.DeclaredBefore} {
		if value != "" {
			args = append(args, flag, value)
		}
	}
	packs := c.path("packs")
	if _, err := os.Stat(packs); errors.Is(err, os.ErrNotExist) {
		packs = c.TempDir()
	}
	return c.audit(packs, args...)
}

// lookup audits a pack that has the lookup and no chain, and takes out the finding about the chain.
func (c *conformanceCase) lookup() map[string]any {
	p, err := policy.Parse(c.read("policy"))
	c.check(err)
	pack, log := c.TempDir(), sha256.Sum256([]byte(p.Logs[0].Origin))
	folder := filepath.Join(pack, "anchors", c.Given.Installs[0])
	c.check(os.MkdirAll(folder, 0o755))
	c.check(os.WriteFile(filepath.Join(folder, fmt.Sprintf("%x.lookup", log[:8])), c.read("lookup"), 0o644))
	c.check(os.WriteFile(filepath.Join(pack, "manifest.json"), []byte(`{"format":"anchorlog/pack/v1"}`), 0o644))
	verdict := c.audit(pack)
	if verdict["reason"] != "erased" {
		return verdict
	}
	rest := verdict["findings"].([]any)[1:]
	verdict["findings"], verdict["ok"], verdict["exit"] = rest, len(rest) == 0, float64(cli.ExitOK)
	if len(rest) > 0 {
		verdict["reason"], verdict["exit"] = rest[0].(map[string]any)["reason"], float64(cli.ExitUnknown)
	}
	return verdict
}

// conformanceLog is a log that fits in one tile.
type conformanceLog struct{ tile, bundle []byte }

func (l *conformanceLog) ReadTile(context.Context, uint64, uint64, uint8) ([]byte, error) {
	return l.tile, nil
}

func (l *conformanceLog) ReadEntryBundle(context.Context, uint64, uint8) ([]byte, error) {
	return l.bundle, nil
}

// replay uses the monitor's and the witness's replayer, as no command prints the map.
func (c *conformanceCase) replay() map[string]any {
	var log conformanceLog
	var tree anchor.Tree
	for line := range bytes.Lines(c.read("leaves.jsonl")) {
		var leaf string
		c.check(json.Unmarshal(line, &leaf))
		hash := anchor.LeafHash([]byte(leaf))
		tree.Append(hash)
		log.tile = append(log.tile, hash[:]...)
		log.bundle = append(binary.BigEndian.AppendUint16(log.bundle, uint16(len(leaf))), leaf...)
	}
	replayer, err := registry.OpenReplayer(c.TempDir(), c.Given.Origin, slog.Default())
	c.check(err)
	defer replayer.Close()
	accepted, folded := []any{}, registry.New(c.Given.Origin)
	err = replayer.Advance(c.Context(), &log, policy.Head{Origin: c.Given.Origin, Size: tree.Size(), Root: tree.Root()}, func(leaf *registry.Leaf) error {
		if leaf.Fault != nil {
			return leaf.Fault
		}
		if leaf.Accepted {
			accepted = append(accepted, float64(leaf.Index))
		}
		folded.Fold(new(*leaf))
		return nil
	})
	if fault, ok := errors.AsType[*registry.Fault](err); ok {
		findings := []any{map[string]any{"reason": fault.Reason}}
		return map[string]any{"ok": false, "exit": float64(cli.ExitWrong), "reason": fault.Reason, "findings": findings, "index": float64(fault.Index)}
	}
	c.check(err)
	return map[string]any{"ok": true, "exit": float64(cli.ExitOK), "findings": []any{}, "accepted": accepted, "map": folded.Commit().String()}
}
