package callserver

import (
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/a2a/store"
)

func TestATokensLineGivesItsRights(t *testing.T) {
	for line, want := range map[string]store.Rights{
		"party did:web:a": {Party: "did:web:a"}, "party did:web:a payloads": {Party: "did:web:a", Payloads: true},
		"auditor payloads": {Auditor: true}, "auditor court payloads": {Auditor: true, Payloads: true},
		"": {}, "auditor": {}, "party": {}, "build-7": {}, "admin x": {}, "party did:web:a auditor": {}, "auditor court no payloads": {},
	} {
		if got := rightsOf(strings.Fields(line)); got != want {
			t.Errorf("%q: %+v", line, got)
		}
	}
}
