package oatr

import (
	"crypto/rand"
	"fmt"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// A record that is left out of the evidence still shows its hash, which confirms an exact guess of the line. A salt defeats that.

const (
	saltName = "salt"
	saltSize = 16
)

// newSaltMember returns a fresh member "salt", after a comma.
func newSaltMember() []byte {
	var salt [saltSize]byte
	_, _ = rand.Read(salt[:]) // it never fails
	return fmt.Appendf(nil, `,"%s":"%x"`, saltName, salt)
}

// nameForOwnSalt returns the raw name under which a record's own member "salt" is kept beside
// ours. Nothing says that its value is random, and a name that stood twice would confuse readers.
func nameForOwnSalt(record []byte) []byte {
	taken := map[string]bool{}
	for name := range jsonskim.Members(record) {
		taken[string(jsonskim.Text(name))] = true
	}
	name := "ownSalt"
	for number := 2; taken[name]; number++ {
		name = fmt.Sprint("ownSalt", number)
	}
	return quote(name)
}
