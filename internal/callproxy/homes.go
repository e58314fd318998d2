package callproxy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/internal/callhome"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

const (
	// peerFile, in a counterparty's home, has the DID. It is written last, so a home without it has never been used.
	peerFile = "peer"
	// enrolFile, in callhome.PeersDir, has a line of input to "fleet enrol" for each home.
	enrolFile = "enrol.txt"
	lockFile  = ".lock"

	maxPeerFile = 1 << 10
	lockWait    = 30 * time.Second
	// rescanEvery is how often a proxy looks for homes that another has made, to anchor them and to take over after a crash.
	rescanEvery = 5 * time.Second
)

// homes holds the party's recorders: that of the home itself, and those of its counterparties' homes.
type homes struct {
	opts *Options
	main *a2a.Recorder
	dir  string
	// isPerPeer says that calls go to the counterparties' homes.
	isPerPeer bool
	// added gets a signal when there is another install.
	added chan struct{}

	// opening lets one home be made or opened at a time. Calls to those that are open do not wait for it.
	opening sync.Mutex
	// mu guards the fields below.
	mu     sync.Mutex
	byPeer map[string]*a2a.Recorder
	// all starts with the install of the home itself, and only grows. It is empty if the proxy needs no install.
	all []*install.Install
}

func openHomes(opts *Options) (*homes, error) {
	h := &homes{
		opts:   opts,
		dir:    filepath.Join(opts.Home, callhome.PeersDir),
		added:  make(chan struct{}, 1),
		byPeer: map[string]*a2a.Recorder{},
	}
	// A flag that is forgotten must not send calls to a chain that nobody enrolled, or leave a crash's notes unread.
	_, err := os.Stat(filepath.Join(h.dir, lockFile))
	h.isPerPeer = opts.ChainPerPeer || err == nil
	if h.isPerPeer || opts.Watch != nil {
		own, err := install.Open(opts.Home, "")
		if err != nil {
			return nil, err
		}
		h.all = append(h.all, own)
	}
	h.main, err = a2a.NewRecorder(opts.Home, opts.Key, opts.Recorder)
	if err != nil {
		return nil, err
	}
	if h.isPerPeer {
		err = h.openAll()
	}
	if err != nil {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

// openAll opens the homes that exist, and makes those that can be foreseen, so that they can be enrolled before any call.
func (h *homes) openAll() error {
	if err := durable.MkdirAll(h.dir, 0o700); err != nil {
		return err
	}
	if err := h.openNew(); err != nil {
		return err
	}
	foreseen := slices.Concat(h.opts.Peers, h.opts.UnprovenPeers)
	if h.opts.Role == a2a.Callee && !h.opts.RequireProof {
		foreseen = append(foreseen, callwire.Anonymous)
	}
	for _, peer := range foreseen {
		if _, err := h.recorderFor(peer); err != nil {
			return err
		}
	}
	return h.locked(h.writeEnrolments)
}

func (h *homes) homeOf(peer string) string { return filepath.Join(h.dir, shortHash(peer)) }

func (h *homes) opened(peer string) *a2a.Recorder {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byPeer[peer]
}

func (h *homes) installs() []*install.Install {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.all)
}

// recorderFor returns the recorder of the calls with a counterparty, and makes its home if need be.
func (h *homes) recorderFor(peer string) (*a2a.Recorder, error) {
	if !h.isPerPeer {
		return h.main, nil
	}
	if rec := h.opened(peer); rec != nil {
		return rec, nil
	}
	h.opening.Lock()
	defer h.opening.Unlock()
	if err := h.locked(func() error { return h.create(peer) }); err != nil {
		return nil, err
	}
	return h.open(peer)
}

// locked keeps other processes from making a home, or listing them, at the same time.
func (h *homes) locked(do func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	unlock, err := durable.Lock(ctx, filepath.Join(h.dir, lockFile))
	if err != nil {
		return err
	}
	defer unlock()
	return do()
}

// peers returns the counterparties that have homes.
func (h *homes) peers() ([]string, error) {
	entries, err := os.ReadDir(h.dir)
	if err != nil {
		return nil, err
	}
	var peers []string
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			continue
		}
		path := filepath.Join(h.dir, entry.Name(), peerFile)
		text, err := durable.ReadFile(path, maxPeerFile)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		peer := strings.TrimSpace(string(text))
		if shortHash(peer) != entry.Name() {
			return nil, fmt.Errorf("%s is not that of its folder; undo the change to it or to the folder's name, or move the folder away", path)
		}
		peers = append(peers, peer)
	}
	return peers, nil
}

// create makes a counterparty's home, unless it has one. A crash leaves a folder without peerFile, which the next try completes.
func (h *homes) create(peer string) error {
	peers, err := h.peers()
	if err != nil || slices.Contains(peers, peer) {
		return err
	}
	isStranger := func(did string) bool { return did != callwire.Anonymous && !h.opts.isNamed(did) }
	strangers := len(slices.DeleteFunc(peers, func(did string) bool { return !isStranger(did) }))
	// A caller's one callee is the operator's choice, and strangers must not be able to keep it out.
	if h.opts.Role == a2a.Callee && isStranger(peer) && strangers >= h.opts.MaxPeers {
		return fmt.Errorf("%s gets no chain, as %s has %d for counterparties that were not named, the limit; "+
			"name it as a peer, or raise the limit", peer, h.dir, strangers)
	}

	in, err := h.initLikeOwn(h.homeOf(peer))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(in.Home(), peerFile), []byte(peer+"\n"), 0o600); err != nil {
		return err
	}
	slog.Warn("a counterparty has a new chain; enrol it now, or its calls will seem to be denied",
		"peer", peer, "install", in.ID().String(), "list", filepath.Join(h.dir, enrolFile))
	return h.writeEnrolments()
}

// initLikeOwn gives a counterparty's install the policy and the privacy of the party's own.
func (h *homes) initLikeOwn(home string) (*install.Install, error) {
	config, policy, err := statedir.Of(h.opts.Home, "").Load()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	return install.Init(ctx, home, policy, install.InitOptions{Private: config.Private})
}

// writeEnrolments lists every home. The fleet's key is not here, so somebody has to take the list to it.
func (h *homes) writeEnrolments() error {
	peers, err := h.peers()
	if err != nil {
		return err
	}
	var lines []byte
	for _, peer := range peers {
		in, err := install.Open(h.homeOf(peer), "")
		if err != nil {
			return err
		}
		lines = fmt.Appendf(lines, "%s %s --did %s --with %s\n", in.ID(), h.machineName(), h.main.DID(), peer)
	}
	return durable.WriteFile(filepath.Join(h.dir, enrolFile), lines, 0o600)
}

// machineName tells this home from the party's others in a fleet. A host's name would not do, as a container's changes.
func (h *homes) machineName() string { return fmt.Sprintf("proxy-%.8s", h.installs()[0].ID()) }

// openNew opens the homes that are not open yet.
func (h *homes) openNew() error {
	if !h.isPerPeer {
		return nil
	}
	h.opening.Lock()
	defer h.opening.Unlock()
	peers, err := h.peers()
	for _, peer := range peers {
		_, openErr := h.open(peer)
		err = errors.Join(err, openErr)
	}
	return err
}

// spreadPolicy gives the counterparties' installs the policy of the party's own, if that has changed.
func (h *homes) spreadPolicy() (err error) {
	for _, in := range h.installs() {
		if !isSamePolicy(h.opts.Home, in.Home()) {
			_, initErr := h.initLikeOwn(in.Home())
			err = errors.Join(err, initErr)
		}
	}
	return err
}

// open opens a home that exists, unless it is open. The caller holds h.opening.
func (h *homes) open(peer string) (*a2a.Recorder, error) {
	if rec := h.opened(peer); rec != nil {
		return rec, nil
	}
	in, err := install.Open(h.homeOf(peer), "")
	if err != nil {
		return nil, err
	}
	rec, err := a2a.NewRecorder(in.Home(), h.opts.Key, h.opts.Recorder)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byPeer[peer] = rec
	h.all = append(h.all, in)
	select {
	case h.added <- struct{}{}:
	default:
	}
	return rec, nil
}

func isSamePolicy(home, other string) bool {
	const maxPolicySize = 1 << 20
	one, _ := durable.ReadFile(statedir.Of(home, "").File(statedir.PolicyFile), maxPolicySize)
	two, _ := durable.ReadFile(statedir.Of(other, "").File(statedir.PolicyFile), maxPolicySize)
	return slices.Equal(one, two)
}

// close returns when every call that has ended is recorded.
func (h *homes) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.main.Close()
	for _, rec := range h.byPeer {
		err = errors.Join(err, rec.Close())
	}
	return err
}
