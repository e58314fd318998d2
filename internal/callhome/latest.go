package callhome

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// firstWindow is how many bytes at the chain's end are read at first: about a hundred call records.
const firstWindow = 128 << 10

// latest is what the end of a chain says about its party.
type latest struct {
	// signers has the DID of each call record, oldest first.
	signers []string
	// byKeyID has the last record under each key id.
	byKeyID map[string]*a2a.Record
}

// owner returns the DID that signed most of the records, and of two such the earlier, or "" if there are no records.
// So a stray record under a wrong key, which the first release let through, does not lock the right key out.
func (l *latest) owner() string {
	counts := map[string]int{}
	for _, did := range l.signers {
		counts[did]++
	}
	owner := ""
	for _, did := range l.signers {
		if counts[did] > counts[owner] {
			owner = did
		}
	}
	return owner
}

// PeersDir is the folder of a home in which a proxy keeps a home for each counterparty.
const PeersDir = "peers"

// CalleesDir is the folder of a home in which callers' proxies remember the DID at each URL.
const CalleesDir = "a2a-callees"

// readLatestOfParty turns to the counterparties' homes if the home itself has no call records.
func readLatestOfParty(home string) (*latest, error) {
	found, err := readLatest(home)
	peers, _ := os.ReadDir(filepath.Join(home, PeersDir)) // most homes have none
	for _, peer := range peers {
		if err == nil && len(found.signers) == 0 && peer.IsDir() {
			found, err = readLatest(filepath.Join(home, PeersDir, peer.Name()))
		}
	}
	return found, err
}

// readLatest reads ever more of the chain's end, until it meets a call record or the chain's start.
func readLatest(home string) (*latest, error) {
	found := &latest{byKeyID: map[string]*a2a.Record{}}
	chain, err := oatr.Open(filepath.Join(home, oatr.ChainFile))
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	if err != nil {
		return nil, readError(home, err)
	}
	defer chain.Close()
	info, err := chain.Stat()
	if err != nil {
		return nil, readError(home, err)
	}
	for window := int64(firstWindow); ; window *= 8 {
		start := max(0, info.Size()-window)
		if err := found.read(io.NewSectionReader(chain, start, info.Size()-start)); err != nil {
			return nil, readError(home, err)
		}
		if len(found.signers) > 0 || start == 0 {
			return found, nil
		}
	}
}

// read takes whole lines. The first may be only the end of one, which does not parse.
func (l *latest) read(part io.Reader) error {
	lines := bufio.NewScanner(part)
	lines.Buffer(nil, oatr.MaxRecordSize+1)
	for lines.Scan() {
		r, err := a2a.ParseLine(lines.Bytes())
		if err == nil && r != nil {
			l.signers = append(l.signers, r.Signer())
			l.byKeyID[r.SigningKeyID] = r
		}
		// The event of a prune or an erasure names the signers of the records that went.
		dropped := gap.ParseEvent(lines.Bytes())
		if dropped != nil {
			l.signers = append(l.signers, slices.Sorted(maps.Keys(dropped.CallNumbers))...)
		}
	}
	return lines.Err()
}
