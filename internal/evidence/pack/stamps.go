package pack

import (
	"errors"
	"io/fs"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/stamp"
)

// Stamps lie beside the receipts, where a verifier that knows nothing of them does not look.
const stampsSuffix = ".stamps"

// AddStamps adds the list of stamp proofs for one install in one log.
func (w *Writer) AddStamps(id anchor.ID, origin string, list []byte) error {
	return w.add(anchorsFile(id, origin, stampsSuffix), list)
}

// ReadStamps returns that list, unparsed. It is empty if the pack has none.
func (p *Pack) ReadStamps(id anchor.ID, origin string) ([]byte, error) {
	list, err := p.readFile(anchorsFile(id, origin, stampsSuffix), stamp.MaxListSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return list, err
}

// HasStamps reports whether the pack has that list.
func (p *Pack) HasStamps(id anchor.ID, origin string) bool {
	file, _, err := p.open(anchorsFile(id, origin, stampsSuffix))
	if err != nil {
		return false
	}
	_ = file.Close()
	return true
}
