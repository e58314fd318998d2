package stamp

import (
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	tsp "github.com/notaryproject/tspclient-go"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/sigmemo"
	"github.com/anchorlog/anchorlog/internal/stamp/stamptest"
)

var head = policy.Head{Origin: "log.example", Size: 7, Root: anchor.LeafHash(nil)}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// This counts for the whole process, so it must not run in parallel with other tests.
func TestATokensSignatureIsCheckedOnce(t *testing.T) {
	a := stamptest.Start(t, stamptest.Signer{})
	sound := must(Request(t.Context(), nil, a.URL, head))
	// A token ends with its signature.
	forged := &Stamp{Token: slices.Clone(sound.Token), Head: head}
	forged.Token[len(forged.Token)-1] ^= 1
	otherHead := &Stamp{Token: sound.Token, Head: policy.Head{Origin: head.Origin, Size: head.Size + 1, Root: head.Root}}

	memo := new(sigmemo.Memo)
	before := sigmemo.Checks.Load()
	for range 3 {
		must(sound.openTokenOnce(memo))
		for _, s := range []*Stamp{forged, otherHead} {
			if _, err := s.openTokenOnce(memo); err == nil || errors.Is(err, ErrNotVouched) {
				t.Fatalf("a false token after a sound one: %v", err)
			}
		}
	}
	if checks := sigmemo.Checks.Load() - before; checks != 2 {
		t.Fatalf("%d checks of 2 signatures", checks)
	}
}

func TestGoodTokens(t *testing.T) {
	a := stamptest.Start(t, stamptest.Signer{})
	stranger := stamptest.Start(t, stamptest.Signer{})
	// Each row is a change of certificate under the same root.
	for _, c := range []struct {
		signer stamptest.Signer
		added  time.Duration
	}{
		{stamptest.Signer{Settings: "ess_cert_id_alg = sha1"}, 0},
		{stamptest.Signer{RSA: true, Settings: "ess_cert_id_alg = sha256"}, 0},
		{stamptest.Signer{Settings: "ess_cert_id_alg = sha512\nsigner_digest = sha384\ness_cert_id_chain = yes"}, 0},
		{stamptest.Signer{Settings: "accuracy = secs:90, millisecs:500"}, 91 * time.Second},
	} {
		a.Use(c.signer)
		logged, ok := Parse(must(Request(t.Context(), nil, a.URL, head)).Bytes())
		if !ok {
			t.Fatal("the leaf does not parse")
		}
		token := must(logged.OpenToken())
		if !must(token.Vouch(a.Roots)).Equal(a.Roots[0]) || token.By.Sub(token.Issued) != c.added {
			t.Errorf("%+v: issued at %v, and by %v", c.signer, token.Issued, token.By)
		}
		for _, roots := range [][]*x509.Certificate{stranger.Roots, nil} {
			if _, err := token.Vouch(roots); !errors.Is(err, ErrNotVouched) {
				t.Errorf("other roots give %v", err)
			}
		}
	}
}

func TestACertificateIsJudgedAtTheTokensTime(t *testing.T) {
	t.Parallel()
	a := stamptest.Start(t, stamptest.Signer{})
	var s *Stamp
	var err error
	// A busy machine may need a longer life to get its token in time.
	for life := 2 * time.Second; s == nil && life < time.Minute; life *= 2 {
		a.Use(stamptest.Signer{Change: func(c *x509.Certificate) { c.NotAfter = time.Now().Add(life) }})
		s, err = Request(t.Context(), nil, a.URL, head)
	}
	token := must(must(s, err).OpenToken())
	<-time.After(time.Until(token.Signer.NotAfter.Add(time.Second)))
	must(token.Vouch(a.Roots))
	if _, err := Request(t.Context(), nil, a.URL, head); !errors.Is(err, ErrNotVouched) {
		t.Fatalf("a token from after the certificate's end gives %v", err)
	}
}

// "openssl ts" will not sign with these certificates, so "openssl cms" signs its content again.
func TestSignersThatAreNoAuthority(t *testing.T) {
	a := stamptest.Start(t, stamptest.Signer{})
	content := must(tsp.ParseSignedToken(must(Request(t.Context(), nil, a.URL, head)).Token)).Content
	for name, change := range map[string]func(*x509.Certificate){
		"":             nil,
		"not critical": func(c *x509.Certificate) { c.ExtraExtensions = stamptest.Usage(false, 8) },
		"a server's":   func(c *x509.Certificate) { c.ExtraExtensions = stamptest.Usage(true, 1) },
		"two usages":   func(c *x509.Certificate) { c.ExtraExtensions = stamptest.Usage(true, 8, 1) },
		"no usage":     func(c *x509.Certificate) { c.ExtraExtensions = nil },
		"a CA":         func(c *x509.Certificate) { c.IsCA = true },
		"not to sign":  func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement },
		"too young":    func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) },
	} {
		a.Use(stamptest.Signer{Change: change})
		s := Stamp{Head: head, Token: must(a.OpenSSL(content, strings.Fields("cms -sign -cades -binary -nodetach -md sha256 -in input "+
			"-outform DER -econtent_type 1.2.840.113549.1.9.16.1.4 -signer signer.pem -inkey signer.key -certfile issuer.pem")...))}
		_, err := must(s.OpenToken()).Vouch(a.Roots)
		if errors.Is(err, ErrNotVouched) != (change != nil) {
			t.Errorf("%q gives %v", name, err)
		}
	}
}

func TestNoDamageChangesWhatATokenSays(t *testing.T) {
	a := stamptest.Start(t, stamptest.Signer{})
	s := must(Request(t.Context(), nil, a.URL, head))
	original := must(s.OpenToken())
	for i := range s.Token {
		damaged := Stamp{Token: bytes.Clone(s.Token), Head: head}
		damaged.Token[i] ^= 1
		token, err := damaged.OpenToken()
		if err == nil && (!token.By.Equal(original.By) || !token.Signer.Equal(original.Signer) || i == len(s.Token)-1) {
			t.Fatalf("damage to byte %d passes", i)
		}
	}
	s.Head.Size++
	if _, err := s.OpenToken(); err == nil || errors.Is(err, ErrNotVouched) {
		t.Fatalf("another checkpoint gives %v", err)
	}
}

func TestFalseAnswersAreRefused(t *testing.T) {
	a := stamptest.Start(t, stamptest.Signer{})
	ownQuery := func(data string, flags ...string) []byte {
		return must(a.Reply(must(a.OpenSSL([]byte(data), append([]string{"ts", "-query", "-data", "input"}, flags...)...))))
	}
	for _, c := range []struct {
		want   string
		answer []byte
	}{
		{"nonce", ownQuery(head.Text(), "-sha256", "-cert")},
		{"nonce", ownQuery(head.Text(), "-sha256", "-cert", "-no_nonce")},
		{"not about this checkpoint", ownQuery("other", "-sha256", "-cert")},
		{"does not hold the certificate", ownQuery(head.Text(), "-sha256")},
		{"refused", ownQuery(head.Text(), "-sha512", "-cert")},
		{"larger than", make([]byte, 1<<20)},
		{"no RFC 3161 response", []byte("<html>")},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = w.Write(c.answer)
		}))
		_, err := Request(t.Context(), nil, server.URL, head)
		server.Close()
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}

func TestProofsHaveOneEncoding(t *testing.T) {
	hashes := []anchor.Hash{head.Root, head.Root}
	p := Proof{Leaf: []byte("leaf"), Index: 3, Inclusion: hashes, Stamp: Stamp{[]byte("token"), head}, Extends: hashes}
	one := string(p.Bytes())
	if proofs := must(ParseProofs([]byte(one + one))); len(proofs) != 2 || string(proofs[1].Bytes()) != one {
		t.Fatalf("got %+v", proofs)
	}
	for _, bad := range []string{
		one[:len(one)-1], one + "\n", strings.ReplaceAll(one, "\n", "\r\n"), strings.Replace(one, "index 3", "index 03", 1),
		strings.Replace(one, "token ", "", 1), strings.Repeat(one, MaxProofs+1),
	} {
		if _, err := ParseProofs([]byte(bad)); err == nil {
			t.Errorf("%.400q parses", bad)
		}
	}
}

func TestRootsAsPeopleSaveThem(t *testing.T) {
	a := stamptest.Start(t, stamptest.Signer{})
	pem := string(must(os.ReadFile(filepath.Join(a.Dir, "root.pem"))))
	for file, want := range map[string]int{
		pem: 1, string(a.Roots[0].Raw): 1, "Our notary:\n" + pem + pem: 2, strings.TrimSpace(pem) + pem: 2,
		"\xef\xbb\xbf" + strings.ReplaceAll(pem, "\n", " \r\n  "): 1,
		"": 0, "text": 0, pem[:200] + "\n" + pem: 0,
	} {
		roots, err := ParseRoots([]byte(file))
		if len(roots) != want || (err == nil) != (want > 0) {
			t.Errorf("%q gives %d roots and %v", file, len(roots), err)
		}
	}
}
