package mcpproxy

import (
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestWideEncodingsAreRefusedWithoutTheirText(t *testing.T) {
	t.Parallel()
	// In these encodings, one byte of 上 is a line feed.
	const call = `{"id":1,"method":"tools/call","params":{"name":"上上a","arguments":{"password":"hunter2"}}}` + "\n"
	home := newHome(t)
	w := newWeb(t, Options{Home: home}, func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
	var all string
	for _, e := range []encoding.Encoding{
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	} {
		wide, err := e.NewEncoder().String(call)
		must(t, err)
		w.want(415, "encoding", "POST", "/", wide)
		w.want(415, "encoding", "POST", "/", gzipped(wide), "Content-Encoding", "gzip")
		all += wide
	}
	if got := through(t, Options{Home: home}, "echo", all); strings.Contains(got, "\x00") || !strings.Contains(got, "encoding") {
		t.Errorf("on stdio, got %q", got)
	}
	if chain := string(chainOf(t, home)); strings.Contains(chain, `\u0000`) || !strings.Contains(chain, "not UTF-8") {
		t.Errorf("the chain is\n%s", chain)
	}
}
