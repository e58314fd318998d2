package main

import (
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

func TestATokenThatCouldNotBePrintedIsNotAdded(t *testing.T) {
	reader, closedPipe := io.Pipe()
	_ = reader.Close()
	for _, args := range [][]string{{"log", "token", "FILE", "label"}, {"a2a", "token", "FILE", "--auditor", "name"}} {
		args[2] = filepath.Join(t.TempDir(), "tokens")
		for _, out := range []io.Writer{closedPipe, io.Discard, closedPipe} {
			before, _ := os.ReadFile(args[2])
			root := newRoot()
			root.SetArgs(args)
			root.SetOut(out)
			err := root.ExecuteContext(t.Context())
			after, _ := os.ReadFile(args[2])
			printed := out == io.Discard
			added := len(after) > len(before)
			if added != printed || (err == nil) != printed {
				t.Errorf("%s: printed %t, added %t: %v", args[0], printed, added, err)
			}
		}
	}
}

func FuzzParseProxies(f *testing.F) {
	for _, seed := range []string{"10.0.0.0/8", " 127.0.0.1", "::1", "::ffff:10.0.0.1", "::ffff:10.0.0.0/104", "fe80::1%eth0", "proxy.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		prefixes, err := parseProxies([]string{value})
		if err != nil {
			return
		}
		// The log compares addresses in this form, so any other would trust nobody.
		if !prefixes[0].Contains(prefixes[0].Addr().Unmap()) {
			t.Fatalf("%q gives %v, which does not hold its own address", value, prefixes[0])
		}
		if again, err := netip.ParsePrefix(prefixes[0].String()); err != nil || again != prefixes[0] {
			t.Fatalf("%q gives %v, and then %v", value, prefixes[0], again)
		}
	})
}
