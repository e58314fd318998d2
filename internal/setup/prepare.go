package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/hook"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// Options say what to set up.
type Options struct {
	// Home may be empty, for the usual one. State and CA are as for watch, and default to those of an earlier setup.
	Home, State, CA string
	// Policy may be nil if the home is an install already.
	Policy *policy.Policy
	// Agents are to get hooks. If it is nil, they are all that are found.
	Agents    []*hook.Agent
	NoService bool
}

// Prepare plans a setup, and changes nothing.
func Prepare(ctx context.Context, m *Machine, opts Options) (*Plan, error) {
	if err := m.checkUser(); err != nil {
		return nil, err
	}
	program, err := m.program()
	if err != nil {
		return nil, err
	}
	agents, err := m.chooseAgents(opts.Agents)
	if err != nil {
		return nil, err
	}
	l, err := m.chooseHome(opts.Home)
	if err != nil {
		return nil, err
	}
	err = cmp.Or(setPath(&l.State, opts.State), setPath(&l.CA, opts.CA), checkPath(l.Home), checkPath(program))
	if err != nil {
		return nil, err
	}

	l.noteFolders(l.file.path)
	p := &Plan{Home: l.Home, State: l.State, read: []*file{l.file}}
	if err := p.planInstall(opts.Policy); err != nil {
		return nil, err
	}
	// The ledger is saved before the changes that it lists, so that a setup which stops half way can be undone.
	p.then(func(context.Context) error { return l.save() })
	p.then(func(context.Context) error { return makeWatchLock(p.Home, p.State) })
	var refusals []error
	for _, agent := range agents {
		if err := p.planHooks(m, l, agent, program); err != nil {
			refusals = append(refusals, remedy.Errorf(remedy.UnusableSettings, "%s: %w", agent.Title, err))
		}
	}
	if len(refusals) > 0 {
		return nil, errors.Join(refusals...)
	}
	if len(p.Changes) > 0 {
		p.adviseOnDoubleRecords(agents)
	}
	if err := checkRecordable(p.Home, len(agents) > 0); err != nil {
		p.warnf("the home cannot take records, so every hook fails: %v", err)
	}
	if opts.NoService {
		p.leaveWatchToUser("No service was asked for", watchCommand(program, l))
	} else if err := p.planService(ctx, m, l, program); err != nil {
		return nil, err
	}
	if len(p.Changes) == 0 && !l.isSaved() {
		p.announce("Remember this setup in " + l.file.path)
	}
	return p, nil
}

func (p *Plan) adviseOnDoubleRecords(agents []*hook.Agent) {
	for _, agent := range agents {
		if slices.Contains(agents, agent.RunsHooksOf) {
			p.NextSteps = append(p.NextSteps, fmt.Sprintf("%s can run %s's hooks beside its own, and then each of its actions is "+
				"recorded twice. To avoid that, turn off third-party hooks in %[1]s.", agent.Title, agent.RunsHooksOf.Title))
		}
	}
}

func (m *Machine) chooseAgents(named []*hook.Agent) ([]*hook.Agent, error) {
	if named != nil {
		return named, nil
	}
	agents := slices.DeleteFunc(hook.All(), func(agent *hook.Agent) bool { return !m.has(agent) })
	if len(agents) == 0 {
		return nil, remedy.Errorf(remedy.NoAgents, "found no folder or program of any agent (%s)", strings.Join(hook.Names(), ", "))
	}
	return agents, nil
}

// setPath replaces a remembered path with one that was given, if any was.
func setPath(remembered *string, given string) (err error) {
	if given == "" {
		return nil
	}
	*remembered, err = filepath.Abs(given)
	return cmp.Or(err, checkPath(*remembered))
}

func (l *ledger) isSaved() bool {
	data, err := l.encode()
	return err == nil && bytes.Equal(data, l.file.data)
}

func (l *ledger) save() error {
	data, err := l.encode()
	if err != nil || l.isSaved() {
		return err
	}
	return l.file.write(data)
}

// planHooks plans the change to one agent's settings, and enters it in the ledger.
func (p *Plan) planHooks(m *Machine, l *ledger, agent *hook.Agent, program string) error {
	f, err := p.readFile(m.settingsPath(agent))
	if err != nil {
		return err
	}
	s, err := m.parseSettings(agent, f, p.Home)
	if err != nil {
		return err
	}
	command := s.command(program)
	model, err := s.model(command)
	if err != nil {
		return err
	}
	added, replaced, err := s.merge(model)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	p.warnAboutHooks(m, s, model, f.path)
	if bytes.Equal(s.bytes(), f.data) {
		p.Kept = append(p.Kept, agent.Title+" has its hooks in "+f.path+".")
		return nil
	}
	if err := f.checkWritable(); err != nil {
		return err
	}

	details := []string{"run " + shellLine(command)}
	if len(added) > 0 {
		details = append(details, "add that hook to "+strings.Join(added, ", "))
	}
	if len(replaced) > 0 {
		details = append(details, "put it in the place of the older hook of "+strings.Join(replaced, ", "))
	}
	entry := l.enter(agent, f, s.bytes(), slices.Concat(added, replaced))
	if entry.needsBackup(f) {
		details = append(details, "keep the file as it is now in "+entry.Backup)
		p.then(func(context.Context) error { return f.copyTo(entry.Backup) })
	}
	verb := "Create"
	if f.exists() {
		verb = "Change"
	}
	p.announce(fmt.Sprintf("%s %s, for %s", verb, f.path, agent.Title), details...)
	p.then(func(context.Context) error { return f.write(s.bytes()) })
	if agent.NextStep != "" {
		p.NextSteps = append(p.NextSteps, agent.NextStep)
	}
	return nil
}

// enter notes that f is about to become merged.
func (l *ledger) enter(agent *hook.Agent, f *file, merged []byte, events []string) *editedFile {
	entry := l.entryFor(f.path)
	if entry == nil {
		entry = &editedFile{Agent: agent.Name, Path: f.path}
		l.Settings = append(l.Settings, entry)
		if f.exists() {
			entry.Backup = unusedName(f.path + ".before-anchorlog")
			entry.Original = digest(f.data)
		}
	}
	// Once the user has edited the file, the backup can no longer simply take its place.
	isUnedited := entry.isOriginal(f) || entry.Written == digest(f.data)
	entry.Written = ""
	if isUnedited {
		entry.Written = digest(merged)
	}
	entry.Events = slices.Compact(slices.Sorted(slices.Values(append(entry.Events, events...))))
	l.noteFolders(f.path)
	return entry
}

// isOriginal reports whether f is as it was before the first change.
func (e *editedFile) isOriginal(f *file) bool {
	if !f.exists() {
		return e.Original == ""
	}
	return e.Original == digest(f.data)
}

// needsBackup is also true after a run that stopped between saving the ledger and making the backup.
func (e *editedFile) needsBackup(f *file) bool {
	return f.exists() && e.isOriginal(f) && unusedName(e.Backup) == e.Backup
}

func (p *Plan) warnAboutHooks(m *Machine, s, model *settings, path string) {
	title := s.agent.Title
	if setting := m.switchedOff(s, path); setting != "" {
		p.warnf("%s will record nothing until you change %s, which turns its hooks off", title, setting)
	}
	if s.mark != "" && !s.agent.AllowsMark {
		p.warnf("%s starts with a byte-order mark, which %s may not read; if no records come, save it without one", path, title)
	}
	var elsewhere, wrapped, limited []found
	for _, f := range s.calls() {
		switch {
		case !s.isOurs(f):
			elsewhere = append(elsewhere, f)
		case isWrapped(f, model):
			wrapped = append(wrapped, f)
		case matcherOf(f) != matcherOf(model.hookFor(f.event)):
			limited = append(limited, f)
		}
	}
	if len(elsewhere) > 0 {
		p.warnf("%s also records in %s; those hooks are left as they are", title, elsewhere[0].home)
	}
	if len(wrapped) > 0 {
		p.warnf("%s: the hook of %s is part of a longer command, and is left as it is", path, strings.Join(eventsOf(wrapped), ", "))
	}
	if len(limited) > 0 {
		p.warnf("%s: the hook of %s keeps its matcher, so it records only what that matches", path, strings.Join(eventsOf(limited), ", "))
	}
}
