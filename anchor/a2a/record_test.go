package a2a

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gowebpki/jcs"
)

type testParty struct {
	key ed25519.PrivateKey
	did string
}

func newParty(seed byte) testParty {
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	return testParty{key, KeyDID(key.Public().(ed25519.PublicKey))}
}

var (
	alice, bob, carol = newParty(1), newParty(2), newParty(3)
	noon              = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func hashOf(s string) string { return hashBytes([]byte(s)) }

// draft is one side's record of a call from alice to bob that went well, without its number.
func draft(role Role) *Record {
	r := &Record{
		CallID: "c1", CallerDID: alice.did, CalleeDID: bob.did, CallerNetworkID: "n", CalleeNetworkID: "n",
		Capability: "pay", CapabilityVersion: "1", PactReference: hashOf("pact"), PactVersion: "1",
		InputHash: hashOf("in"), OutputHash: hashOf("out"), PayloadStorageRef: "payloads/", AttestationFingerprint: hashOf(""), Status: StatusSuccess,
	}
	if role == Caller {
		r.RequestSentAt, r.ResponseReceivedAt = noon, noon.Add(3*time.Second)
	} else {
		r.RequestReceivedAt, r.ResponseSentAt = noon.Add(time.Second), noon.Add(2*time.Second)
	}
	return r
}

func signed(role Role, p testParty, edits ...func(*Record)) *Record {
	r := draft(role)
	if role == Caller {
		r.CallerSequence = 1
	} else {
		r.CalleeSequence = 1
	}
	for _, edit := range edits {
		edit(r)
	}
	return must(r, r.Sign(p.key, p.did, noon))
}

func vectors(t *testing.T, name string) string {
	dir := os.Getenv("ANCHORLOG_VECTORS")
	if dir == "" {
		t.Skip("ANCHORLOG_VECTORS is not set")
	}
	return filepath.Join(dir, name)
}

func members(r *Record) map[string]json.RawMessage {
	var m map[string]json.RawMessage
	return *must(&m, json.Unmarshal(r.Bytes(), &m))
}

// The signature is checked here as another implementation would, from the format's description.
func TestSignatureCoversAllButThreeFields(t *testing.T) {
	r := signed(Caller, alice, func(r *Record) {
		r.ParentCallID, r.SessionID, r.GatewayVersion, r.ErrorDetail = "p", "<é\u2028>", "2", `"`
		r.DisputeFlag = &Dispute{RaisedBy: bob.did, Reason: "wrong address"}
		r.Extensions = map[string]json.RawMessage{"x": json.RawMessage(`{"signature":"` + placeholder + `", "a": 1.50}`)}
	})
	m := members(r)
	for _, name := range []string{"signature", "signingKeyId", "signedAt"} {
		delete(m, name)
	}
	message := must(jcs.Transform(must(json.Marshal(m))))
	if !ed25519.Verify(alice.key.Public().(ed25519.PublicKey), message, must(base64.RawURLEncoding.DecodeString(r.Signature))) {
		t.Fatalf("the signature is not over %s", message)
	}
	if err := must(Parse(must(json.MarshalIndent(r, "", " ")))).Verify(nil); err != nil {
		t.Fatalf("after a trip through JSON: %v", err)
	}
	for i := range r.Bytes() {
		damaged := bytes.Clone(r.Bytes())
		damaged[i] ^= 1
		if got, err := Parse(damaged); err == nil && got.Verify(nil) == nil && got.SignedAt.Equal(r.SignedAt) {
			t.Fatalf("a change to byte %d goes unnoticed: %s", i, damaged)
		}
	}
}

func TestOnlyTheRolesPartySigns(t *testing.T) {
	r := draft(Caller)
	r.CallerSequence = 1
	if err := r.Sign(bob.key, bob.did, noon); err == nil {
		t.Error("the callee signed the caller's record")
	}
	forged := signed(Caller, alice)
	forged.SigningKeyID, forged.Signature = bob.did, base64.RawURLEncoding.EncodeToString(ed25519.Sign(bob.key, forged.signed))
	if err := forged.Verify(nil); err == nil {
		t.Error("the caller's record verifies under the callee's key")
	}
	// Under the identity point, this signature would fit every message.
	identity := append([]byte{1}, make([]byte, 31)...)
	weak := signed(Caller, testParty{alice.key, KeyDID(identity)}, func(r *Record) { r.CallerDID = KeyDID(identity) })
	weak.Signature = base64.RawURLEncoding.EncodeToString(append(identity, make([]byte, 32)...))
	if err := weak.Verify(nil); err == nil {
		t.Error("a key of small order was accepted")
	}
}

func TestParseNamesTheField(t *testing.T) {
	good := signed(Caller, alice)
	parseWith := func(name, value string) error {
		m := members(good)
		if delete(m, name); value != "" {
			m[name] = json.RawMessage(value)
		}
		_, err := Parse(must(json.Marshal(m)))
		return err
	}
	for name := range members(good) {
		for _, value := range []string{"", "null", "true", `""`, "[]"} {
			if err := parseWith(name, value); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("%s = %q: %v", name, value, err)
			}
		}
	}
	for _, c := range [][2]string{
		{"callid", `"c2"`}, {"callId", `"a\nb"`}, {"parentCallId", `"c1"`}, {"calleeDid", `"bob"`}, {"inputHash", `"` + strings.ToUpper(hashOf("")) + `"`},
		{"calleeSequence", "1"}, {"responseSentAt", `"2026-03-02T12:00:00Z"`}, {"callerSequence", "0"}, {"callerSequence", "1.5"},
		{"requestSentAt", `"2026-03-02T12:00:00"`}, {"verificationTier", "5"}, {"status", `"ok"`}, {"errorCode", `"internal"`}, {"errorCode", `"oops"`},
		{"disputeFlag", `{"reason":"x"}`}, {"extensions", `[1]`},
		{"extensions", `{"x":` + strings.Repeat("[", maxNesting) + strings.Repeat("]", maxNesting) + `}`}, {"signingKeyId", `"did:web:example.com"`},
	} {
		if err := parseWith(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("%s = %s: %v", c[0], c[1], err)
		}
	}
	for extra, want := range map[string]string{
		`"callId":"c2",`:                          "Duplicate key",
		`"call\u0049d":"c2",`:                     "Duplicate key",
		`"extensions":{"x":{"a":1,"a":2}},`:       "Duplicate key",
		`"extensions":{"x":9007199254740993},`:    "rounded",
		`"extensions":{"x":[-1e18]},`:             "rounded",
		`"errorDetail":"` + "\xff" + `",`:         "UTF-8",
		`"errorDetail":"\ud800",`:                 "",
		strings.Repeat(" ", MaxRecordSize) + "\n": "limit",
	} {
		if _, err := Parse(append([]byte("{"+extra), good.Bytes()[1:]...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: %v", extra, err)
		}
	}
}

func TestParseLine(t *testing.T) {
	detail := string(signed(Caller, alice).Bytes())
	for line, want := range map[string]string{
		`{"event":"a2a.call","detail":` + detail + `}`:             "record",
		`{ "detail": ` + detail + `, "event": "a2a\u002ecall" }`:   "record",
		`{"event":"note","detail":` + detail + `,"x":"a2a.call"}`:  "none",
		`{"action":{"event":"a2a.call","detail":` + detail + `}}`:  "none",
		`{"event":"a2a.call"}`:                                     "error",
		`{"event":"a2a.call","detail":{},"detail":` + detail + `}`: "error",
		`{"event":"a2a.call","event":"x","detail":` + detail + `}`: "error",
	} {
		got := "none"
		if r, err := ParseLine([]byte(line)); err != nil {
			got = "error"
		} else if r != nil {
			got = "record"
		}
		if got != want {
			t.Errorf("%.60s: %s, want %s", line, got, want)
		}
	}
}

func TestALineThatHidesARecordIsAnError(t *testing.T) {
	call := `{"event":"a2a.call","detail":` + string(signed(Caller, alice).Bytes()) + `}`
	quoting := signed(Caller, alice, func(r *Record) { r.PayloadStorageRef = "\u2028" + call + "\u2028{\"" })
	for _, line := range []string{
		`{"event":"x"} ` + call, call + `{}`, "{}\r" + call, "\"\r" + call, "\"\u2028" + call, "\ufeff" + call, "\x1e" + call, `"{" ` + call,
		call + " and more", `{"x":NaN,` + call[1:], "{\"x\":\r" + call + "\r}", call[:len(call)-1] + ",\"x\":\r" + call + "\r}",
		`1 {"\u0065vent":"a2a\u002ecall","detail":{}}`,
	} {
		if _, err := ParseLine([]byte(line)); err == nil {
			t.Errorf("%.60q is no error", line)
		}
	}
	for _, line := range []string{
		call + "\r", call[:len(call)-1], call[:40] + `{"event":"x","detail":{}}`, "INFO a2a.call took 3 ms }", `INFO {"event":"a2a.call","count":3}`,
		`{"event":"x","detail":"a2a.call"} {"a":"\u00e9"}`, `{"event":"a2a.call", "detail":` + string(quoting.Bytes()) + `}`,
	} {
		if _, err := ParseLine([]byte(line)); err != nil {
			t.Errorf("%.60q: %v", line, err)
		}
	}
}

func TestParseTime(t *testing.T) {
	for _, s := range []string{"2026-03-02T12:00:00Z", "2026-03-02T17:30:00+05:30", "2026-03-02T17:30:00+0530", "2026-03-02T04:00:00-08", "20260302T120000Z", "2026-03-02 13:00+01:00", "2026-03-02t12:00:00,000z"} {
		if got, err := ParseTime(s); err != nil || !got.Equal(noon) {
			t.Errorf("%s: %v, %v", s, got, err)
		}
	}
	for _, s := range []string{"", "2026-03-02", "2026-03-02T12:00:00", "2026-02-30T12:00:00Z", "0001-01-01T00:00:00Z", "9999-12-31T23:00:00-05:00"} {
		if _, err := ParseTime(s); err == nil {
			t.Errorf("%q was accepted", s)
		}
	}
}

func TestHashPayload(t *testing.T) {
	for payload, want := range map[string]string{
		` {"b": 1.50, "a": "\u00e9 9007199254740993"} `: `{"a":"é 9007199254740993","b":1.5}`,
		`[9007199254740992, 0.30000000000000004]`:       `[9007199254740992,0.30000000000000004]`,
		`[ 1.000000000000000000 ]`:                      `[1]`,
		// These have no faithful canonical form.
		`[ 9007199254740993]`: "", `[ -9007199254740993.0]`: "", `[ 9.007199254740993e15]`: "", `[ 1.000000000000000001]`: "",
		`{"a":1, "a":2}`: "", `[ 1e999]`: "", "not json": "", "\"\xff\" ": "", "": "",
	} {
		if want == "" {
			want = payload
		}
		if hash, hashed := HashPayload([]byte(payload)); string(hashed) != want || hash != hashOf(want) {
			t.Errorf("%q is hashed as %q, want %q", payload, hashed, want)
		}
	}
}

func TestJCSVectors(t *testing.T) {
	inputs := must(filepath.Glob(vectors(t, "jcs/input/*.json")))
	if len(inputs) == 0 {
		t.Fatal("no vectors")
	}
	for _, input := range inputs {
		want := must(os.ReadFile(vectors(t, "jcs/output/"+filepath.Base(input))))
		if _, got := HashPayload(must(os.ReadFile(input))); !bytes.Equal(got, want) {
			t.Errorf("%s: %s", input, got)
		}
	}
}

func TestPayloadsCheckTheirHash(t *testing.T) {
	p, hash := Payloads(t.TempDir()), hashOf(`{"a":1}`)
	if err := p.Put(hash, []byte(`{"a":2}`)); !errors.Is(err, ErrWrongPayload) {
		t.Errorf("other content: %v", err)
	}
	if err := p.Put("../"+hash[3:], nil); err == nil {
		t.Error("a path was taken for a hash")
	}
	if got := must(p.Get(must(hash, p.Put(hash, []byte(`{ "a": 1 }`))))); string(got) != `{"a":1}` {
		t.Errorf("got %s", got)
	}
	must(0, os.WriteFile(must(p.path(hash)), []byte("damaged"), 0o600))
	if _, err := p.Get(hash); !errors.Is(err, ErrWrongPayload) {
		t.Errorf("a damaged file: %v", err)
	}
	must(p.Get(must(hash, p.Put(hash, []byte(`{"a":1}`)))))
}

func FuzzParse(f *testing.F) {
	f.Add(signed(Caller, alice).Bytes())
	f.Add([]byte(`{"event":"a2a.call","detail":` + string(signed(Callee, bob).Bytes()) + `}`))
	f.Add([]byte("20260302T120000,5+05"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = ParseUnsigned(data)
		_, _ = ParseLine(data)
		_, _ = ParseTime(string(data))
		if hash, hashed := HashPayload(data); hash != hashBytes(hashed) {
			t.Fatal("the hash is not that of the hashed form")
		}
		if r, err := Parse(data); err == nil {
			_, _ = r.Verify(nil), r.Fields()
			if again, err := Parse(r.Bytes()); err != nil || !bytes.Equal(again.signed, r.signed) {
				t.Fatalf("the kept form reads differently: %v", err)
			}
		}
	})
}

// A leading space takes a line off the short cut, and changes nothing else.
func TestTheUsualLineReadsAsAnyOther(t *testing.T) {
	usual := []byte(`{"v":1,"prevHash":"00","ts":"2026-03-02T12:00:00Z","event":"a2a.call","detail":` + string(signed(Caller, alice).Bytes()) + `}`)
	if _, ok := usualDetail(usual); !ok {
		t.Fatal("the short cut is not taken")
	}
	lines := [][]byte{usual}
	for i := range len(usual) + 1 {
		lines = append(lines, usual[:i], slices.Concat(usual[:max(0, i-1)], usual[i:]))
		for _, inserted := range []string{`"`, `}`, `0`, `,"detail":{}`, `,"event":"other"`} {
			lines = append(lines, slices.Concat(usual[:i], []byte(inserted), usual[i:]))
		}
	}
	for _, line := range lines {
		got, gotErr := ParseLine(line)
		want, wantErr := ParseLine(append([]byte(" "), line...))
		if !reflect.DeepEqual(got, want) || (gotErr == nil) != (wantErr == nil) {
			t.Fatalf("%s gives %v, %v; want %v, %v", line, got, gotErr, want, wantErr)
		}
	}
}
