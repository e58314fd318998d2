package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Every time in a case is a number of seconds after startTime, which is 2026-08-02T09:00:00Z.
const startTime int64 = 1785661200

// stamp writes such a time in RFC 3339.
func stamp(seconds int64) string { return time.Unix(startTime+seconds, 0).UTC().Format(time.RFC3339) }

func toJSON(v any) string { return string(must(json.Marshal(v))) }

// jsonLines writes each text as a JSON string on a line of its own.
func jsonLines(texts []string) (file string) {
	for _, text := range texts {
		file += toJSON(text) + "\n"
	}
	return file
}

// replaceFirst replaces the first from in s. It panics if there is none, so that no case is left unchanged by mistake.
func replaceFirst(s, from, to string) string {
	if !strings.Contains(s, from) {
		panic(fmt.Sprintf("no %q in %q", from, s))
	}
	return strings.Replace(s, from, to, 1)
}

// bom is the byte-order mark of UTF-8.
const bom = "\xef\xbb\xbf"

// crlf gives a text the line ends of Windows.
func crlf(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

// utf16 saves ASCII text as Windows does.
func utf16(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" }
