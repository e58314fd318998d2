package oatr

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/anchorlog/anchorlog/anchor"
)

// chainOf returns n linked records, of about size bytes each.
func chainOf(n, size int) []byte {
	var chain []byte
	var prev anchor.Hash
	for i := range n {
		line := fmt.Appendf(nil, `{"v":1,"prevHash":"%x","ts":"2026-08-02T09:14:07.000Z","event":"e%d","detail":"%s"}`, prev[:], i, strings.Repeat("x", max(0, size-145)))
		prev = sha256.Sum256(line)
		chain = append(append(chain, line...), '\n')
	}
	return chain
}

func readAll(r io.Reader, opts ReadOptions) (records []Record, end End, err error) {
	end, err = Read(r, opts, func(r *Record) error {
		records = append(records, *r)
		records[len(records)-1].Line = bytes.Clone(r.Line)
		return nil
	})
	return records, end, err
}

func reasonOf(err error) string {
	if f, ok := errors.AsType[*Fault](err); ok {
		return f.Reason
	}
	return fmt.Sprint(err)
}

func TestReadAcrossChunks(t *testing.T) {
	for _, shape := range [][2]int{{3000, 600}, {5, chunkSize - 1}, {5, chunkSize}, {2, 10 << 20}} {
		chain := chainOf(shape[0], shape[1])
		for _, file := range [][]byte{chain, chain[:len(chain)-1], append(slices.Clip(chain), "\n\r\n"...)} {
			records, end, err := readAll(iotest.HalfReader(bytes.NewReader(file)), ReadOptions{})
			if err != nil || len(records) != shape[0] || end != (End{Position: records[len(records)-1].Position}) {
				t.Fatalf("%v: %d records, %v, %v", shape, len(records), end, err)
			}
			for i, line := range bytes.Split(chain[:len(chain)-1], []byte("\n")) {
				r := records[i]
				if r.Broken || r.Records != uint64(i+1) || r.Head != sha256.Sum256(line) || r.Leaf != anchor.LeafHash(r.Head[:]) ||
					!bytes.Equal(r.Line, line) || !bytes.HasSuffix(file[:r.Offset], line) {
					t.Fatalf("%v: record %d is wrong", shape, i+1)
				}
			}
			from := records[0].Position
			rest, again, err := readAll(bytes.NewReader(file[from.Offset:]), ReadOptions{From: from})
			if err != nil || again != end || len(rest) != len(records)-1 || rest[0].Broken {
				t.Fatalf("%v: from record 1: %v, %v", shape, again, err)
			}
		}
	}
}

func TestReadReportsEveryBrokenLink(t *testing.T) {
	chain := strings.NewReplacer(`"e1"`, `"x1"`, `"e4"`, `"x4"`).Replace(string(chainOf(7, 0))) + "junk\n"
	records, _, err := readAll(strings.NewReader(chain), ReadOptions{})
	var broken []uint64
	for _, r := range records {
		if r.Broken {
			broken = append(broken, r.Records)
		}
	}
	if err != nil || !slices.Equal(broken, []uint64{3, 6, 8}) {
		t.Fatal(broken, err)
	}
}

func TestReadTakesAnySpacingAndOrder(t *testing.T) {
	line := fmt.Sprintf(` { "detail" : {"prevHash":"\\\"}", "ts":[1,{}]}, "v" : 1 , "prev\u0048ash"`+"\t"+`: "%064d", "ts": "2026-08-02T11:14:07+0200" } `, 0)
	records, _, err := readAll(strings.NewReader(line), ReadOptions{})
	if err != nil || len(records) != 1 || records[0].Broken {
		t.Fatal(records, err)
	}
	if ts, ok := Time([]byte(line)); !ok || ts.UTC().Format(timeLayout) != "2026-08-02T09:14:07.000Z" {
		t.Fatal(ts, ok)
	}
}

func TestReadNamesTheCause(t *testing.T) {
	chain := string(chainOf(3, 0))
	for _, c := range [][2]string{
		{"byte-order-mark", "\ufeff" + chain},
		{"crlf-line-ends", strings.ReplaceAll(chain, "\n", "\r\n")},
		{"crlf-line-ends", strings.ReplaceAll(chain, "\n", "\r")},
		{"utf-16", "\xff\xfe" + strings.Join(strings.Split(chain, ""), "\x00") + "\x00"},
		{"utf-16", strings.Join(strings.Split(chain, ""), "\x00") + "\x00"},
		{"pretty-printed", strings.NewReplacer("{", "{\n  ", ",", ",\n  ").Replace(chain)},
		{"empty-line", strings.Replace(chain, "\n", "\n\n", 1)},
		{"record-too-large", chain + strings.Repeat("x", MaxRecordSize+1)},
	} {
		if _, _, err := readAll(strings.NewReader(c[1]), ReadOptions{}); reasonOf(err) != c[0] {
			t.Errorf("got %v, want %s", err, c[0])
		}
	}
	if _, end, err := readAll(strings.NewReader(chain+`{"v":1,"pr`), ReadOptions{}); err != nil || end.Records != 3 || end.HalfWritten != 10 {
		t.Error(end, err)
	}
	cut := io.MultiReader(strings.NewReader(chain), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, _, err := readAll(cut, ReadOptions{}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a stream that was cut gave %v", err)
	}
}

// FuzzRead holds a plain read against splitting, and any read against the file's bytes.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{string(chainOf(2, 0)), "\n\na\r\n\n\nb\n\n", "a\nb", `{"prevHash":"\`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		var want [][]byte
		if trimmed := bytes.TrimRight(file, "\n"); len(trimmed) > 0 {
			want = bytes.Split(trimmed, []byte("\n"))
		}
		plain, _, err := readAll(bytes.NewReader(file), ReadOptions{Plain: true})
		if err != nil || len(plain) != len(want) {
			t.Fatalf("%d records, want %d: %v", len(plain), len(want), err)
		}
		linked, _, _ := readAll(bytes.NewReader(file), ReadOptions{})
		for _, records := range [][]Record{plain, linked} {
			offset := int64(-1)
			for i, r := range records {
				offset += 1 + int64(len(want[i]))
				if !bytes.Equal(r.Line, want[i]) || r.Offset != offset || r.Head != sha256.Sum256(want[i]) || r.Unterminated != (offset == int64(len(file))) {
					t.Fatalf("record %d is %+v", i+1, r)
				}
				checkSchema(r.Line)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	chain := chainOf(100_000, 600)
	b.Run("records", func(b *testing.B) {
		b.SetBytes(int64(len(chain)))
		for b.Loop() {
			var tree anchor.Tree
			if _, err := Read(bytes.NewReader(chain), ReadOptions{}, func(r *Record) error { tree.Append(r.Leaf); return nil }); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("sha256", func(b *testing.B) {
		b.SetBytes(int64(len(chain)))
		for b.Loop() {
			sha256.Sum256(chain)
		}
	})
}

func TestRunsOfEmptyLines(t *testing.T) {
	run := strings.Repeat("\n", chunkSize+3)
	text := "\n\na\n\nb" + run + "c" + run
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for _, from := range []Position{{}, {Records: 3, Offset: 3}, {Records: 6, Offset: 7}} {
		end, err := Read(strings.NewReader(text[from.Offset:]), ReadOptions{Plain: true, From: from}, func(r *Record) error {
			line := lines[r.Records-1]
			if string(r.Line) != line || r.Head != sha256.Sum256([]byte(line)) || text[r.Offset-int64(len(line)):r.Offset+1] != line+"\n" {
				t.Fatalf("from %+v: %+v", from, r)
			}
			return nil
		})
		if err != nil || end.Records != uint64(len(lines)) || end.Offset != int64(len(text)-len(run)) {
			t.Fatalf("from %+v: %+v, %v", from, end, err)
		}
	}

	// A run costs as much as one line.
	var c chunk
	in := splitter{r: strings.NewReader(run)}
	in.fill(&c)
	c.hash(true)
	if c.used != 1 || c.memory() > 2*chunkSize {
		t.Fatalf("%d elements in %d bytes", c.used, c.memory())
	}
}

func TestReadHashesAllThatItTakes(t *testing.T) {
	chain := append(chainOf(6000, 600), `{"half`...)
	for _, stopAt := range []uint64{1, 3000, 7000} {
		unread := bytes.NewReader(chain)
		sum := sha256.New()
		_, err := Read(unread, ReadOptions{Hash: sum}, func(r *Record) error {
			if r.Records == stopAt {
				return SkipRest
			}
			return nil
		})
		want := sha256.Sum256(chain[:len(chain)-unread.Len()])
		if err != nil || !bytes.Equal(sum.Sum(nil), want[:]) {
			t.Errorf("stopped at %d, with %d bytes unread: %v", stopAt, unread.Len(), err)
		}
	}
}
