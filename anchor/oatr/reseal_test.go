package oatr

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
)

// keyTroubles has what redaction.key holds for each cause. It is missing if that is empty.
var keyTroubles = map[string]string{
	"key-missing":       "",
	"key-unparseable":   "not a key",
	"chain-head-forged": strings.Repeat("k", 32),
}

func setKey(t *testing.T, home, content string) {
	t.Helper()
	must(t, os.RemoveAll(filepath.Join(home, KeyFile)))
	if content != "" {
		write(t, home, KeyFile, content)
	}
}

// statementOf stands for an anchor of all of a chain's records.
func statementOf(t *testing.T, chain string) *anchor.Statement {
	var tree anchor.Tree
	_, err := Read(strings.NewReader(chain), ReadOptions{}, func(r *Record) error {
		tree.Append(r.Leaf)
		return nil
	})
	must(t, err)
	return &anchor.Statement{Seq: tree.Size(), Root: tree.Root()}
}

func TestResealSaysSoInTheChain(t *testing.T) {
	for cause, key := range keyTroubles {
		home := newHome(t, 3)
		before := read(t, home, ChainFile)
		setKey(t, home, key)
		number, err := Reseal(t.Context(), home, statementOf(t, lines(before, 0, 2)))
		must(t, err)
		record(t, home, event(5))

		chain := read(t, home, ChainFile)
		want := fmt.Sprintf(`"event":"anchorlog.new-seal-key","detail":{"cause":%q,"anchoredRecords":2,`+
			`"sealedRecords":3,"unsealedRecords":0,"removedBytes":0},"salt":"`, cause)
		v := verify(t, home)
		if !v.OK || !v.Checked.HMAC || number != 4 || !strings.HasPrefix(chain, before) || !strings.Contains(lines(chain, 3, 4), want) {
			t.Errorf("%s: record %d, %+v\n%s", cause, number, v, chain)
		}
		keptAs := map[string]string{"key-unparseable": "redaction.before-4.key", "chain-head-forged": KeyFile}[cause]
		if keptAs != "" && read(t, home, keptAs) != key {
			t.Errorf("%s: the key's file was not kept", cause)
		}
	}
}

// A crash can come after any byte of the event, and between the seal and the key.
func TestResealSurvivesACrash(t *testing.T) {
	for cause, key := range keyTroubles {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			home := newHome(t, 2)
			oldSeal := read(t, home, SealFile)
			record(t, home, event(3)) // which an earlier crash left unsealed
			before := read(t, home, ChainFile)
			write(t, home, SealFile, oldSeal)
			setKey(t, home, key)
			_, err := Reseal(t.Context(), home, nil)
			must(t, err)
			full, newSeal := read(t, home, ChainFile), read(t, home, SealFile)

			resume := func(chain, seal string) {
				t.Helper()
				write(t, home, ChainFile, chain)
				write(t, home, SealFile, seal)
				setKey(t, home, key)
				if _, err := OpenWriter(t.Context(), home); reasonOf(err) != cause {
					t.Fatalf("after %d bytes, a recorder gets %v", len(chain), err)
				}
				number, err := Reseal(t.Context(), home, statementOf(t, before))
				must(t, err)
				after, v := read(t, home, ChainFile), verify(t, home)
				last := lines(after, int(number)-1, int(number))
				if !v.OK || !v.Checked.HMAC || !strings.HasPrefix(after, before) || !strings.Contains(last, newKeyEvent) {
					t.Fatalf("after %d bytes: %+v\n%s", len(chain), v, after)
				}
			}
			for cut := len(before); cut <= len(full); cut++ {
				resume(full[:cut], oldSeal)
			}
			if cause != "chain-head-forged" {
				resume(full, newSeal)
			}
		})
	}
}

func TestResealRefusesAndChangesNothing(t *testing.T) {
	home := newHome(t, 4)
	chain, seal, key := read(t, home, ChainFile), read(t, home, SealFile), read(t, home, KeyFile)
	shorter, other := newHome(t, 2), newHome(t, 1)
	record(t, other, event(7), event(8), event(9))
	anchored := statementOf(t, lines(chain, 0, 3))
	for _, c := range []struct {
		want, chain, seal, key string
		anchored               *anchor.Statement
	}{
		{"works", chain, seal, key, anchored},
		{"truncated", read(t, shorter, ChainFile), read(t, shorter, SealFile), "", anchored},
		{"rewritten", read(t, other, ChainFile), read(t, other, SealFile), "", anchored},
		{"prev-hash-mismatch", strings.Replace(chain, `"e2"`, `"e0"`, 1), seal, "", nil},
		{"chain-head-mismatch", strings.Replace(chain, `"e4"`, `"e0"`, 1), seal, "", anchored},
		{"chain-head-mismatch", lines(chain, 0, 3), seal, "", anchored},
		{"chain-head-mismatch", chain, strings.Replace(seal, `"seq":4`, `"seq":3`, 1), "", nil},
		{"chain-head-mismatch", read(t, other, ChainFile), string(NewSeal(new(Key), 0, anchor.Hash{}).Bytes()), "", nil},
		{"chain-head-unparseable", chain, "{}", "", nil},
		{"crlf-line-ends", strings.ReplaceAll(chain, "\n", "\r\n"), seal, "", nil},
	} {
		write(t, home, ChainFile, c.chain)
		write(t, home, SealFile, c.seal)
		setKey(t, home, c.key)
		_, err := Reseal(t.Context(), home, c.anchored)
		keyNow, _ := os.ReadFile(filepath.Join(home, KeyFile))
		unchanged := read(t, home, ChainFile) == c.chain && read(t, home, SealFile) == c.seal && string(keyNow) == c.key
		if !strings.Contains(reasonOf(err), c.want) || !unchanged {
			t.Errorf("want %s, got %v; unchanged: %t", c.want, err, unchanged)
		}
	}
}

func TestResealTakesABrokenLinkThatIsAnchored(t *testing.T) {
	home := newHome(t, 4)
	chain := strings.Replace(read(t, home, ChainFile), `"e2"`, `"e0"`, 1)
	write(t, home, ChainFile, chain)
	setKey(t, home, "")
	_, err := Reseal(t.Context(), home, statementOf(t, lines(chain, 0, 3)))
	must(t, err)
}

func TestAKeyOnADiskThatIsAwayIsNotLost(t *testing.T) {
	home := newHome(t, 1)
	seal := read(t, home, SealFile)
	setKey(t, home, "")
	if err := os.Symlink(filepath.Join(home, "away", "key"), filepath.Join(home, KeyFile)); err != nil {
		t.Skip("this system makes no links:", err)
	}
	if _, err := Reseal(t.Context(), home, nil); err == nil || read(t, home, SealFile) != seal {
		t.Fatal(err)
	}
}
