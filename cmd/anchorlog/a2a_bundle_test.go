package main

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/cmd/internal/report/reporttest"
)

// zipped is a zip's entries by name.
type zipped map[string][]byte

func unzipBytes(ts *testscript.TestScript, data []byte) zipped {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	ts.Check(err)
	entries := zipped{}
	for _, entry := range archive.File {
		content, err := entry.Open()
		ts.Check(err)
		entries[entry.Name], err = io.ReadAll(content)
		ts.Check(err)
	}
	return entries
}

func (z zipped) bytes(ts *testscript.TestScript) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(z)) {
		entry, err := archive.Create(name)
		ts.Check(err)
		_, err = entry.Write(z[name])
		ts.Check(err)
	}
	ts.Check(archive.Close())
	return out.Bytes()
}

// holdsText looks in a file's bytes, and in those of any zip in it, however deep.
func holdsText(ts *testscript.TestScript, data []byte, text string) bool {
	if bytes.Contains(data, []byte(text)) {
		return true
	}
	if !bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return false
	}
	for _, content := range unzipBytes(ts, data) {
		if holdsText(ts, content, text) {
			return true
		}
	}
	return false
}

// editPack changes a pack in one of the ways in which a bundle's maker could.
func editPack(ts *testscript.TestScript, data []byte, how string) []byte {
	pack := unzipBytes(ts, data)
	chain := "audit.jsonl"
	lines := slices.Collect(bytes.Lines(pack[chain]))
	switch how {
	case "cut":
		pack[chain] = bytes.Join(lines[:len(lines)-1], nil)
	case "rewrite":
		pack[chain] = bytes.Replace(pack[chain], []byte("did:"), []byte("did:x"), 1)
	case "later-receipts", "garbled-receipts":
		for name, content := range pack {
			if strings.HasSuffix(name, ".receipts") && how == "later-receipts" {
				pack[name] = laterReceipts(ts, content)
			} else if strings.HasSuffix(name, ".receipts") {
				pack[name] = []byte("{}\n")
			}
		}
	default:
		ts.Fatalf("no such edit: %s", how)
	}
	return pack.bytes(ts)
}

// laterReceipts returns true receipts for the same statements, under the latest checkpoint of the log at $LOG.
func laterReceipts(ts *testscript.TestScript, file []byte) []byte {
	var out bytes.Buffer
	for line := range bytes.Lines(file) {
		var text string
		ts.Check(json.Unmarshal(line, &text))
		receipt, err := anchor.ParseReceipt([]byte(text))
		ts.Check(err)
		resp, err := http.Get(fmt.Sprintf("%s/v1/receipts/%d?size=latest", ts.Getenv("LOG"), receipt.Index))
		ts.Check(err)
		later, err := io.ReadAll(resp.Body)
		ts.Check(err)
		ts.Check(resp.Body.Close())
		ts.Check(json.NewEncoder(&out).Encode(string(later)))
	}
	return out.Bytes()
}

func init() {
	// bundle-holds FILE TEXT… demands that the file reveals each text or, after "!", none.
	scriptCommands["bundle-holds"] = func(ts *testscript.TestScript, negated bool, args []string) {
		for _, text := range args[1:] {
			if text == "" || holdsText(ts, []byte(ts.ReadFile(args[0])), text) == negated {
				ts.Fatalf("whether %s holds %q is not as expected", args[0], text)
			}
		}
	}
	// bundle-edit FROM TO FOLDER TEXT HOW changes the one entry in a folder that holds TEXT in its name or else in its content.
	// HOW is drop, a way of editPack, or =FILE to put that file in its place.
	scriptCommands["bundle-edit"] = func(ts *testscript.TestScript, _ bool, args []string) {
		bundle := unzipBytes(ts, []byte(ts.ReadFile(args[0])))
		folder, text, how := args[2], args[3], args[4]
		// A pack holds its install's id in the name of a folder.
		names := slices.DeleteFunc(slices.Collect(maps.Keys(bundle)), func(name string) bool {
			return !strings.HasPrefix(name, folder) || !strings.Contains(name, text) && !bytes.Contains(bundle[name], []byte(text))
		})
		if len(names) != 1 {
			ts.Fatalf("%d entries hold %q, want 1", len(names), text)
		}
		replacement, isReplaced := strings.CutPrefix(how, "=")
		switch {
		case isReplaced:
			bundle[names[0]] = []byte(ts.ReadFile(replacement))
		case how == "drop":
			delete(bundle, names[0])
		default:
			bundle[names[0]] = editPack(ts, bundle[names[0]], how)
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), bundle.bytes(ts), 0o600))
	}
	// did-document HOME DID writes HOME.did.json, which lists the key HOME.key as DID#key-1. With it, a2a-call signs as that DID.
	scriptCommands["did-document"] = func(ts *testscript.TestScript, _ bool, args []string) {
		key, err := a2a.ReadKey(ts.MkAbs(args[0] + ".key"))
		ts.Check(err)
		x := base64.RawURLEncoding.EncodeToString(key[ed25519.SeedSize:])
		const document = `{"id":"%[1]s","assertionMethod":["%[1]s#key-1"],"verificationMethod":[{"id":"%[1]s#key-1","controller":"%[1]s",` +
			`"type":"JsonWebKey2020","publicKeyJwk":{"kty":"OKP","crv":"Ed25519","x":"%[2]s"}}]}`
		ts.Check(os.WriteFile(ts.MkAbs(args[0]+".did.json"), fmt.Appendf(nil, document, args[1], x), 0o600))
	}
	// page-explains FILE demands that a page explains all the jargon that it uses.
	scriptCommands["page-explains"] = func(ts *testscript.TestScript, _ bool, args []string) {
		_, page, _ := strings.Cut(ts.ReadFile(args[0]), "<body>")
		body, terms, _ := strings.Cut(page, `<section id="terms">`)
		terms, _, _ = strings.Cut(terms, "<footer>")
		for _, word := range reporttest.Jargon {
			// In these pages "succe" starts only the plain word "succeeded".
			if word != "succe" && reporttest.UsesWord(body, word) && !reporttest.UsesWord(terms, word) {
				ts.Fatalf("%s does not explain %q", args[0], word)
			}
		}
	}
}

// The sample was written by the first release with bundles. Its log is long gone.
func TestAStoredBundleStillChecks(t *testing.T) {
	t.Parallel()
	r := newReportRig(t)
	const dir = "testdata/bundle/"
	terms := append(strings.Fields(manualPage(t, dir+"terms")), "--policy", dir+"policy")
	page := r.path("page.html")
	r.run(1, "", append([]string{"a2a", "show", dir + "calls.zip", "--html", page}, terms...)...)
	for _, want := range []string{`data-reason="suppressed"`, "Party B signed for a call", "The period has 3 calls", "Yes. The file has"} {
		if !strings.Contains(manualPage(t, page), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if !strings.Contains(manualPage(t, page), `&lt;b&gt;rope&lt;/b&gt;&#34;,&#34;note&#34;:&#34;\u202eevil`) {
		t.Error("a payload's markup or its override of the direction is not shown as text")
	}
	checkPagesFit(t, 360, page)
}
