package recordtime

import (
	"testing"
	"time"
)

func TestForms(t *testing.T) {
	for value, want := range map[string]string{
		`"2026-08-02T09:00:00Z"`:            "2026-08-02T09:00:00Z",
		`"2026-08-02 11:00:00,25+0200"`:     "2026-08-02T09:00:00.25Z",
		`1785661200`:                        "2026-08-02T09:00:00Z",
		`1785661200.1234567891`:             "2026-08-02T09:00:00.123456789Z",
		`1785661200123.5`:                   "2026-08-02T09:00:00.1235Z",
		`1785661200123456`:                  "2026-08-02T09:00:00.123456Z",
		`9999999999999999999`:               "2286-11-20T17:46:39.999999999Z",
		`"2026-08-02 09:00:00"`:             "no zone",
		`"2026-08-02T09:00:00.5"`:           "no zone",
		`"2026-08-02T09:00:00Z\",\"a\":\""`: "none",
		`"2026-08-02_09:00:00Z"`:            "none",
		`"1785661200"`:                      "none",
		`20260802090000`:                    "none",
		`178566120`:                         "none",
		`-1785661200`:                       "none",
		`1.7856612e9`:                       "none",
		`null`:                              "none",
	} {
		line := []byte(`{"ts":"2020-01-01T00:00:00Z","time":` + value + `}`)
		got := "none"
		if ts, ok := Member("time").Of(line); ok {
			got = ts.UTC().Format(time.RFC3339Nano)
		} else if Member("time").LacksZone(line) {
			got = "no zone"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
	if _, ok := Member("").Of([]byte(`{"ts":1785661200}`)); ok {
		t.Error("a ts is a number only if the auditor names it")
	}
}
