package patterns

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func save(t *testing.T, home, content string) string {
	t.Helper()
	if err := os.WriteFile(filepath.Join(home, File), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return home
}

func masked(t *testing.T, home, text string) string {
	t.Helper()
	set, err := Load(home)
	if err != nil {
		t.Fatal(err)
	}
	var parts []string
	for start, end := range set.Matches(text) {
		parts = append(parts, text[start:end])
	}
	return strings.Join(parts, ",")
}

func TestWhatIsMasked(t *testing.T) {
	for source, want := range map[string]string{
		`\d+`: "12,34,5", `a=(\d+)`: "12", `a=(\d+) b=(\d+)`: "12,34", `x(y)|b=\d`: "b=3", `a(z*)=`: "", `^c.*$`: "c=5", `(?i)A=1`: "a=1",
	} {
		if got := masked(t, save(t, t.TempDir(), "p = "+source), "a=12 b=34\nc=5"); got != want {
			t.Errorf("%s masks %q, want %q", source, got, want)
		}
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const plain = "# note\n\na = x\\d\nb=y$\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00"
	for _, content := range []string{
		plain, "\ufeff" + plain, utf16, strings.TrimSpace(plain),
		strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), strings.ReplaceAll(plain, "\n", " \t\n "),
	} {
		if got := masked(t, save(t, t.TempDir(), content), "x1 y"); got != "x1,y" {
			t.Errorf("%q masks %q", content, got)
		}
	}
}

func TestMistakesAreNamedButNotQuoted(t *testing.T) {
	var many, large strings.Builder
	for i := range maxPatterns + 1 {
		fmt.Fprintf(&many, "p%d = falcon\n", i)
		fmt.Fprintf(&large, "p%d = falcon.{1000}\n", i)
	}
	for content, want := range map[string]string{
		"# a\r\n\r\na = falcon(": "line 3: the pattern is not RE2", "a = (?<=falcon)x": "lookaround", "falcon": "line 1: it must be a name", `falcon\w=x`: "must be a name",
		"a =": "empty string", "a = (falcon)?": "empty string", `a = \b|falcon`: "empty string", "a = x\na = falcon": "line 2: an earlier",
		"a = falcon # why": "comment", `a = "falcon"`: "quotes", "a = /falcon/i": "slashes", "a = fal\u200bcon": "U+200B", "a = falcon\xe9": "UTF-8",
		"#\x00 \x00": "UTF-8", "": "is empty", many.String(): "line 101: ", large.String(): "too large", strings.Repeat("#", maxFileSize+1): "64 KiB",
	} {
		home := save(t, t.TempDir(), content)
		_, err := Load(home)
		message := fmt.Sprint(err)
		if !errors.Is(err, ErrUnusable) || !strings.Contains(message, want) || !strings.Contains(message, home) || strings.Contains(message, "falcon") {
			t.Errorf("%.40q: %v", content, err)
		}
	}
}

func TestOnlyAMissingFileMeansNoPatterns(t *testing.T) {
	home := t.TempDir()
	if set, err := Load(home); set != nil || err != nil {
		t.Errorf("%v, %v", set, err)
	}
	if err := os.Symlink("gone", filepath.Join(home, File)); err != nil {
		t.Skip("no symbolic links here:", err)
	}
	if _, err := Load(home); !errors.Is(err, ErrUnusable) {
		t.Error(err)
	}
}

func TestAFileIsCompiledOnceForEachContent(t *testing.T) {
	home := save(t, t.TempDir(), "a = x")
	first, _ := Load(home)
	longAgo := time.Now().Add(-time.Hour)
	if err := os.Chtimes(filepath.Join(home, File), longAgo, longAgo); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if again, _ := Load(home); again[0].regexp != first[0].regexp {
			t.Error("it was compiled again")
		}
	}
	if got := masked(t, save(t, home, "a = y"), "x y"); got != "y" {
		t.Errorf("it masks %q after a change", got)
	}
}
