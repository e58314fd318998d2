package callbundle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/evidence/callfile"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// anyAge makes an audit accept old evidence.
var anyAge = time.Unix(1, 0)

// A Store is a store's folder or its server.
type Store interface {
	Export(ctx context.Context, party, dir string) ([]string, error)
	Payload(ctx context.Context, callID, hash string) ([]byte, error)
}

// Sources are what a bundle is made from.
type Sources struct {
	Stores []Store
	// Paths are homes, packs, other bundles and folders of payloads.
	Paths []string
	// RevealOthers lets in general chains, and any chain that holds records about calls with others. Their payloads stay out.
	RevealOthers bool
	// Warnf is told of what is left out or revealed. It must be set.
	Warnf func(format string, args ...any)
}

// Made says what a new bundle holds. Its verdict is about what the file lacks, and not about the calls.
type Made struct {
	store.Verdict
	Bundle   Scope `json:"bundle"`
	Calls    int   `json:"calls"`
	Packs    int   `json:"packs"`
	Payloads int   `json:"payloads"`
}

// A maker gathers what goes into one bundle.
type maker struct {
	Terms
	Sources
	// dir is temporary, and temps counts the names that are taken in it.
	dir    string
	temps  int
	opened []*callfile.File

	sides []*side
	owed  map[anchor.ID]*roster.Key
	// fleetPacks and packs have paths, and documents has sources.
	fleetPacks map[anchor.ID]string
	packs      []string
	documents  map[string]bool
	// payloads are the places in which to look for one.
	payloads []func(ctx context.Context, callID, hash string) ([]byte, error)
}

// Make writes a bundle to out, even if that is not complete. Packing a home or a fleet's folder needs the logs.
func Make(ctx context.Context, out string, terms Terms, from Sources) (*Made, error) {
	if err := terms.Validate(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "anchorlog-bundle-")
	if err != nil {
		return nil, err
	}
	terms.Fleets = slices.Clone(terms.Fleets)
	m := &maker{Terms: terms, Sources: from, dir: dir, fleetPacks: map[anchor.ID]string{}, documents: map[string]bool{}}
	defer m.close()
	if err := m.gather(ctx); err != nil {
		return nil, err
	}

	// A draft without payloads is opened as an arbiter would, which tells the calls whose payloads belong in the file.
	draft := m.tempName()
	if err := m.write(ctx, draft, nil); err != nil {
		return nil, err
	}
	drafted, err := callfile.Open(draft)
	if err != nil {
		return nil, err
	}
	defer drafted.Close()
	c, err := Open(ctx, drafted, m.Terms)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := m.write(ctx, out, c.calls); err != nil {
		return nil, err
	}
	written, err := callfile.Open(out)
	if err != nil {
		return nil, err
	}
	defer written.Close()
	c.file = written
	lacking, _ := c.judgePayloads(ctx, c.calls)
	made := &Made{Verdict: verdictOf(c.standing), Bundle: c.Scope(), Calls: len(c.calls)}
	made.Merge(limited(lacking, store.DefaultLimit))
	made.Packs = len(written.Keys(callfile.Chains))
	made.Payloads = len(written.Keys(callfile.Payloads))
	return made, ctx.Err()
}

func (m *maker) close() {
	for _, file := range m.opened {
		file.Close()
	}
	_ = os.RemoveAll(m.dir)
}

func (m *maker) tempName() string {
	m.temps++
	return filepath.Join(m.dir, strconv.Itoa(m.temps))
}

func (m *maker) gather(ctx context.Context) error {
	if err := m.takeFleets(ctx); err != nil {
		return err
	}
	for _, path := range m.Paths {
		if err := m.takePath(ctx, path); err != nil {
			return err
		}
	}
	for _, from := range m.Stores {
		if err := m.takeStore(ctx, from); err != nil {
			return err
		}
	}
	for _, doc := range m.Documents {
		m.takeDocument(doc.Source)
	}
	// The file is judged as by an arbiter, who does not take the maker's word for a document.
	m.Documents = nil
	return nil
}

// write writes all that was gathered, and the payloads of some calls.
func (m *maker) write(ctx context.Context, path string, calls []indexedCall) error {
	return durable.Write(path, 0o600, func(out io.Writer) error {
		w, err := callfile.NewWriter(out, callfile.Manifest{Parties: m.parties(), Since: m.Since.UTC(), Until: m.Until.UTC()})
		if err != nil {
			return err
		}
		if err := m.addEvidence(w); err != nil {
			return err
		}
		if err := m.addPayloads(ctx, w, calls); err != nil {
			return err
		}
		return w.Finish()
	})
}

func (m *maker) addEvidence(w *callfile.Writer) error {
	for _, named := range m.Fleets {
		if err := w.AddFile(callfile.Fleets, named.ID.String(), m.fleetPacks[named.ID]); err != nil {
			return err
		}
	}
	for _, path := range m.packs {
		if err := w.AddFile(callfile.Chains, "", path); err != nil {
			return err
		}
	}
	for _, source := range slices.Sorted(maps.Keys(m.documents)) {
		if err := w.Add(callfile.Documents, []byte(source)); err != nil {
			return err
		}
	}
	return nil
}

func (m *maker) addPayloads(ctx context.Context, w *callfile.Writer, calls []indexedCall) error {
	added := map[string]bool{}
	for _, call := range calls {
		for _, part := range call.parts {
			if added[part.hash] {
				continue
			}
			content, err := m.findPayload(ctx, call.id, part)
			if err != nil {
				return err
			}
			if content == nil {
				continue
			}
			added[part.hash] = true
			if err := w.Add(callfile.Payloads, content); err != nil {
				return err
			}
		}
	}
	return nil
}

// findPayload returns nil if no source has a good copy.
func (m *maker) findPayload(ctx context.Context, callID string, part namedPart) ([]byte, error) {
	for _, get := range m.payloads {
		content, err := get(ctx, callID, part.hash)
		if err == nil && fmt.Sprintf("%x", sha256.Sum256(content)) == part.hash {
			return content, nil
		}
		if errors.Is(err, client.ErrUnreachable) {
			return nil, err
		}
	}
	return nil, ctx.Err()
}
