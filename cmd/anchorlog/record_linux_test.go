package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func TestALineThatIsSealedLaterCountsAsRecorded(t *testing.T) {
	key := filepath.Join(t.TempDir(), "key")
	run := func(stdin io.Reader, args ...string) (stderr string, err error) {
		var out, warnings strings.Builder
		root := newRoot()
		root.SetArgs(args)
		root.SetIn(stdin)
		root.SetOut(&out)
		root.SetErr(&warnings)
		err = root.ExecuteContext(t.Context())
		return warnings.String(), err
	}
	if _, err := run(strings.NewReader(""), "a2a", "keygen", key); err != nil {
		t.Fatal(err)
	}
	const call = `{"calleeDid":"did:web:b.example","capability":"search","capabilityVersion":"1","input":1,"status":"error","errorCode":"unreachable",` +
		`"callId":"1","requestSentAt":"2026-03-02T12:00:00Z","calleeNetworkId":"main","pact":"p","pactVersion":"1","verificationTier":1,"attestation":{}}`
	for line, command := range map[string][]string{
		`{"event":"search","detail":{}}`: {"record"},
		call:                             {"a2a", "record", "--key", key, "--role", "caller"},
	} {
		home := t.TempDir()
		if _, err := run(strings.NewReader(""), "record", home); err != nil {
			t.Fatal(err)
		}
		// Nothing can be renamed onto a mount point.
		seal := filepath.Join(home, oatr.SealFile)
		if err := syscall.Mount(seal, seal, "", syscall.MS_BIND, ""); err != nil {
			t.Skipf("a seal that cannot be replaced needs the right to mount: %v", err)
		}
		stdin := io.MultiReader(strings.NewReader(line+"\n"), afterRecords{home, 1}, strings.NewReader(line+"\n"))
		warnings, err := run(stdin, append(command, home)...)
		if err := syscall.Unmount(seal, syscall.MNT_DETACH); err != nil {
			t.Fatal(err)
		}
		if err == nil || !strings.HasPrefix(err.Error(), "stdin line 2:") || !strings.Contains(warnings, "Do not send it again") {
			t.Fatalf("%s: %v, after %q", command[0], err, warnings)
		}
		if _, err := run(strings.NewReader(line), append(command, home)...); err != nil {
			t.Fatal(err)
		}
		if _, err := run(strings.NewReader(""), "verify", home); err != nil {
			t.Error(err)
		}
		chain, err := os.ReadFile(filepath.Join(home, oatr.ChainFile))
		if err != nil || strings.Count(string(chain), `"search"`) != 2 {
			t.Errorf("%s: two lines were reported as recorded: %v\n%s", command[0], err, chain)
		}
	}
}
