package setup

import (
	"bytes"
	"context"
	"encoding/xml"
	"strings"

	"github.com/anchorlog/anchorlog/internal/remedy"
)

// A service is how one system keeps a home's watch running. Most fields are commands for its service manager.
type service struct {
	// kind and name are for people, as in "systemd user unit" and "anchorlog-watch-1f0c9a2e.service".
	kind, name string
	// path is the file that defines the service, and define returns its content for a command.
	path   string
	define func(command []string) ([]byte, error)
	// probe succeeds if the manager answers, and each of checks if it has taken up the service. They change nothing.
	probe  []string
	checks [][]string
	// mayHaveEnded says that the checks also pass for a service that has ended, and that nothing will start again.
	mayHaveEnded bool
	// start has the manager take up the file. stop comes before the file is replaced or removed, and may find nothing to stop.
	start, stop [][]string
}

// serviceFor returns nil on a system whose service manager is not known.
func (m *Machine) serviceFor(home string) (*service, error) {
	switch m.OS {
	case "linux":
		return m.systemdUnit(tagOf(home)), nil
	case "darwin":
		return m.launchdAgent(tagOf(home))
	case "windows":
		return m.scheduledTask(tagOf(home))
	}
	return nil, nil
}

func watchCommand(program string, l *ledger) []string {
	command := []string{program, "watch", l.Home}
	if l.State != "" {
		command = append(command, "--state", l.State)
	}
	if l.CA != "" {
		command = append(command, "--ca", l.CA)
	}
	return command
}

func (p *Plan) leaveWatchToUser(why string, command []string) {
	p.NextSteps = append(p.NextSteps, why+". To anchor the records, keep this running: "+shellLine(command))
}

// planService plans to write and start the service, and enters it in the ledger.
func (p *Plan) planService(ctx context.Context, m *Machine, l *ledger, program string) error {
	command := watchCommand(program, l)
	s, err := m.serviceFor(p.Home)
	if err != nil {
		return err
	}
	if s == nil || m.Run(ctx, s.probe...) != nil {
		p.leaveWatchToUser("No service manager answers here", command)
		return nil
	}
	definition, err := s.define(command)
	if err != nil {
		return remedy.Errorf(remedy.NoService, "%w", err)
	}
	f, err := p.readFile(s.path)
	if err != nil {
		return err
	}

	isCurrent := bytes.Equal(f.data, definition)
	isEdited := f.exists() && !isCurrent && (l.Service == nil || l.Service.Written != digest(f.data))
	if isEdited {
		p.warnf("%s has been edited, and is left as it is; see that it runs %s", s.path, shellLine(command))
	} else {
		l.Service = &writtenService{Path: s.path, Written: digest(definition)}
		l.noteFolders(s.path)
	}
	mustWrite := !isCurrent && !isEdited
	watched := isWatched(p.Home, p.State)
	hasEnded := s.mayHaveEnded && watched != nil && !*watched
	switch {
	case mustWrite:
		p.announce("Install and start the "+s.kind+" "+s.name, "run "+shellLine(command), "write "+s.path)
	case hasEnded || m.runAll(ctx, s.checks) != nil:
		p.announce("Start the " + s.kind + " " + s.name)
	default:
		p.Kept = append(p.Kept, "The "+s.kind+" "+s.name+" is in place.")
		return nil
	}
	p.then(func(ctx context.Context) error {
		if f.exists() {
			_ = m.stop(ctx, s) // there may be nothing to stop
		}
		if mustWrite {
			if err := f.write(definition); err != nil {
				return err
			}
		}
		if err := m.runAll(ctx, s.start); err != nil {
			return remedy.Errorf(remedy.NoService, "the home and the hooks are ready, but the service did not start (%w)", err)
		}
		return nil
	})
	return nil
}

func (p *Plan) planServiceRemoval(ctx context.Context, m *Machine, l *ledger) error {
	s, err := m.serviceFor(p.Home)
	if err != nil || s == nil || l.Service == nil {
		return err
	}
	f, err := p.readFile(l.Service.Path)
	if err != nil {
		return err
	}
	if m.Run(ctx, s.probe...) == nil {
		p.announce("Stop the " + s.kind + " " + s.name)
		p.then(func(ctx context.Context) error {
			failure := m.stop(ctx, s)
			if m.runAll(ctx, s.checks) == nil {
				return failure // the manager still has the service
			}
			return nil
		})
	} else {
		for _, command := range s.stop {
			p.NextSteps = append(p.NextSteps, "No service manager answers here. Once it does, run: "+shellLine(command))
		}
	}
	if !f.exists() {
		return nil
	}
	if digest(f.data) != l.Service.Written {
		edited := unusedName(f.path + ".edited")
		p.announce("Keep your edits to the service in " + edited)
		p.then(func(context.Context) error { return f.copyTo(edited) })
	}
	p.planRemoval(f)
	return nil
}

func (m *Machine) runAll(ctx context.Context, commands [][]string) error {
	for _, command := range commands {
		if err := m.Run(ctx, command...); err != nil {
			return err
		}
	}
	return nil
}

// stop runs all the commands that stop a service, and returns the outcome of the last.
func (m *Machine) stop(ctx context.Context, s *service) (err error) {
	for _, command := range s.stop {
		err = m.Run(ctx, command...)
	}
	return err
}

func xmlText(s string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(s)) // a Builder does not fail
	return escaped.String()
}
