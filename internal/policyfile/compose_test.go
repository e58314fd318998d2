package policyfile

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
)

func TestTheChosenQuorumIsSafe(t *testing.T) {
	for witnesses := 1; witnesses <= 64; witnesses++ {
		needed := safeThreshold(witnesses)
		shared := 2*needed - witnesses
		spare := witnesses - needed
		if shared < 1 || spare < 0 || witnesses >= 3 && spare < 1 || witnesses >= 4 && shared < 2 {
			t.Errorf("with %d of %d, two quorums share %d witnesses, and %d can be down", needed, witnesses, shared, spare)
		}
	}
}

func TestFindLines(t *testing.T) {
	_, key, err := note.GenerateKey(rand.Reader, "log.example")
	if err != nil {
		t.Fatal(err)
	}
	_, other, err := note.GenerateKey(rand.Reader, "other.example")
	if err != nil {
		t.Fatal(err)
	}
	want := Line{IsLog: true, Name: "log.example", Key: key, URL: "https://log.example:8340/1"}
	line := want.String()
	for name, text := range map[string]string{
		"saved on Windows":      "\ufeff" + line + " \r\n",
		"in a sentence":         "Our log (" + line + "/). Thanks!",
		"wrapped in a reply":    "> " + strings.ReplaceAll(line, " ", "\n> "),
		"from a web page":       strings.ReplaceAll(line, " ", "\u00a0"),
		"before a comment":      line + "\n# log " + other,
		"before a comment, CRs": line + "\r# log " + other,
	} {
		got, err := FindLines(text)
		if err != nil || !slices.Equal(got, []Line{want}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	for name, text := range map[string]string{
		"a key alone":         other,
		"a key that is cut":   "log " + other[:len(other)-8],
		"a key under a name":  "log x" + other,
		"a log's key misused": "witness w " + other,
	} {
		got, err := FindLines(line + "\r\n" + text)
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
