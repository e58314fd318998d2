package setup

import (
	"context"
	"slices"
)

// Several homes can have hooks in one file. The backup of a later home then holds the hooks of an earlier one. When
// that is undone first, its hooks leave the backup too, so that the last undoing gives back what was there before any.

// otherLedgers returns those of the other homes that are set up. One that cannot be read is for its own home's commands to report.
func (m *Machine) otherLedgers(l *ledger) []*ledger {
	var others []*ledger
	for _, path := range m.ledgerPaths() {
		other, err := readLedger(path)
		if err == nil && path != l.file.path {
			others = append(others, other)
		}
	}
	return others
}

// A handover takes one home's hooks out of what the other homes remember of a file.
type handover struct {
	plan    *Plan
	machine *Machine
	// entry and backup are those of the home that is undone.
	entry  *editedFile
	backup *file
	// becomes maps the digest of each version of the file to that of the same without the home's hooks.
	becomes map[string]string
	// isBackupPassedOn says that another home now has the same original.
	isBackupPassedOn bool
}

// handOver is told what the file f is about to become. It reports whether the home's own backup is needed no longer.
func (p *Plan) handOver(m *Machine, entry *editedFile, f, backup *file, unhooked []byte) (isBackupPassedOn bool, err error) {
	h := &handover{plan: p, machine: m, entry: entry, backup: backup, becomes: map[string]string{digest(f.data): digest(unhooked)}}
	var theirs []*editedFile
	for _, other := range p.others {
		if their := other.entryFor(entry.Path); their != nil {
			theirs = append(theirs, their)
		}
	}
	for _, their := range theirs {
		if err := h.planBackup(their); err != nil {
			return false, err
		}
	}
	for _, their := range theirs {
		if next, isChanged := h.becomes[their.Written]; isChanged {
			their.Written = next
		}
	}
	return h.isBackupPassedOn, nil
}

// planBackup takes the home's hooks out of another home's backup.
func (h *handover) planBackup(their *editedFile) error {
	p := h.plan
	theirBackup, err := p.readBackup(their)
	if err != nil || !theirBackup.exists() {
		return err
	}
	followedDirectly := their.Original == h.entry.Written
	if followedDirectly && h.entry.Backup == "" {
		their.Backup, their.Original = "", ""
		p.planRemoval(theirBackup)
		return nil
	}
	unhooked := h.backup.data
	if !followedDirectly || !h.backup.exists() {
		s, err := p.unhook(h.machine, h.entry, theirBackup, h.backup)
		if err != nil {
			return err
		}
		unhooked = s.bytes()
	}
	if slices.Equal(unhooked, theirBackup.data) {
		return nil
	}
	h.becomes[their.Original] = digest(unhooked)
	their.Original = digest(unhooked)
	h.isBackupPassedOn = h.isBackupPassedOn || their.Original == h.entry.Original
	p.announce("Take setup's hooks out of " + theirBackup.path + ", the backup for another home")
	p.then(func(context.Context) error { return theirBackup.write(unhooked) })
	return nil
}

// planOtherLedgers saves what has been handed over. The folders that were made for l go with the last home that uses them.
func (p *Plan) planOtherLedgers(l *ledger) {
	for _, other := range p.others {
		other.addFolders(l.Folders)
		if !other.isSaved() {
			p.read = append(p.read, other.file)
			p.then(func(context.Context) error { return other.save() })
		}
	}
}
