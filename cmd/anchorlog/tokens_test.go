package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestTokensFilesAsPeopleSaveThem(t *testing.T) {
	clean := fmt.Sprintf("# tokens\n%x build farm\n\n#%x revoked\n%x\n", sha256.Sum256([]byte("a")), sha256.Sum256([]byte("b")), sha256.Sum256([]byte("c")))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "UTF-16": utf16, "no last newline": strings.TrimSpace(clean),
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"indented": strings.ReplaceAll(clean, "\n", " \n\t"), "no-break spaces": strings.ReplaceAll(clean, " ", "\u00a0"),
	} {
		path := filepath.Join(t.TempDir(), "tokens")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		find, err := watchTokens(path)
		if err != nil {
			t.Fatal(name, err)
		}
		var printed strings.Builder
		if err := addToken(t.Context(), &printed, path, "two\nlines"); err != nil {
			t.Fatal(name, err)
		}
		added := strings.TrimSpace(printed.String())
		for token, want := range map[string][]string{"a": {"build", "farm"}, "b": nil, "c": {}, "": nil, added: {`two\nlines`}} {
			if words, ok := find(token); ok != (want != nil) || !slices.Equal(words, want) {
				t.Errorf("%s: token %q gives %q, %v", name, token, words, ok)
			}
		}
	}
}

func TestATokenThatCouldNotBePrintedIsNotAdded(t *testing.T) {
	reader, closedPipe := io.Pipe()
	_ = reader.Close()
	for _, args := range [][]string{{"log", "token", "FILE", "label"}, {"a2a", "token", "FILE", "--auditor", "name"}} {
		args[2] = filepath.Join(t.TempDir(), "tokens")
		for _, out := range []io.Writer{closedPipe, io.Discard, closedPipe} {
			before, _ := os.ReadFile(args[2])
			root := newRoot()
			root.SetArgs(args)
			root.SetOut(out)
			err := root.ExecuteContext(t.Context())
			after, _ := os.ReadFile(args[2])
			printed := out == io.Discard
			added := len(after) > len(before)
			if added != printed || (err == nil) != printed {
				t.Errorf("%s: printed %t, added %t: %v", args[0], printed, added, err)
			}
		}
	}
}

func FuzzParseTokens(f *testing.F) {
	f.Add(fmt.Sprintf("# a comment\r\n%X a label\r%064d", sha256.Sum256(nil), 0))
	f.Add("alt_ABCDEFGHIJKLMNOPQRSTUVWXYZ label")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parseTokens(text)
		if err != nil {
			if strings.Contains(err.Error(), "alt_") {
				t.Fatalf("the error shows the file: %v", err)
			}
			return
		}
		var written string
		for hash, words := range set {
			written += fmt.Sprintf("%x %s\n", hash, strings.Join(words, " "))
		}
		if again, err := parseTokens(written); err != nil || !reflect.DeepEqual(again, set) {
			t.Fatalf("%q reads as %v, and then as %v: %v", text, set, again, err)
		}
	})
}

func FuzzParseProxies(f *testing.F) {
	for _, seed := range []string{"10.0.0.0/8", " 127.0.0.1", "::1", "::ffff:10.0.0.1", "::ffff:10.0.0.0/104", "fe80::1%eth0", "proxy.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		prefixes, err := parseProxies([]string{value})
		if err != nil {
			return
		}
		// The log compares addresses in this form, so any other would trust nobody.
		if !prefixes[0].Contains(prefixes[0].Addr().Unmap()) {
			t.Fatalf("%q gives %v, which does not hold its own address", value, prefixes[0])
		}
		if again, err := netip.ParsePrefix(prefixes[0].String()); err != nil || again != prefixes[0] {
			t.Fatalf("%q gives %v, and then %v", value, prefixes[0], again)
		}
	})
}
