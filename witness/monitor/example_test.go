package monitor_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/log/devlog"
	"github.com/anchorlog/anchorlog/witness/monitor"
)

// A monitor replays a local log. The log is honest, but an install of the roster has never anchored in it.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err := devlog.Start(filepath.Join(dir, "log"))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	id, err := anchor.ParseID("d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a")
	if err != nil {
		log.Fatal(err)
	}
	m, err := monitor.Open(filepath.Join(dir, "monitor"), monitor.Config{
		Policy: server.Policy,
		Roster: []monitor.Install{{ID: id, Label: "build-7"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	report := m.Once(context.Background())
	for _, finding := range report.Findings {
		fmt.Printf("%s: %s: %s\n", finding.Label, finding.Reason, finding.Detail)
	}
	// Output: build-7: never-anchored: no log of the policy has a statement from the install
}
