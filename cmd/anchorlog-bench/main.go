// Command anchorlog-bench measures the anchorlog binary and its peers side by
// side on loopback, and prints each figure with the ratio that it must reach.
// It reads memory and CPU time from /proc, so it needs Linux.
//
// A run is a list of sections, and each has its file: load.go, batch.go, latency.go, keep.go,
// chain.go, browser.go, record.go, period.go, receipts.go, installs.go, idle.go, fleet.go, a2a.go, proxy.go and cluster.go. To add one,
// write its function and list it in [sections]. The sections share process.go, which starts
// and watches programs, devlog.go and rekor.go, which start the log and its peer,
// generator.go, which makes and sends load, and report.go, which gathers and
// prints the figures. docs/performance.md says how to read them.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A section is a group of measurements that share their set-up.
type section struct {
	name string
	run  func(*bench) error
}

// sections run in this order, unless -only gives another.
var sections = []section{
	{"load", benchLoad},
	{"batch", benchBatch},
	{"latency", benchLatency},
	{"keep", benchKeep},
	{"chain", benchChain},
	{"record", benchRecord},
	{"browser", benchBrowser},
	{"period", benchPeriod},
	{"receipts", benchReceipts},
	{"installs", benchInstalls},
	{"idle", benchIdleWatch},
	{"fleet", benchFleet},
	{"a2a", benchA2A},
	{"proxy", benchProxy},
	{"cluster", benchCluster},
}

// A bench is one run.
type bench struct {
	ctx context.Context // ends at an interrupt

	// These come from flags.
	anchorlog  string // the binary
	released   string // the binary of the latest release
	rekor      string // the binary of Rekor's server
	scale      float64
	profileDir string

	// These belong to the section that is running.
	dir     string   // its scratch folder
	cleanup []func() // what to undo at its end, the last first

	// bestRekor is the best setting of Rekor, once a section has looked for it.
	bestRekor *rekorSetting

	rows   []row
	missed int // how many rows missed their target
}

func main() {
	b := &bench{}
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	flag.StringVar(&b.anchorlog, "anchorlog", "bin/anchorlog", "the `binary` to measure")
	flag.StringVar(&b.released, "released", "anchorlog-released", "the `binary` of the latest release, whose start is compared")
	flag.StringVar(&b.rekor, "rekor", "rekor-server", "Rekor's POSIX server `binary`; if it is empty, the section batch does without")
	flag.Float64Var(&b.scale, "scale", 1, "multiply every size by this `factor`; the targets are meant for 1")
	flag.StringVar(&b.profileDir, "profile", "", "save a CPU profile of the log under load in this `folder`")
	only := flag.String("only", strings.Join(names, ","), "the `sections` to run")
	bareTarget := flag.String("bare-proxy", "", "be a bare reverse proxy to this `URL`; the section proxy starts two such")
	flag.Parse()
	if *bareTarget != "" {
		fmt.Fprintln(os.Stderr, "anchorlog-bench:", serveBareProxy(*bareTarget))
		os.Exit(2)
	}
	if err := b.run(strings.Split(*only, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "anchorlog-bench:", err)
		os.Exit(2)
	}
	if b.missed > 0 {
		os.Exit(1)
	}
}

// run runs the sections with these names, and prints the figures that it has, even if a section fails.
func (b *bench) run(only []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b.ctx = ctx
	binary, err := filepath.Abs(b.anchorlog)
	if err != nil {
		return err
	}
	b.anchorlog = binary
	defer b.print()
	for _, name := range only {
		i := slices.IndexFunc(sections, func(s section) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("no section is called %q; see -help", name)
		}
		if err := b.runSection(sections[i]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// runSection gives a section a scratch folder, and afterwards ends all that it started.
func (b *bench) runSection(s section) error {
	fmt.Fprintf(os.Stderr, "== %s\n", s.name)
	dir, err := os.MkdirTemp("", "anchorlog-bench-")
	if err != nil {
		return err
	}
	b.dir = dir
	defer func() {
		for _, undo := range slices.Backward(b.cleanup) {
			undo()
		}
		b.cleanup = nil
		_ = os.RemoveAll(b.dir)
	}()
	return s.run(b)
}

// scaled multiplies a size by -scale, and returns at least 1.
func (b *bench) scaled(n int) int { return max(1, int(float64(n)*b.scale)) }

// path returns the path of name in the section's scratch folder.
func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }
