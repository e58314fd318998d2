package callwire

import (
	"crypto/ed25519"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

var testKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

var testClaims = Claims{
	CallID: "c1", CallerDID: "did:web:buyer.example", CalleeDID: "did:web:seller.example",
	Request:   Request{Method: "POST", Path: "/tasks/t1:cancel"},
	InputHash: "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
	Time:      time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC),
}

const testKeyID = "did:web:buyer.example#key-1"

func TestTheSampleIsSignedAndReadAsEver(t *testing.T) {
	sample, err := os.ReadFile("testdata/sent.jws")
	if err != nil {
		t.Fatal(err)
	}
	compact, err := Sign(Sent, testClaims, testKey, testKeyID)
	if err != nil || compact != string(sample) {
		t.Fatalf("got %s, %v", compact, err)
	}
	proof, err := Parse(compact)
	if err != nil || proof.Claims != testClaims || !proof.SignedBy(anchor.IDOf(testKey)) {
		t.Fatalf("got %+v, %v", proof, err)
	}
	for i := range compact {
		damaged := []byte(compact)
		damaged[i] ^= 1
		proof, err := Parse(string(damaged))
		if err == nil && proof.SignedBy(anchor.IDOf(testKey)) {
			t.Errorf("damage at %d goes unseen", i)
		}
	}
}

func TestWhatIsNoProof(t *testing.T) {
	signed := func(header, payload string) string {
		start := encoding.EncodeToString([]byte(header)) + "." + encoding.EncodeToString([]byte(payload))
		return start + "." + encoding.EncodeToString(ed25519.Sign(testKey, []byte(start)))
	}
	const header = `{"alg":"EdDSA","kid":"did:web:a#k","typ":"anchorlog-sent+jws"}`
	const payload = `{"callerDid":"did:web:a","calleeDid":"did:web:b"}`
	if _, err := Parse(signed(header, payload)); err != nil {
		t.Fatal(err)
	}
	for name, compact := range map[string]string{
		"another algorithm":    signed(strings.Replace(header, "EdDSA", "none", 1), payload),
		"another type":         signed(strings.Replace(header, "anchorlog-sent+jws", "JWT", 1), payload),
		"the other side's key": signed(strings.Replace(header, "sent", "taken", 1), payload),
		"a critical extension": signed(strings.Replace(header, "{", `{"crit":["b64"],`, 1), payload),
		"a repeated member":    signed(header, strings.Replace(payload, "{", `{"calleeDid":"did:web:c",`, 1)),
		"a member by case":     signed(header, strings.Replace(payload, "}", `,"CALLEEDID":"did:web:c"}`, 1)),
		"too large":            signed(header, payload+strings.Repeat(" ", MaxProofSize)),
		"a line end":           signed(header, payload) + "\n",
		"padding":              signed(header, payload) + "==",
		"two parts":            "e30.e30",
	} {
		if _, err := Parse(compact); err == nil {
			t.Errorf("%s was taken", name)
		}
	}
}
