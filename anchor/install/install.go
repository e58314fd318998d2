// Package install anchors a home's chain in a log: it holds the install's key
// and state, and makes its statements.
//
// The state folder, HOME/anchor unless another is named, holds:
//
//	key                   the only file that cannot be rebuilt
//	install.json          the id, the log, and what is anchored how
//	policy                the policy, as it was given
//	receipt.tlog-proof    the latest statement with its receipt
//	frontier.json         where the anchored records end; a cache that is checked before use
//	retired/              the keys and last receipts of earlier series
//
// The log is the only source of truth, so nothing is written before a statement
// is sent. After a lost answer or a crash, the next statement is refused as not
// following the latest, and the install looks that up and builds on it. For the
// same reason anchoring goes on, with a warning, while the folder cannot be written.
//
// An error that is an [oatr.Fault] is an alarm: the chain cannot be anchored
// until somebody acts. One that wraps [client.ErrUnreachable] may pass unaided.
package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// ErrNotInitialised means that the state folder holds no install.
var ErrNotInitialised = errors.New("not initialised")

// An Install is a home and its state folder. Any number of processes may use
// one at a time: each operation locks the state and reads it afresh.
type Install struct {
	// RetryFor is how long Submit and Close keep trying a log that is away or busy. With zero they try once.
	RetryFor time.Duration
	// Progress, if set, is told how many of the chain's bytes have been read.
	Progress func(done, total int64)

	home   string
	store  store
	config config
	policy *policy.Policy
}

// Open opens the install of a home. An empty state means HOME/anchor. It needs no key and takes no lock.
func Open(home, state string) (*Install, error) {
	return (&Install{home: home, store: newStore(home, state)}).reload()
}

// reload returns a copy of the install with the settings and policy that are on disk now.
func (in *Install) reload() (*Install, error) {
	fresh := *in
	var err error
	if fresh.config, err = in.store.readConfig(); err == nil {
		fresh.policy, err = in.store.readPolicy()
	}
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(in.home); err != nil {
			return nil, fmt.Errorf(`%s does not exist, so it is %w; check the path, or run "anchorlog init" on it`, in.home, ErrNotInitialised)
		}
		return nil, fmt.Errorf(`%s is %w (%w); run "anchorlog init" on it, which keeps any key that is there, or give the --state that init was given`, in.home, ErrNotInitialised, err)
	}
	if err != nil {
		return nil, err
	}
	return &fresh, nil
}

// Home returns the home, as it was named.
func (in *Install) Home() string { return in.home }

// ID returns the install's id.
func (in *Install) ID() anchor.ID { return in.config.ID }

// RetiredIDs returns the ids of the series that came before this one in the state
// folder. Anybody who can write there can change the answer: an auditor needs a roster.
func (in *Install) RetiredIDs() ([]anchor.ID, error) {
	entries, err := os.ReadDir(in.store.path(retiredDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []anchor.ID
	for _, e := range entries {
		name, _, _ := strings.Cut(e.Name(), ".")
		if id, err := anchor.ParseID(name); err == nil && id != in.ID() && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Policy returns the policy that Init kept.
func (in *Install) Policy() *policy.Policy { return in.policy }

// Plain reports whether the install anchors a plain log, with no seal and no links.
func (in *Install) Plain() bool { return in.config.File != "" }

// ChainPath returns the file whose lines are anchored.
func (in *Install) ChainPath() string {
	switch {
	case !in.Plain():
		return filepath.Join(in.home, oatr.ChainFile)
	case filepath.IsAbs(in.config.File):
		return in.config.File
	}
	return filepath.Join(in.home, filepath.FromSlash(in.config.File))
}

// ReceiptPath returns the file that holds the latest receipt, once there is one.
func (in *Install) ReceiptPath() string { return in.store.path(receiptFile) }

// A Status says how far an install has got.
type Status struct {
	ID  anchor.ID `json:"install"`
	Log string    `json:"log,omitempty"`
	// Records counts the sealed records, or a plain log's complete lines. Anchored
	// of them are in the latest statement, and Added of those are new in this call.
	Records  uint64 `json:"records"`
	Anchored uint64 `json:"anchored"`
	Added    uint64 `json:"added"`
	// Unsealed counts the records after the sealed ones that no recorder is busy sealing.
	// They cannot be anchored until one does.
	Unsealed uint64 `json:"unsealed,omitempty"`
	// Index is the latest statement's place in the log, and Time is its receipt's. Either may be missing.
	Index *uint64   `json:"index,omitempty"`
	Time  time.Time `json:"anchoredAt,omitzero"`
	// Logged says that this call made that statement.
	Logged  bool `json:"logged"`
	Closed  bool `json:"closed"`
	Private bool `json:"private"`
	// Checked says which checks were made: the seal's HMAC, every record and
	// not only the new ones, and the log's word on which statement is the latest.
	Checked struct {
		HMAC       bool `json:"hmac"`
		WholeChain bool `json:"wholeChain"`
		Log        bool `json:"log"`
	} `json:"checked"`
	// Warnings are things to know that do not stop anchoring, such as a broken-link.
	Warnings []*oatr.Fault `json:"-"`
}

func (s *Status) warn(reason string, line uint64, format string, args ...any) {
	s.Warnings = append(s.Warnings, &oatr.Fault{Reason: reason, Line: line, Detail: fmt.Sprintf(format, args...)})
}

func alarm(reason, format string, args ...any) error {
	return &oatr.Fault{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func isAlarm(err error) bool {
	_, ok := errors.AsType[*oatr.Fault](err)
	return ok
}
