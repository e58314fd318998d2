package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/hook"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/statedir"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// chooseHome returns the ledger of the home that was named. If none was, the home is the one that is
// set up already, or else the one in which the agents' hooks record, or else ~/.anchorlog.
func (m *Machine) chooseHome(named string) (*ledger, error) {
	if named != "" {
		home, err := filepath.Abs(named)
		if err != nil {
			return nil, err
		}
		return m.ledgerOf(home)
	}
	homes, err := m.homesSetUp()
	if err != nil {
		return nil, err
	}
	if len(homes) == 0 {
		homes = m.homesOfHooks()
	}
	switch len(homes) {
	case 0:
		return m.ledgerOf(filepath.Join(m.UserHome, ".anchorlog"))
	case 1:
		return m.ledgerOf(homes[0])
	}
	return nil, fmt.Errorf("this machine has several homes (%s); name the one that you mean", strings.Join(homes, ", "))
}

func (m *Machine) ledgerPaths() []string {
	entries, _ := os.ReadDir(m.ledgerFolder()) // without the folder, nothing is set up
	var paths []string
	for _, entry := range entries {
		if isLedger, _ := filepath.Match("setup-????????.json", entry.Name()); isLedger {
			paths = append(paths, filepath.Join(m.ledgerFolder(), entry.Name()))
		}
	}
	return paths
}

func (m *Machine) homesSetUp() ([]string, error) {
	var homes []string
	for _, path := range m.ledgerPaths() {
		l, err := readLedger(path)
		if err != nil {
			return nil, err
		}
		homes = append(homes, l.Home)
	}
	return homes, nil
}

// homesOfHooks passes over settings that cannot be read. If their agent is to be set up, that is reported later.
func (m *Machine) homesOfHooks() []string {
	var homes []string
	for _, agent := range hook.All() {
		s, err := m.readSettings(agent, m.settingsPath(agent), "")
		if err != nil {
			continue
		}
		for _, f := range s.calls() {
			isSame := func(home string) bool { return resolve(home) == resolve(filepath.Clean(f.home)) }
			if filepath.IsAbs(f.home) && !slices.ContainsFunc(homes, isSame) {
				homes = append(homes, filepath.Clean(f.home))
			}
		}
	}
	return homes
}

func (m *Machine) readSettings(agent *hook.Agent, path, home string) (*settings, error) {
	f, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return m.parseSettings(agent, f, home)
}

// planInstall keeps the home's install if it has one, and otherwise makes one under the given policy.
func (p *Plan) planInstall(given *policy.Policy) error {
	in, err := install.Open(p.Home, p.State)
	if errors.Is(err, install.ErrNotInitialised) {
		return p.planNewInstall(given)
	}
	if err != nil {
		return err
	}
	if in.Plain() {
		return fmt.Errorf("%s anchors the plain log %s, so agents cannot record there; name another home", p.Home, in.ChainPath())
	}
	if given != nil && !samePolicy(given, in.Policy()) {
		return remedy.Errorf(remedy.OtherPolicy, "%s is an install under another policy, and setup does not change whom it trusts", p.Home)
	}
	if _, err := statedir.Of(p.Home, p.State).ReadKey(); err != nil {
		return err
	}
	p.Kept = append(p.Kept, "The home "+p.Home+" keeps its key and its policy.")
	return nil
}

func (p *Plan) planNewInstall(given *policy.Policy) error {
	if given == nil {
		return remedy.Errorf(remedy.NoSavedPolicy, "%s has no policy yet", p.Home)
	}
	if len(given.Today().Logs) == 0 {
		return remedy.Errorf(remedy.PolicyWithoutLog, "the policy names no log")
	}
	var details []string
	for _, log := range given.Today().Logs {
		details = append(details, "to anchor in "+log.Origin)
	}
	summary := "Make the home " + p.Home + ", with a new key"
	if _, err := os.Stat(p.Home); err == nil {
		summary = "Make an install of " + p.Home + ", and keep all that is in it"
	}
	p.announce(summary, details...)
	p.then(func(ctx context.Context) error {
		_, err := install.Init(ctx, p.Home, given, install.InitOptions{State: p.State})
		return err
	})
	return nil
}

// samePolicy overlooks how the two files were saved, and their comments.
func samePolicy(a, b *policy.Policy) bool {
	lines := func(p *policy.Policy) []string {
		text, _ := textfile.Decode(p.Source) // it has been parsed
		var kept []string
		for line := range strings.Lines(string(text)) {
			words := strings.Fields(line)
			if len(words) > 0 && !strings.HasPrefix(words[0], "#") {
				kept = append(kept, strings.Join(words, " "))
			}
		}
		return kept
	}
	return slices.Equal(lines(a), lines(b))
}
