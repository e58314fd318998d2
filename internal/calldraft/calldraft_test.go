package calldraft

import "testing"

func FuzzParseCallLine(f *testing.F) {
	f.Add([]byte(` { "input" : {"a":1} , "verificationTier":0,"outputBase64":"AA==","callId":"c"} `))
	f.Fuzz(func(t *testing.T, line []byte) {
		if d, err := Parse(line); err == nil && len(d.Payloads) > 0 && d.Record.PayloadStorageRef == "" {
			t.Fatal("payloads are kept, and the record does not say where")
		}
	})
}
