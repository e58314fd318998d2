package secrets

import (
	"strconv"
	"strings"
)

// firstUnescaped returns the first byte that stands between double quotes, and the size of its spelling.
// It knows the escapes of both JSON and the shell, and leaves any other as it is.
func firstUnescaped(raw string) (c byte, size int) {
	if raw[0] != '\\' {
		return raw[0], 1
	}
	if i := strings.IndexByte("\"\\/$`nrt", byteAt(raw, 1)); i >= 0 {
		return "\"\\/$`\n\r\t"[i], 2
	}
	const codeSize = len(`\u0026`)
	if strings.HasPrefix(raw, `\u00`) && len(raw) >= codeSize {
		if code, err := strconv.ParseUint(raw[len(`\u`):codeSize], 16, 7); err == nil {
			return byte(code), codeSize
		}
	}
	return raw[0], 1
}

func unescape(raw string) string {
	text := make([]byte, 0, len(raw))
	for raw != "" {
		c, size := firstUnescaped(raw)
		text = append(text, c)
		raw = raw[size:]
	}
	return string(text)
}

// placeInEscaped turns spans of unescape(raw), which are in order and do not overlap, into spans of raw.
func placeInEscaped(raw string, spans []Span) {
	inRaw, inText := 0, 0
	place := func(at int) int {
		for ; inText < at; inText++ {
			_, size := firstUnescaped(raw[inRaw:])
			inRaw += size
		}
		return inRaw
	}
	for i := range spans {
		spans[i].Start = place(spans[i].Start)
		spans[i].End = place(spans[i].End)
	}
}
