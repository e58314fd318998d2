package tokens

import (
	"crypto/sha256"
	"fmt"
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
		find, err := Watch(path)
		if err != nil {
			t.Fatal(name, err)
		}
		var printed strings.Builder
		if err := Add(t.Context(), &printed, path, "two\nlines"); err != nil {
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

func FuzzParseTokens(f *testing.F) {
	f.Add(fmt.Sprintf("# a comment\r\n%X a label\r%064d", sha256.Sum256(nil), 0))
	f.Add("alt_ABCDEFGHIJKLMNOPQRSTUVWXYZ label")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parse(text)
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
		if again, err := parse(written); err != nil || !reflect.DeepEqual(again, set) {
			t.Fatalf("%q reads as %v, and then as %v: %v", text, set, again, err)
		}
	})
}

func TestALabelNeverHoldsItsToken(t *testing.T) {
	find := Finder(func(string) ([]string, bool) { return []string{"build", "(alt_X)", "farm\x1b"}, true })
	if got := find.Label("alt_X"); got != `build farm\x1b` {
		t.Fatalf("got %q", got)
	}
}
