package oatr

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor"
)

func TestALongNameOverManySecrets(t *testing.T) {
	name := strings.Repeat("k", 50_000)
	got := prepared(t, `{"detail":{"env":{"`+name+`":"`+strings.Repeat("PASSWORD=abcd ", 1400)+`"}}}`)
	refs := strings.Repeat(`,{"path":"/env","hmac":"`+digest("abcd")+`"}`, 1400)
	want := `,"detail":{"env":{"` + name + `":"` + strings.Repeat("PASSWORD="+redacted+" ", 1400) + `"}},"redactionRefs":[` + refs[1:] + `]`
	if got != want {
		t.Errorf("got %d bytes that end in %s", len(got), got[len(got)-200:])
	}
}

func TestReferencesBeyondTheirRoomAreCounted(t *testing.T) {
	const secrets = 5000
	record := `{"detail":{"` + strings.Repeat("k", 1000) + `":"` + strings.Repeat("PASSWORD=abcd ", secrets) + `"}}`
	rest := prepared(t, record)
	var got struct {
		RedactionRefs        []struct{}
		RedactionRefsOmitted int
	}
	must(t, json.Unmarshal([]byte("{"+rest[1:]+"}"), &got))
	if len(rest) > 2<<20 || strings.Contains(rest, "=abcd") || got.RedactionRefsOmitted == 0 || len(got.RedactionRefs)+got.RedactionRefsOmitted != secrets {
		t.Errorf("%d bytes, %d references and %d omitted", len(rest), len(got.RedactionRefs), got.RedactionRefsOmitted)
	}
}

func TestARecordAtTheLimitIsRecorded(t *testing.T) {
	home := newHome(t, 0)
	start, end := `{"event":"e","detail":{"result":"`, `","token":"a","what":"kept"}}`
	record(t, home, start+strings.Repeat(" ", MaxRecordSize-len(start)-len(end))+end)
	chain := read(t, home, ChainFile)
	want := ` bytes","token":"` + redacted + `","what":"kept"},"redactionRefs":[{"path":"/token"`
	if v := verify(t, home); !v.OK || v.Records != 1 || len(chain) < MaxRecordSize-1000 || !strings.Contains(chain[len(chain)-200:], want) {
		t.Errorf("%+v: %d bytes that end in %s", v, len(chain), chain[len(chain)-200:])
	}
}

func randomValue(r *rand.Rand, depth int) string {
	var parts []string
	switch kind := r.IntN(6); {
	case kind == 0:
		return "1" + strings.Repeat("0", r.IntN(400))
	case kind < 3 || depth == 0:
		characters := []string{"a", "é", "😀", `\n`, `\\`, `\"`, `\u00e9`, `\ud83d\uDE00`}
		for range r.IntN(1 << r.IntN(11)) {
			parts = append(parts, characters[r.IntN(len(characters))])
		}
		return `"` + strings.Join(parts, "") + `"`
	case kind == 3:
		return strings.Repeat("[", 10) + randomValue(r, depth-1) + strings.Repeat("]", 10)
	case kind == 4:
		for range r.IntN(12) {
			parts = append(parts, randomValue(r, depth-1))
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	for range r.IntN(12) {
		parts = append(parts, `"`+strings.Repeat("n", r.IntN(1<<r.IntN(10)))+`":`+randomValue(r, depth-1))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func TestAnyRecordIsMadeToFit(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	const ref = `,{"path":"/a","hmac":"0123456789abcdef"}`
	for range 2000 {
		rest := `,"action":{"payload":{"a":` + randomValue(r, 3) + `,"b":` + randomValue(r, 3) + `,"command":"kept"}},"decision":{}`
		refs, limit := r.IntN(100), 1500+r.IntN(8000)
		d := &Draft{rest: []byte(rest), refs: []byte(strings.Repeat(ref, refs))}
		whole := rest + string(d.lastMembers())
		d.finish(limit)
		start := string(lineStart(anchor.Hash{}, nil))
		line := start + string(d.rest) + "}"
		var got struct {
			Action               struct{ Payload struct{ Command string } }
			RedactionRefs        []struct{}
			RedactionRefsOmitted int
		}
		must(t, json.Unmarshal([]byte(line), &got))
		// A character that was cut in two is decoded as U+FFFD.
		var decoded any
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		must(t, decoder.Decode(&decoded))
		switch {
		case len(line) > limit || strings.ContainsRune(fmt.Sprint(decoded), utf8.RuneError):
			t.Fatalf("%d bytes for a limit of %d: %s", len(line), limit, line)
		case got.Action.Payload.Command != "kept" || len(got.RedactionRefs)+got.RedactionRefsOmitted != refs:
			t.Fatalf("too much was lost: %s", line)
		case d.Shortened != strings.Contains(line, shortened) || len(start+whole+"}") <= limit && string(d.rest) != whole:
			t.Fatalf("%s became %s", whole, line)
		}
	}
}

func TestMarks(t *testing.T) {
	token := sample("ghp_", 36)
	record := `{"who":"x1","detail":{"a":{"b":"x2"},"a-b":"kept","a/b":"x3","a0":"kept","l":["kept","x4"],"":{"":"x5"},"` + token + `":{"pin":"x6"},
		"twice":"x7","twice":"x8","own":"x9"},"redactPaths":[],"redactPaths":["/own"]}`
	matched := []string{"/a", "/a/b", "/a/inside", "/a~1b", "/l/1", "//", "/" + token + "/pin", "/twice", "/twice"}
	unmatched := []string{"/who", "/a-", "/a0/b", "/l/2", "/l/01", "/A"}
	d, err := prepare(new(Key), nil, []byte(record), Marks{Payload: slices.Concat(matched, unmatched), Record: []string{"/who", "/absent"}})
	must(t, err)
	if strings.Contains(string(d.rest), `"x`) || strings.Count(string(d.rest), "kept") != 3 || !slices.Equal(d.Unmatched, unmatched) {
		t.Errorf("%s, with %q unmatched", d.rest, d.Unmatched)
	}
}

func TestOtherSecretsDoNotCrowdOutAMarkedOne(t *testing.T) {
	var others strings.Builder
	for i := range 2 * maxEchoes {
		fmt.Fprintf(&others, "PASSWORD=other%04d ", i)
	}
	got := prepared(t, `{"detail":{"env":"`+others.String()+`","user":"alice-smith","note":"for alice-smith"}}`, "/user")
	if strings.Contains(got, "alice") {
		t.Error("the marked value is still there")
	}
}

// BenchmarkManyMarks shows that ten times the pointers cost about ten times as much.
func BenchmarkManyMarks(b *testing.B) {
	for _, n := range []int{2_000, 20_000} {
		var fields, pointers []string
		for i := range n {
			fields = append(fields, fmt.Sprintf(`"k%d":"value %[1]d"`, i))
			pointers = append(pointers, fmt.Sprintf(`"/k%d"`, i))
		}
		record := []byte(`{"detail":{` + strings.Join(fields, ",") + `},"redactPaths":[` + strings.Join(pointers, ",") + `]}`)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				_, err := prepare(new(Key), nil, record, Marks{})
				must(b, err)
			}
		})
	}
}
