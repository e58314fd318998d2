package oatr

import (
	"regexp"
	"strings"
	"testing"
)

func TestSalt(t *testing.T) {
	salted := regexp.MustCompile(`^(.*),"salt":"([0-9a-f]{32})"$`)
	seen := map[string]bool{}
	for record, want := range map[string]string{
		`{}`:                             ``,
		`{"a":{"salt":1}}`:               `,"a":{"salt":1}`,
		`{"salt":"a pinch"}`:             `,"ownSalt":"a pinch"`,
		`{"s\u0061lt":null,"ownSalt":2}`: `,"ownSalt2":null,"ownSalt":2`,
	} {
		d, err := prepare(new(Key), nil, []byte(record), Marks{Salt: true, Record: []string{"/salt/x"}})
		if err != nil {
			t.Fatal(err)
		}
		parts := salted.FindStringSubmatch(string(d.rest))
		if parts == nil || parts[1] != want || seen[parts[2]] {
			t.Fatalf("%s became %s", record, d.rest)
		}
		seen[parts[2]] = true
	}

	d, err := prepare(new(Key), nil, []byte(`{"salt":"a pinch"}`), Marks{})
	if err != nil || string(d.rest) != `,"salt":"a pinch"` {
		t.Fatalf("with no salt asked for: %+v, %v", d, err)
	}
}

func TestSaltSurvivesShortening(t *testing.T) {
	const limit = 2000
	d := &Draft{salt: newSaltMember(), rest: []byte(`,"a":"` + strings.Repeat("x", limit) + `"`)}
	d.finish(limit)
	size := len(lineStart([32]byte{}, nil)) + len(d.rest) + len("}")
	if !d.Shortened || size > limit || !strings.HasSuffix(string(d.rest), string(d.salt)) {
		t.Fatalf("%d bytes: %s", size, d.rest)
	}
}
