package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// ErrNotInitialised means that the state folder holds no install.
var ErrNotInitialised = errors.New("not initialised")

// An Install is a home and its state folder. Any number of processes may use
// one at a time: each operation locks the state and reads it afresh.
type Install struct {
	// RetryFor is how long Submit and Close keep trying a log that is away or busy. With zero they try once.
	RetryFor time.Duration
	// LookupInterval, unless zero, makes Submit keep a lookup from each log once in every such interval,
	// and Close keep one. A pack for a past period ends at one of them. See [DefaultLookupInterval].
	LookupInterval time.Duration
	// Progress, if set, is told how many of the chain's bytes have been read.
	Progress func(done, total int64)

	home  string
	state statedir.Dir
	// config and policy are what the state folder held when the install was opened.
	config statedir.Config
	policy *policy.Policy
	// lastGoodPolicy is set only under Watch, and takes the place of reading the policy.
	lastGoodPolicy func() *policy.Policy
}

// Open opens the install of a home. An empty state means HOME/anchor. It needs no key and takes no lock.
func Open(home, state string) (*Install, error) {
	in := &Install{home: home, state: statedir.Of(home, state)}
	return in.reload()
}

// reload returns a copy of the install with the settings and policy that are on disk now.
func (in *Install) reload() (*Install, error) {
	config, p, err := in.load()
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%s is a file, such as a pack, and not an install's folder", in.home)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, in.notInitialised(err)
	}
	if err != nil {
		return nil, err
	}
	fresh := *in
	fresh.config = config
	fresh.policy = p
	return &fresh, nil
}

func (in *Install) notInitialised(cause error) error {
	if _, err := os.Stat(in.home); err != nil {
		return remedy.Errorf(remedy.HomeMissing, "%s does not exist, so it is %w", in.home, ErrNotInitialised)
	}
	return remedy.Errorf(remedy.NotInitialised, "%s is %w (%w)", in.home, ErrNotInitialised, cause)
}

// source returns where the install's records are.
func (in *Install) source() source.Source { return in.config.Source(in.home) }

// Home returns the home, as it was named.
func (in *Install) Home() string { return in.home }

// ID returns the install's id.
func (in *Install) ID() anchor.ID { return in.config.ID }

// Policy returns the policy that Init kept.
func (in *Install) Policy() *policy.Policy { return in.policy }

// Plain reports whether the install anchors a plain log, with no seal and no links.
func (in *Install) Plain() bool { return !in.source().Sealed() }

// ChainPath returns the file whose lines are anchored.
func (in *Install) ChainPath() string { return in.source().Path() }

// ReceiptPath returns the file that holds the latest receipt, once there is one.
func (in *Install) ReceiptPath() string { return in.state.File(statedir.ReceiptFile) }
