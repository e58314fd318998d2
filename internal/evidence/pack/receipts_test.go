package pack

import (
	"encoding/json"
	"testing"
)

func FuzzDecodePlainAgreesWithJSON(f *testing.F) {
	for _, text := range []string{`"a\n— b\n"`, `""`, `"`, `"a\"`, `"a\\n"`, `"a"b"`, "\"a\tb\"", "\"\xff\"", `"\u0041"`, `null`, `"a" `} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		plain, isPlain := decodePlain(text)
		var want string
		err := json.Unmarshal(text, &want)
		if isPlain && (err != nil || want != string(plain)) {
			t.Fatalf("%q gives %q, and package json gives %q and %v", text, plain, want, err)
		}
	})
}
