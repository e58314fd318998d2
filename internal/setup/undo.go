package setup

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/hook"
)

// PrepareUndo plans to take back what setup did for a home, which may be unnamed as for [Prepare].
// The home itself, with its records and keys, is left alone.
func PrepareUndo(ctx context.Context, m *Machine, home string) (*Plan, error) {
	if err := m.checkUser(); err != nil {
		return nil, err
	}
	l, err := m.chooseHome(home)
	if err != nil {
		return nil, err
	}
	p := &Plan{Home: l.Home, State: l.State, read: []*file{l.file}}
	if !l.file.exists() {
		return p, nil
	}
	p.others = m.otherLedgers(l)
	// The hooks go first, so that watch anchors their last records as it stops.
	for _, entry := range l.Settings {
		if err := p.planUnhooking(m, entry); err != nil {
			return nil, err
		}
	}
	p.planOtherLedgers(l)
	if err := p.planServiceRemoval(ctx, m, l); err != nil {
		return nil, err
	}
	p.announce("Remove " + l.file.path + ", the list of what setup changed")
	p.then(func(context.Context) error {
		if err := l.file.remove(); err != nil {
			return err
		}
		for _, folder := range append([]string{m.ledgerFolder()}, l.Folders...) {
			removeIfEmpty(folder)
		}
		return nil
	})
	return p, nil
}

func removeIfEmpty(folder string) {
	info, err := os.Lstat(folder)
	if err == nil && info.IsDir() {
		_ = os.Remove(folder) // it fails for a folder that is in use
	}
}

func (p *Plan) planUnhooking(m *Machine, entry *editedFile) error {
	f, err := p.readFile(entry.Path)
	if err != nil {
		return err
	}
	backup, err := p.readBackup(entry)
	if err != nil {
		return err
	}
	isUnedited := f.exists() && entry.Written == digest(f.data)
	switch {
	case !f.exists() || entry.isOriginal(f):
	case isUnedited && entry.Backup == "":
		p.planRemoval(f)
		return nil
	case isUnedited && backup.exists():
		p.announce("Put " + f.path + " back as it was")
		p.then(func(context.Context) error { return f.write(backup.data) })
		if err := f.checkWritable(); err != nil {
			return err
		}
	default:
		return p.planUnmerge(m, entry, f, backup)
	}
	if backup.exists() && f.exists() {
		p.planRemoval(backup)
	}
	return nil
}

// readBackup returns the original of a file. If there was none, or the backup is no longer that, the result does not exist.
func (p *Plan) readBackup(entry *editedFile) (*file, error) {
	if entry.Backup == "" {
		return &file{}, nil
	}
	backup, err := p.readFile(entry.Backup)
	if err == nil && !entry.isOriginal(backup) {
		return &file{}, nil
	}
	return backup, err
}

func (p *Plan) planRemoval(f *file) {
	p.announce("Remove " + f.path)
	p.then(func(context.Context) error { return f.remove() })
}

// unhook returns the settings in a version of the file, without the hooks that setup put there.
func (p *Plan) unhook(m *Machine, entry *editedFile, f, backup *file) (*settings, error) {
	agent := hook.Find(entry.Agent)
	if agent == nil {
		return nil, fmt.Errorf("a newer anchorlog set up the agent %q; undo with that one", entry.Agent)
	}
	s, err := m.parseSettings(agent, f, p.Home)
	if err != nil {
		return nil, fmt.Errorf("%w; mend it, and run the command again", err)
	}
	original, err := m.parseSettings(agent, backup, p.Home)
	if err != nil {
		return nil, err
	}
	model, err := s.model(s.command(m.Executable))
	if err != nil {
		return nil, err
	}
	if err := s.checkShape(model); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	if err := s.unmerge(entry.Events, original, model); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return s, nil
}

// planUnmerge takes the hooks out of a file that somebody has edited since, and keeps those edits.
func (p *Plan) planUnmerge(m *Machine, entry *editedFile, f, backup *file) error {
	s, err := p.unhook(m, entry, f, backup)
	if err != nil {
		return err
	}
	if left := eventsOf(s.ours()); len(left) > 0 {
		slices.Sort(left)
		p.warnf("%s goes on recording %s, since those hooks in %s are your own", s.agent.Title, strings.Join(left, ", "), f.path)
	}

	if !bytes.Equal(s.bytes(), f.data) {
		if err := f.checkWritable(); err != nil {
			return err
		}
		p.announce("Take setup's hooks out of "+f.path, "keep all else, including what has changed since")
		p.then(func(context.Context) error { return f.write(s.bytes()) })
	}
	isPassedOn, err := p.handOver(m, entry, f, backup, s.bytes())
	if err != nil {
		return err
	}
	if backup.exists() && (isPassedOn || bytes.Equal(s.bytes(), backup.data)) {
		p.planRemoval(backup)
	} else if backup.exists() {
		p.Kept = append(p.Kept, "The backup "+backup.path+" stays, as the file has changed since.")
	}
	return nil
}
