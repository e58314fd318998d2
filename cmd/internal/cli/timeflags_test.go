package cli

import (
	"encoding/json"
	"os"
	"testing"
	"time"
)

func TestTypedTimes(t *testing.T) {
	file, err := os.ReadFile("../../../docs/spec/typed-times.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases struct {
		Now       time.Time
		Times     map[string]*time.Time
		Durations map[string]*float64
	}
	if err := json.Unmarshal(file, &cases); err != nil || len(cases.Times) == 0 || len(cases.Durations) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for text, want := range cases.Times {
		if got, err := parseTime(text, cases.Now); (err != nil) != (want == nil) || want != nil && !got.Equal(*want) {
			t.Errorf("the time %q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for text, want := range cases.Durations {
		if got, err := parseDuration(text); (err != nil) != (want == nil) || want != nil && got.Seconds() != *want {
			t.Errorf("the duration %q: got %v, %v", text, got, err)
		}
	}
}
