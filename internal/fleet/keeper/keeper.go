// Package keeper writes a fleet's roster: it is the organisation's side of package fleet.
//
// A fleet's folder is an install that anchors one plain file, fleet.jsonl. Nothing that is anchored can
// be taken back, so every change goes the same way ([Folder.add]): lock the folder, check the file, make
// sure that the log knows no other entries, check the new ones, save them, and only then anchor them.
//
// keeper.go has that path and [Init], and changes.go and gaps.go the kinds of change. contents.go
// reads and extends the file, and list.go has what only reads: the listing and the pack.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

const (
	lockFile = "fleet.lock"
	// lockWait is long enough for many others to take their turn, as the jobs of one CI run do.
	lockWait = 10 * time.Minute
)

var (
	// ErrOtherEntries means that the log holds entries which the folder lacks, or others than it has.
	ErrOtherEntries = errors.New("the log holds other entries of this fleet than the folder has")
	// ErrNotAnchored means that a change is saved, but not known to be anchored. The next change anchors it too.
	ErrNotAnchored = errors.New("saved, but not anchored yet")
)

// Options say how to reach the fleet's log.
type Options struct {
	Client client.Options
	// RetryFor is how long to keep trying a log that is away or busy.
	RetryFor time.Duration
}

// A Folder is a fleet's, with its key.
type Folder struct {
	Reader
	install *install.Install
}

// An Outcome says what a change did.
type Outcome struct {
	// Added are the new entries. There are none if the roster already said all that was asked.
	Added []roster.Entry
	// Roster includes them.
	Roster *roster.Fleet
	// Status says where all entries are anchored.
	Status *install.Status
	// Warnings are worth reading, and stopped nothing.
	Warnings []string
}

// Open opens a fleet's folder. It uses no network.
func Open(dir string, opts Options) (*Folder, error) {
	if _, err := os.Stat(entriesPath(dir)); err != nil {
		return nil, remedy.Errorf(remedy.NotAFleet, "%s is not a fleet's folder: %w", dir, err)
	}
	in, err := install.Open(dir, "")
	if errors.Is(err, install.ErrNotInitialised) {
		return nil, remedy.Errorf(remedy.LostFleetKey, "%s has a fleet's entries, but not its key and settings", dir)
	}
	if err != nil {
		return nil, err
	}
	if filepath.Base(in.ChainPath()) != roster.EntriesFile {
		return nil, fmt.Errorf("%s anchors %s, so it is not a fleet's folder", dir, in.ChainPath())
	}
	in.RetryFor = opts.RetryFor
	return &Folder{Reader: Reader{dir: dir, id: in.ID(), policy: in.Policy(), client: opts.Client}, install: in}, nil
}

func entriesPath(dir string) string { return filepath.Join(dir, roster.EntriesFile) }

// A Succession names the fleet that a new one takes over from, and the last of its entries that are good. The zero value names none.
type Succession struct {
	Of   anchor.ID
	Last uint64
}

// Init makes a fleet's key, keeps the policy, and anchors the first entry. Run again, it takes a new policy.
func Init(ctx context.Context, dir string, p *policy.Policy, succeeds Succession, opts Options) (*Folder, *Outcome, error) {
	_, err := os.Stat(entriesPath(dir))
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew && evidence.IsHome(dir) {
		return nil, nil, fmt.Errorf("%s is a machine's home, and a fleet's key has to be kept away from its machines; name a new folder", dir)
	}
	if err := checkSuccession(ctx, succeeds, audit.Options{Policy: p, Client: opts.Client}); err != nil {
		return nil, nil, err
	}
	if err := prepare(ctx, dir, p); err != nil {
		return nil, nil, err
	}
	f, err := Open(dir, opts)
	if err != nil {
		return nil, nil, err
	}
	first := roster.Entry{Kind: roster.KindFleet, Format: roster.Format, ID: f.ID(), Succeeds: succeeds.Of, Last: succeeds.Last}
	outcome, err := f.add(ctx, func(have *Contents) error {
		if len(have.Entries) == 0 {
			return have.add(first)
		}
		sameSuccession := succeeds == Succession{} || succeeds == have.succession()
		if !sameSuccession {
			return fmt.Errorf("%s is a fleet already, and its first entry cannot change; name a new folder for a successor", dir)
		}
		return nil
	})
	return f, outcome, err
}

// prepare makes the folder, an empty file of entries, and the install that anchors it.
func prepare(ctx context.Context, dir string, p *policy.Policy) error {
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(entriesPath(dir), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// A new key beside old entries would be another fleet, under the old one's first entry.
	if info.Size() > 0 {
		if _, err := Open(dir, Options{}); err != nil {
			return err
		}
		if err := checkKey(dir); err != nil {
			return err
		}
	}
	_, err = install.Init(ctx, dir, p, install.InitOptions{File: entriesPath(dir)})
	return err
}

// checkSuccession makes sure that the older fleet has anchored the entry that is named as its last good one.
func checkSuccession(ctx context.Context, s Succession, o audit.Options) error {
	if s == (Succession{}) {
		return nil
	}
	r, err := lookUp(ctx, s.Of, o)
	if err != nil {
		return fmt.Errorf("the older fleet: %w", err)
	}
	if s.Last > r.Anchored {
		return fmt.Errorf("the fleet %.8s… has anchored %d entries, so entry %d cannot be its last good one", s.Of, r.Anchored, s.Last)
	}
	return nil
}

// add has change put new entries in the contents, and then saves and anchors them.
func (f *Folder) add(ctx context.Context, change func(*Contents) error) (*Outcome, error) {
	if err := checkKey(f.dir); err != nil {
		return nil, err
	}
	unlock, err := f.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	contents, err := ReadContents(f.dir, f.ID())
	if err != nil {
		return nil, err
	}
	before := contents.file
	if err := change(contents); err != nil {
		return nil, err
	}
	// A new fleet has nothing in the log, and keeps its first entry even if the log is away.
	if len(before) > 0 {
		if err := f.checkInStep(ctx, len(contents.added) > 0); err != nil {
			return nil, err
		}
	}
	if len(contents.added) > 0 {
		if err := durable.WriteFile(entriesPath(f.dir), contents.file, 0o600); err != nil {
			return nil, err
		}
	}
	status, err := f.install.Submit(ctx, f.client)
	if isOtherChain(err) {
		// Another copy of the folder got in first. These entries can never be anchored now, so they must not stay.
		return nil, errors.Join(f.otherEntries(), durable.WriteFile(entriesPath(f.dir), before, 0o600))
	}
	if err != nil {
		return nil, remedy.Errorf(remedy.EntriesNotAnchored, "%w: %w", ErrNotAnchored, err)
	}
	return &Outcome{Added: contents.added, Roster: &contents.Roster, Status: status, Warnings: contents.warnings}, nil
}

// checkKey keeps an entry from being saved that can never be anchored. It drops the
// remedy for an install's lost key, since a fleet cannot go on under another key.
func checkKey(dir string) error {
	_, err := statedir.Of(dir, "").ReadKey()
	if lost, ok := errors.AsType[*remedy.Error](err); ok {
		return remedy.Errorf(remedy.LostFleetKey, "the fleet's key cannot be used: %w", lost.Err)
	}
	return err
}

func (f *Reader) lock(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	return durable.Lock(ctx, filepath.Join(f.dir, lockFile))
}

// checkInStep makes sure that the file starts with all the entries that are anchored. Entries are
// added only on the log's own word, so that a command which cannot reach it leaves nothing behind.
func (f *Folder) checkInStep(ctx context.Context, adding bool) error {
	status, err := f.askStatus(ctx)
	switch {
	case isOtherChain(err):
		return f.otherEntries()
	case err != nil && adding:
		return fmt.Errorf("nothing was added: %w", err)
	case err == nil && status.Closed && adding:
		return remedy.Errorf(remedy.ClosedFleet, "the fleet's series is closed, so nothing can be added to it")
	}
	return nil
}

// askStatus insists on the log's answer, where an install would make do with its saved receipt.
func (f *Folder) askStatus(ctx context.Context) (status *install.Status, err error) {
	deadline := time.Now().Add(f.install.RetryFor)
	waits := retry.Jittered(250*time.Millisecond, 5*time.Second)
	ask := func() error {
		status, err = f.install.Status(ctx, &f.client)
		if err == nil && !status.Checked.Log {
			return fmt.Errorf("%w from the log %s; try again when it is back", client.ErrUnreachable, status.Log)
		}
		return err
	}
	err = retry.Do(ctx, ask, func(err error) (time.Duration, bool) {
		wait := waits.NextBackOff()
		return wait, errors.Is(err, client.ErrUnreachable) && wait <= time.Until(deadline)
	})
	return status, err
}

// isOtherChain reports whether an install's error says that the file does not start with what is anchored.
func isOtherChain(err error) bool {
	alarm, ok := errors.AsType[*oatr.Fault](err)
	return ok && alarm.Reason != "closed"
}

func (f *Folder) otherEntries() error {
	return remedy.Errorf(remedy.OtherEntries, "nothing was added: %w. Another copy of the folder has been used, or %s was changed. "+
		"Put the latest copy of that file here, and try again", ErrOtherEntries, entriesPath(f.dir))
}
