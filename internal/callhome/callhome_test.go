package callhome

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const (
	webDID   = "did:web:a.example"
	webKeyID = webDID + "#key-1"
)

var right, wrong = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, 32)), ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, 32))

func siteIsDown(context.Context, string) (*a2a.Document, error) { return nil, errors.New("down") }

func siteListsRightKey(context.Context, string) (*a2a.Document, error) {
	return a2a.ParseDocument(fmt.Appendf(nil, `{"id":%q,"assertionMethod":[{"id":%q,"controller":%[1]q,"type":"Multikey","publicKeyMultibase":%[3]q}]}`,
		webDID, webKeyID, strings.TrimPrefix(Signer{Key: right}.keyDID(), "did:key:")))
}

// record does what a command does, and returns the first error.
func record(t *testing.T, home string, s Signer) error {
	s.Warnf = t.Logf
	doc, err := s.Check(t.Context(), home)
	if err != nil {
		return err
	}
	rec, err := a2a.NewRecorder(home, s.Key, a2a.RecorderOptions{KeyID: s.KeyID, Document: doc})
	if err != nil {
		return err
	}
	hash, _ := a2a.HashPayload(nil)
	return rec.Append(t.Context(), a2a.Caller, &a2a.Record{
		CallID: "c", CalleeDID: "did:web:b.example", CalleeNetworkID: "n", Capability: "pay", CapabilityVersion: "1",
		PactReference: hash, PactVersion: "1", InputHash: hash, AttestationFingerprint: hash, PayloadStorageRef: "none",
		RequestSentAt: time.Now(), Status: a2a.StatusError, ErrorCode: "unreachable",
	})
}

func TestOnlyTheHomesPartyRecords(t *testing.T) {
	web := func(key ed25519.PrivateKey, resolve func(context.Context, string) (*a2a.Document, error)) Signer {
		return Signer{Key: key, KeyID: webKeyID, Resolve: resolve}
	}
	stray := Signer{Key: wrong, DID: Signer{Key: wrong}.keyDID()}
	for name, c := range map[string]struct {
		before  []Signer
		next    Signer
		refusal string
	}{
		"a forgotten key id":           {[]Signer{web(right, siteIsDown)}, Signer{Key: right}, "are those of " + webDID},
		"a wrong first key":            {nil, web(wrong, siteListsRightKey), "has another key"},
		"a wrong key, with no site":    {[]Signer{web(right, siteIsDown)}, web(wrong, siteIsDown), "another key signed"},
		"the same key, with no site":   {[]Signer{web(right, siteListsRightKey)}, web(right, siteIsDown), ""},
		"a key that the site replaced": {[]Signer{web(wrong, siteIsDown)}, web(right, siteListsRightKey), ""},
		"the right key after a stray":  {[]Signer{{Key: right}, stray}, Signer{Key: right}, ""},
		"the stray key again":          {[]Signer{{Key: right}, stray}, Signer{Key: wrong}, "are those of"},
	} {
		home := t.TempDir()
		for _, s := range c.before {
			if err := record(t, home, s); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		before, _ := os.ReadFile(filepath.Join(home, oatr.ChainFile))
		err := record(t, home, c.next)
		after, _ := os.ReadFile(filepath.Join(home, oatr.ChainFile))
		if (err != nil) != (c.refusal != "") || err != nil && (!strings.Contains(err.Error(), c.refusal) || !bytes.Equal(before, after)) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
	}
}

func TestTheDocumentIsAnchoredAndOtherEventsHideNoParty(t *testing.T) {
	home := t.TempDir()
	if err := record(t, home, Signer{Key: right, KeyID: webKeyID, Resolve: siteListsRightKey}); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(home, oatr.ChainFile)
	chain, _ := os.ReadFile(path)
	if !bytes.Contains(chain, []byte(`"a2a.document"`)) {
		t.Error("the chain lacks the document")
	}
	others := bytes.Repeat([]byte(`{"event":"other"}`+"\n"), firstWindow)
	if err := os.WriteFile(path, append(chain, others...), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := (Signer{Key: right}).Check(t.Context(), home); err == nil {
		t.Error("a forgotten key id passed")
	}
}

func TestAFolderWithOnlyPatternsCanBecomeAHome(t *testing.T) {
	for name, isHome := range map[string]bool{"redaction-patterns.txt": true, "notes.txt": false} {
		home := t.TempDir()
		if err := os.WriteFile(filepath.Join(home, name), []byte("id = id-\\d+\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := CheckFolder(home, "", false); (err == nil) != isHome {
			t.Errorf("a folder with only %s: %v", name, err)
		}
	}
}
