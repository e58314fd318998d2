package gzfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func compress(text []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(text)
	_ = w.Close()
	return out.Bytes()
}

func read(data []byte) (string, error) {
	text, err := io.ReadAll(NewReader(bytes.NewReader(data), "app.log.gz"))
	return string(text), err
}

func TestReadsGzipAndPlainText(t *testing.T) {
	for _, want := range []string{"", "a", "one\ntwo\n"} {
		for _, data := range [][]byte{[]byte(want), compress([]byte(want)), append(compress(nil), compress([]byte(want))...)} {
			got, err := read(data)
			if got != want || err != nil {
				t.Errorf("%q: got %q, %v", data, got, err)
			}
		}
	}
}

func TestSaysWhatIsWrong(t *testing.T) {
	whole := compress([]byte(strings.Repeat("a line\n", 100)))
	for size := MagicSize; size < len(whole); size++ {
		_, err := read(whole[:size])
		if !errors.Is(err, ErrTruncated) || !strings.HasPrefix(err.Error(), "app.log.gz: ") {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	whole[len(whole)-6] ^= 1
	_, err := read(whole)
	if !errors.Is(err, ErrDamaged) {
		t.Errorf("a wrong checksum: %v", err)
	}
	bomb := bytes.Repeat(compress(make([]byte, 4<<20)), 1000)
	n, err := io.Copy(io.Discard, NewReader(bytes.NewReader(bomb), "bomb.gz"))
	if !errors.Is(err, ErrEndless) || n > 3*allowance {
		t.Errorf("a bomb: %d bytes, %v", n, err)
	}
	_, err = io.ReadAll(NewReader(io.MultiReader(bytes.NewReader(whole[:20]), iotest.ErrReader(io.ErrClosedPipe)), "pipe"))
	if !errors.Is(err, io.ErrClosedPipe) || IsBad(err) {
		t.Errorf("a reader that fails: %v", err)
	}
}
