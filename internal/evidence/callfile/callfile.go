// Package callfile reads and writes the file in which an arbiter gets the calls between two parties. Users know it as a bundle.
// It is a zip that holds only these:
//
//	bundle.json           the format's version, and what the maker says of the rest
//	fleets/<id>.zip       a fleet's pack
//	chains/<hash>.zip     a chain's pack
//	documents/<hash>.json a DID document
//	payloads/<hash>       an input, an output, a pact or an attestation
//
// <hash> is the SHA-256 of that entry, in hex. The package judges nothing, and nothing that it returns is to be trusted.
// read.go refuses a zip that could show a person other bytes than it gives, and write.go makes one.
package callfile

import (
	"regexp"
	"time"
)

// Format names the version.
const Format = "anchorlog/bundle/v1"

const (
	manifestName    = "bundle.json"
	maxManifestSize = 64 << 10
)

// A Kind is one of the folders in the zip.
type Kind struct {
	folder, suffix string
	// most is how many entries of the kind there may be.
	most int
}

// The kinds of entry.
var (
	Fleets    = Kind{"fleets/", ".zip", 100}
	Chains    = Kind{"chains/", ".zip", 1000}
	Documents = Kind{"documents/", ".json", 100}
	Payloads  = Kind{"payloads/", "", 500_000}

	kinds = []Kind{Fleets, Chains, Documents, Payloads}
)

// keyPattern matches an id or a hash.
var keyPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (k Kind) name(key string) string { return k.folder + key + k.suffix }

// A Manifest is what the maker says. It is for people: a reader goes only by Format.
type Manifest struct {
	Format  string    `json:"format"`
	Parties []string  `json:"parties"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until"`
}
