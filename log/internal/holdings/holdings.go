// Package holdings finds out what a log's witnesses hold of it, for a restore.
//
// When a log dies under load, its witnesses may hold checkpoints of different sizes. The
// restored log must extend every one of them, or its next checkpoint would be a fork. So all
// are asked ([Witnesses.Survey]), and the leaves come from those that keep them (source.go).
package holdings

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/sumdb/note"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// Witnesses are those that a restore asks.
type Witnesses struct {
	policy *policy.Policy
	all    []*witness // those that were named by URL come first
}

type witness struct {
	name   string         // in the policy, or else its host
	url    string         // without the origin's hash
	client *client.Client // reads from it as from a log
}

// New returns the witnesses at urls, and the policy's that have a URL and are not named in without.
func New(p *policy.Policy, origin string, urls, without []string, httpClient *http.Client) (*Witnesses, error) {
	log := p.Log(origin)
	if log == nil {
		return nil, remedy.Errorf(remedy.LogNotInPolicy, "the policy does not list the log %s", origin)
	}
	if log.End != nil {
		return nil, fmt.Errorf("by this history the log %s has ended, so it is not restored; serve an archive of it from a mirror", origin)
	}
	if err := checkCanDoWithout(p, without); err != nil {
		return nil, err
	}
	names := map[string]string{} // by URL
	urls = slices.Clone(urls)
	for _, w := range p.Witnesses {
		names[w.URL] = w.Name
		if w.URL != "" {
			urls = append(urls, w.URL)
		}
	}
	ws := &Witnesses{policy: p}
	hashPath := fmt.Sprintf("/%x", sha256.Sum256([]byte(origin)))
	for _, address := range urls {
		address = strings.TrimSuffix(strings.TrimRight(address, "/"), hashPath)
		seen := slices.ContainsFunc(ws.all, func(w *witness) bool { return w.url == address })
		if seen || slices.Contains(without, names[address]) {
			continue
		}
		own := *p.Today()
		own.Logs = []*policy.Log{{Origin: origin, URL: address + hashPath, Keys: log.Keys}}
		c, err := client.New(&own, own.Logs[0], client.Options{HTTP: httpClient})
		if err != nil {
			return nil, errors.New("a witness's URL starts with http:// or https://, and names a host")
		}
		parsed, _ := url.Parse(address) // the client has parsed it once
		ws.all = append(ws.all, &witness{name: cmp.Or(names[address], "at "+parsed.Redacted()), url: address, client: c})
	}
	return ws, nil
}

// checkCanDoWithout refuses to leave out witnesses whose cosignatures alone could have made a receipt.
func checkCanDoWithout(p *policy.Policy, names []string) error {
	var left []*policy.Witness
	for _, name := range names {
		i := slices.IndexFunc(p.Witnesses, func(w *policy.Witness) bool { return w.Name == name })
		if i < 0 {
			return fmt.Errorf("the policy has no witness %q; use the name that follows the word witness", name)
		}
		left = append(left, p.Witnesses[i])
	}
	if p.IsQuorum(left) && !p.IsQuorum(nil) {
		return fmt.Errorf("the witnesses to do without (%s) are a quorum, so only they may know of the last receipts; wait for one",
			strings.Join(names, ", "))
	}
	return nil
}

// A holding is the checkpoint that one witness holds. The log signed it.
type holding struct {
	*witness
	checkpoint *policy.Checkpoint
	// noLeaves is why it cannot serve the last leaf of that checkpoint, or nil if it can.
	noLeaves error
}

// Holdings are the answers of the witnesses that hold a checkpoint.
type Holdings struct {
	policy *policy.Policy
	all    []holding
}

// Survey asks every witness. It fails unless all answer.
func (ws *Witnesses) Survey(ctx context.Context) (*Holdings, error) {
	answers := make([]holding, len(ws.all))
	errs := make([]error, len(ws.all))
	var asking sync.WaitGroup
	for i, w := range ws.all {
		asking.Go(func() { answers[i], errs[i] = w.ask(ctx) })
	}
	asking.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	holdsNothing := func(h holding) bool { return h.checkpoint == nil }
	return &Holdings{policy: ws.policy, all: slices.DeleteFunc(answers, holdsNothing)}, nil
}

func (w *witness) ask(ctx context.Context) (holding, error) {
	checkpoint, err := w.client.Checkpoint(ctx)
	// It has cosigned nothing, or lacks this route. The log asks it in another way when it starts.
	if isNotFound(err) {
		return holding{}, nil
	}
	if err != nil {
		// The cause is not wrapped: a stranger's answer says nothing about the policy.
		return holding{}, remedy.Errorf(remedy.SilentWitness,
			"the witness %s may hold more than the others, and did not say (%s)", w.name, err.Error())
	}
	h := holding{witness: w, checkpoint: checkpoint}
	if checkpoint.Size > 0 {
		last := (checkpoint.Size - 1) / layout.EntryBundleWidth
		_, h.noLeaves = registry.NewTiles(w.client).Bundle(ctx, last, checkpoint.Size)
	}
	return h, nil
}

func isNotFound(err error) bool {
	problem, ok := errors.AsType[*client.Problem](err)
	return ok && problem.Status == http.StatusNotFound
}

func (hs *Holdings) keepers() []holding {
	return slices.DeleteFunc(slices.Clone(hs.all), func(h holding) bool { return h.noLeaves != nil })
}

func largest(holdings []holding) holding {
	return slices.MaxFunc(holdings, func(a, b holding) int { return cmp.Compare(a.checkpoint.Size, b.checkpoint.Size) })
}

// CheckKept makes sure, before anything is fetched, that somebody has the leaves of the largest
// tree. That is a keeping witness, or the log's own folder, which claims ownSize leaves.
func (hs *Holdings) CheckKept(ownSize uint64) error {
	if len(hs.all) == 0 {
		return errors.New("no witness shows a checkpoint of this log; check the URLs and the policy")
	}
	top := largest(hs.all)
	keepers := hs.keepers()
	if len(keepers) == 0 {
		return fmt.Errorf("no witness keeps this log's leaves (%s: %w); restore it from a monitor's mirror", top.name, top.noLeaves)
	}
	available := max(ownSize, largest(keepers).checkpoint.Size)
	if top.checkpoint.Size <= available {
		return nil
	}
	if !isNotFound(top.noLeaves) {
		return fmt.Errorf("the witness %s holds the largest tree, and did not send its leaves (%w); try again", top.name, top.noLeaves)
	}
	return fmt.Errorf("%w: the witness %s has cosigned %d leaves and does not keep them, and the others keep only %d. "+
		"Going on would fork the log, so nothing was changed; a monitor's mirror may have the rest",
		storage.ErrLostHistory, top.name, top.checkpoint.Size, available)
}

// Kept returns the largest checkpoint whose leaves are kept, with the cosignatures of
// all the witnesses that hold just that one. Call it only if CheckKept has passed.
func (hs *Holdings) Kept() *policy.Checkpoint {
	kept := largest(hs.keepers()).checkpoint
	keys := slices.Clone(kept.Log.Keys)
	for _, w := range hs.policy.Witnesses {
		keys = append(keys, w.Key)
	}
	merged := &note.Note{Text: kept.Text()}
	for _, h := range hs.all {
		n, err := note.Open(h.checkpoint.Note, note.VerifierList(keys...))
		if err != nil || n.Text != merged.Text {
			continue
		}
		for _, sig := range n.Sigs {
			sameKey := func(other note.Signature) bool { return other.Name == sig.Name && other.Hash == sig.Hash }
			if !slices.ContainsFunc(merged.Sigs, sameKey) {
				merged.Sigs = append(merged.Sigs, sig)
			}
		}
	}
	signed, err := note.Sign(merged)
	if err != nil {
		return kept
	}
	checkpoint, err := hs.policy.Open(signed)
	if err != nil {
		return kept
	}
	return checkpoint
}

// CheckHeldBy makes sure that a restored tree of size leaves extends what each
// witness held before, and that none has cosigned more since.
func (ws *Witnesses) CheckHeldBy(ctx context.Context, before *Holdings, restored registry.Source, size uint64) error {
	now, err := ws.Survey(ctx)
	if err != nil {
		return err
	}
	for _, h := range slices.Concat(before.all, now.all) {
		if h.checkpoint.Size > max(size, largest(before.all).checkpoint.Size) {
			return fmt.Errorf("the witness %s has cosigned more in the meantime, so nothing was changed; "+
				"make sure that the log runs nowhere, and restore again", h.name)
		}
		if h.checkpoint.Size > size {
			return fmt.Errorf("%w: the witness %s has cosigned %d leaves, and only %d could be restored. Nothing was changed",
				storage.ErrLostHistory, h.name, h.checkpoint.Size, size)
		}
		tree, err := registry.NewTiles(restored).Tree(ctx, h.checkpoint.Size, size)
		if err != nil {
			return err
		}
		if tree.Root() != h.checkpoint.Root {
			return fmt.Errorf("%w: the witness %s holds another history of its first %d leaves, which the log's key signed too. "+
				"Nothing was changed", storage.ErrLostHistory, h.name, h.checkpoint.Size)
		}
	}
	return nil
}
