package statedir

import (
	"os"
	"testing"
)

// The seeds are what the first release wrote. Package install tests the rest of this one.
func FuzzState(f *testing.F) {
	for _, name := range []string{KeyFile, ConfigFile} {
		file, err := os.ReadFile("../../anchor/install/testdata/v1/anchor/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if key, ok := parseKey(file); ok {
			if again, ok := parseKey(key.bytes()); !ok || !again.Equal(key.PrivateKey) || again.Private != key.Private {
				t.Fatal("the key changed")
			}
		}
		if c, err := parseConfig(file); err == nil && c.Version != version {
			t.Fatalf("took version %d", c.Version)
		}
	})
}
