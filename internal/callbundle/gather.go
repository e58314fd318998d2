package callbundle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/internal/callhome"
	"github.com/anchorlog/anchorlog/internal/callimport"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/evidence/callfile"
	"github.com/anchorlog/anchorlog/internal/fleet/keeper"
)

// This file turns what the maker has into packs, documents and sources of payloads.

// takeFleets packs the fleets that are folders, and proves both rosters. How recent those are is judged in the finished file.
func (m *maker) takeFleets(ctx context.Context) error {
	for i, named := range m.Fleets {
		if evidence.SeemsZip(named.Path) {
			continue
		}
		folder, err := keeper.OpenReader(named.Path, m.Policy, m.Client)
		if err != nil {
			return err
		}
		m.Fleets[i].Path = m.tempName()
		report, written, err := folder.Pack(ctx, m.Fleets[i].Path, nil)
		if err := packError(named.Path, report, written, err); err != nil {
			return err
		}
	}
	for _, pf := range callimport.GroupFleets(m.Fleets, anyAge) {
		s, err := m.proveSide(ctx, pf, true)
		if err != nil {
			return fmt.Errorf("the fleet of %s: %w", pf.DID, err)
		}
		m.sides = append(m.sides, s)
		// The packs of one party may have been named in another order than its fleets.
		for _, chain := range s.proved.Chains {
			m.fleetPacks[chain.ID] = chain.Path
		}
	}
	m.owed = owedKeys(m.sides)
	return nil
}

// packError says why no pack was made of path, or is nil if one was.
func packError(path string, report *audit.Report, written bool, err error) error {
	if err != nil || written {
		return err
	}
	return fmt.Errorf("%w: %s could not be packed: %s", client.ErrUnreachable, path, report.Findings[0].Detail)
}

// takePath takes a home, a pack, a bundle or a folder of payloads.
func (m *maker) takePath(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir() && evidence.IsHome(path):
		return m.takeHomes(ctx, path)
	case info.IsDir():
		return m.takePayloads(path)
	}
	file, err := callfile.Open(path)
	if errors.Is(err, callfile.ErrOtherFile) {
		return m.takePack(path, path)
	}
	if err != nil {
		return err
	}
	m.opened = append(m.opened, file)
	return m.takeBundle(file, path)
}

func (m *maker) takePayloads(path string) error {
	errFound := errors.New("found")
	err := a2a.Payloads(path).Walk(func(string, time.Time) error { return errFound })
	if !errors.Is(err, errFound) {
		return cmp.Or(err, fmt.Errorf("%s is not a home, a store or a home's folder of payloads; name a pack by its zip", path))
	}
	m.addFolder(a2a.Payloads(path))
	return nil
}

func (m *maker) addFolder(payloads a2a.Payloads) {
	m.payloads = append(m.payloads, func(_ context.Context, _, hash string) ([]byte, error) { return payloads.Get(hash) })
}

// takeHomes takes a home, and those that a proxy keeps in it for each counterparty. Those for others are not worth a warning each.
func (m *maker) takeHomes(ctx context.Context, top string) error {
	homes := []string{top}
	peers, _ := os.ReadDir(filepath.Join(top, callhome.PeersDir)) // most homes have none
	for _, peer := range peers {
		home := filepath.Join(top, callhome.PeersDir, peer.Name())
		if peer.IsDir() && evidence.IsHome(home) {
			homes = append(homes, home)
		}
	}
	for _, home := range homes {
		in, err := install.Open(home, "")
		if err != nil {
			return err
		}
		retired, err := in.RetiredIDs()
		if err != nil {
			return err
		}
		ids := append(retired, in.ID())
		if len(homes) > 1 && !m.isOwed(ids) {
			continue
		}
		if err := m.takeHome(ctx, home, ids); err != nil {
			return err
		}
	}
	return nil
}

// isOwed reports whether a call between the two could belong in the chain with those keys.
func (m *maker) isOwed(ids []anchor.ID) bool {
	return slices.ContainsFunc(ids, func(id anchor.ID) bool { return m.owed[id] != nil })
}

// takeHome packs a home with the grace period on both sides of the period, so that no call at an edge loses one of its records.
func (m *maker) takeHome(ctx context.Context, home string, ids []anchor.ID) error {
	if !m.wants(ids, home) {
		return nil
	}
	opts := audit.Options{Policy: m.Policy, Client: m.Client, AsOf: anyAge, Until: m.due()}
	if !m.Since.IsZero() {
		opts.Since = m.Since.Add(-m.grace())
	}
	out := m.tempName()
	report, written, err := audit.Pack(ctx, out, home, ids, opts)
	if err := packError(home, report, written, err); err != nil {
		return err
	}
	m.addFolder(a2a.HomePayloads(home))
	// A party's DID document may be in its chain before the period.
	if err := eachLine(home, m.takeDocumentIn); err != nil {
		return err
	}
	return m.takePack(out, home)
}

// takePack takes the pack at path if it belongs in the file. origin says where it came from.
func (m *maker) takePack(path, origin string) error {
	ids, isPack, err := audit.PackInstalls(path)
	if err != nil {
		return err
	}
	if !isPack {
		return fmt.Errorf("%s is not a pack or a bundle", origin)
	}
	if !m.wants(ids, origin) {
		return nil
	}
	m.packs = append(m.packs, path)
	return m.checkPrivacy(path, origin)
}

// wants reports whether the chain with those keys belongs in the file, and warns if not.
func (m *maker) wants(ids []anchor.ID, origin string) bool {
	isForPair := func(id anchor.ID) bool { return m.owed[id] != nil && m.owed[id].With != "" }
	switch {
	case slices.ContainsFunc(ids, isForPair):
		return true
	case !m.isOwed(ids):
		m.Warnf("%s is left out, as no fleet enrols it for calls between these two", origin)
		return false
	case !m.RevealOthers:
		m.Warnf("%s is left out, as it is a general chain, which may hold calls with others", origin)
	}
	return m.RevealOthers
}

func (m *maker) takeBundle(file *callfile.File, origin string) error {
	for _, hash := range file.Keys(callfile.Chains) {
		path := m.tempName()
		if err := file.Save(callfile.Chains, hash, path); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
		if err := m.takePack(path, "a pack in "+origin); err != nil {
			return err
		}
	}
	for _, hash := range file.Keys(callfile.Documents) {
		source, err := file.Read(callfile.Documents, hash, a2a.MaxDocumentSize)
		if err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
		m.takeDocument(source)
	}
	m.payloads = append(m.payloads, func(_ context.Context, _, hash string) ([]byte, error) {
		return file.Read(callfile.Payloads, hash, a2a.MaxPayloadSize)
	})
	return nil
}

// takeStore takes the packs as the store has them. It cannot cut those to the period, as only a home keeps the lookups for that.
func (m *maker) takeStore(ctx context.Context, from Store) error {
	m.payloads = append(m.payloads, from.Payload)
	for _, party := range m.parties() {
		paths, err := from.Export(ctx, party, m.tempName())
		// A server gives a party only its own chains.
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		for _, path := range paths {
			if err := m.takeExported(path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *maker) takeExported(path string) error {
	if strings.HasSuffix(path, ".json") {
		source, err := os.ReadFile(path)
		m.takeDocument(source)
		return err
	}
	// A store has chains for many counterparties, which are not worth a warning each.
	ids, _, err := audit.PackInstalls(path)
	if err != nil || !m.isOwed(ids) {
		return err
	}
	return m.takePack(path, "the store's pack "+filepath.Base(path))
}

// takeDocument keeps a DID document if it is one of the two parties'.
func (m *maker) takeDocument(source []byte) {
	doc, err := a2a.ParseDocument(source)
	if err == nil && slices.Contains(m.parties(), doc.DID) {
		m.documents[string(source)] = true
	}
}

func (m *maker) takeDocumentIn(line []byte) {
	if !bytes.Contains(line, []byte(callwire.DocumentEvent)) {
		return
	}
	note := parseNote(line)
	if note.Event == callwire.DocumentEvent {
		m.takeDocument(note.Detail.Source)
	}
}
