// Package testlog is a log for tests that signs and serves whatever it is told
// to. It shares no code with the registry, whose judgement it is there to test,
// or with the mirror. That is why it builds its own map and its own bundles.
//
// testlog.go has the log. lies.go has installs, an honest history, and the ways to cheat.
package testlog

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Key returns the same note key for the same name.
func Key(name string) (private, public string) {
	private, public, _ = note.GenerateKey(rand.NewChaCha8(sha256.Sum256([]byte(name))), name)
	return private, public
}

// A Tree is an RFC 6962 tree that keeps every node.
type Tree struct {
	size   int64
	hashes []tlog.Hash
}

// ReadHashes implements [tlog.HashReader].
func (t *Tree) ReadHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	for _, i := range indexes {
		if i >= int64(len(t.hashes)) {
			return nil, fmt.Errorf("no hash %d", i)
		}
		hashes = append(hashes, t.hashes[i])
	}
	return hashes, nil
}

func (t *Tree) add(leaf []byte) {
	t.hashes = append(t.hashes, must(tlog.StoredHashes(t.size, leaf, t))...)
	t.size++
}

// prove returns the consistency proof from the old size to the present one.
func (t *Tree) prove(old int64) []tlog.Hash {
	if old == 0 || old >= t.size {
		return nil
	}
	return must(tlog.ProveTree(t.size, old, t))
}

// A Log is driven from one goroutine, and serves from any.
type Log struct {
	Origin, URL string
	// Map is what the next epoch will claim.
	Map map[anchor.ID]anchor.MapEntry
	// Age is how long ago the log's one witness, "w", is made to cosign.
	Age time.Duration

	signer note.Signer

	// mu keeps the server from reading the rest while the test changes it.
	mu     sync.Mutex
	tree   Tree
	leaves [][]byte
	served map[string][]byte // checkpoints, by path
	filter func(path string, body []byte) []byte
}

// New starts an empty log. Two logs of one origin have the same key, and so can fork.
func New(t testing.TB, origin string) *Log {
	private, _ := Key(origin)
	l := &Log{
		Origin: origin,
		Map:    map[anchor.ID]anchor.MapEntry{},
		signer: must(note.NewSigner(private)),
		served: map[string][]byte{},
	}
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	l.URL = server.URL
	return l
}

// Policy names the logs, and as its quorum their witness, which the first one serves.
func Policy(logs ...*Log) *policy.Policy {
	var text string
	for _, l := range logs {
		_, public := Key(l.Origin)
		text += fmt.Sprintf("log %s %s\n", public, l.URL)
	}
	_, public := Key("w")
	text += fmt.Sprintf("witness w %s %s/w\nquorum w\n", must(cosignature.VKeyToCosignatureV1(public)), logs[0].URL)
	return must(policy.Parse([]byte(text)))
}

// Size returns the number of leaves.
func (l *Log) Size() uint64 { return uint64(len(l.leaves)) }

// Add appends a leaf and leaves the map alone.
func (l *Log) Add(leaf []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tree.add(leaf)
	l.leaves = append(l.leaves, leaf)
}

// Pad appends n leaves of an unknown kind.
func (l *Log) Pad(n int) {
	for range n {
		l.Add(fmt.Appendf(nil, "padding %d", l.Size()))
	}
}

// Accept appends a statement and makes it the install's latest, whatever the rules say.
func (l *Log) Accept(leaf []byte) {
	id := must(anchor.ParseStatement(leaf)).ID
	l.Map[id] = anchor.MapEntry{Key: id.MapKey(), LeafHash: tlog.RecordHash(leaf), Index: l.Size()}
	l.Add(leaf)
}

// Epoch returns an epoch of the present size and Map, and does not add it.
func (l *Log) Epoch() []byte {
	entries := slices.Collect(maps.Values(l.Map))
	epoch := anchor.Epoch{Map: mapRoot(entries, 0), Checkpoint: l.Checkpoint()}
	return epoch.Bytes()
}

func mapRoot(entries []anchor.MapEntry, depth int) anchor.Hash {
	switch len(entries) {
	case 0:
		return anchor.Hash{}
	case 1:
		return entries[0].Hash()
	}
	var sides [2][]anchor.MapEntry
	for _, e := range entries {
		sides[e.Key.Bit(depth)] = append(sides[e.Key.Bit(depth)], e)
	}
	return anchor.MapNodeHash(mapRoot(sides[0], depth+1), mapRoot(sides[1], depth+1))
}

// Head returns the head of the present size.
func (l *Log) Head() policy.Head {
	return policy.Head{Origin: l.Origin, Size: l.Size(), Root: must(tlog.TreeHash(l.tree.size, &l.tree))}
}

// Sign returns text with the log's signature alone.
func (l *Log) Sign(text string) []byte { return must(note.Sign(&note.Note{Text: text}, l.signer)) }

// Checkpoint returns the cosigned checkpoint of the present size, and does not publish it.
func (l *Log) Checkpoint() []byte {
	text := l.Head().Text()
	return append(l.Sign(text), cosign(text, time.Now().Add(-l.Age))...)
}

// cosign returns the signature line of the witness "w". It is made by hand, since
// the library's signer always uses the present time.
func cosign(text string, when time.Time) string {
	private, _ := Key("w")
	// The key is PRIVATE+KEY+NAME+KEYID+BASE64, and the base64 holds a type byte and the seed.
	encoded := strings.SplitN(private, "+", 5)[4]
	seed := must(base64.StdEncoding.DecodeString(encoded))[1:]
	keyID := must(cosignature.NewSignerForCosignatureV1(private)).KeyHash()
	message := fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", when.Unix(), text)

	sig := binary.BigEndian.AppendUint32(nil, keyID)
	sig = binary.BigEndian.AppendUint64(sig, uint64(when.Unix()))
	sig = append(sig, ed25519.Sign(ed25519.NewKeyFromSeed(seed), message)...)
	return fmt.Sprintf("— w %s\n", base64.StdEncoding.EncodeToString(sig))
}

// Publish adds an epoch, and serves a checkpoint that holds it.
func (l *Log) Publish() {
	l.Add(l.Epoch())
	l.Serve(l.Checkpoint())
}

// Serve makes checkpoint the log's published one.
func (l *Log) Serve(checkpoint []byte) { l.set("/checkpoint", checkpoint) }

// ServeAsWitness makes checkpoint the one that the witness holds.
func (l *Log) ServeAsWitness(checkpoint []byte) {
	l.set(fmt.Sprintf("/w/%x/checkpoint", sha256.Sum256([]byte(l.Origin))), checkpoint)
}

func (l *Log) set(path string, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.served[path] = body
}

// Filter passes each answer through f, one at a time. A nil result is a 404.
func (l *Log) Filter(f func(path string, body []byte) []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.filter = f
}

// Become makes l serve the history of other from now on.
func (l *Log) Become(other *Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tree, l.leaves, l.Map = other.tree, other.leaves, other.Map
}

// Request returns the add-checkpoint body that takes a witness from the old size to the present one.
func (l *Log) Request(old uint64) string {
	body := fmt.Sprintf("old %d\n", old)
	for _, h := range l.tree.prove(int64(old)) {
		body += h.String() + "\n"
	}
	return body + "\n" + string(l.Sign(l.Head().Text()))
}

// Get returns what the log serves at path, before any filter, or nil.
func (l *Log) Get(path string) []byte {
	if body, ok := l.served[path]; ok {
		return body
	}
	// Package tlog knows the paths of Go's checksum database, which differ a little from C2SP's.
	sumdbPath := strings.NewReplacer("/tile/entries/", "tile/8/data/", "/tile/", "tile/8/").Replace(path)
	tile, err := tlog.ParseTilePath(sumdbPath)
	if err != nil {
		return nil
	}
	if tile.L >= 0 { // a bundle has the level -1
		data, _ := tlog.ReadTileData(tile, &l.tree)
		return data
	}
	begin := int(tile.N) * 256
	end := begin + tile.W
	if end > len(l.leaves) {
		return nil
	}
	var bundle []byte
	for _, leaf := range l.leaves[begin:end] {
		bundle = binary.BigEndian.AppendUint16(bundle, uint16(len(leaf)))
		bundle = append(bundle, leaf...)
	}
	return bundle
}

func (l *Log) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	body := slices.Clone(l.Get(r.URL.Path))
	if l.filter != nil {
		body = l.filter(r.URL.Path, body)
	}
	l.mu.Unlock()
	if body == nil {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(body)
}

// History returns today's policy, followed by an earlier one that is replaced now. lines are that one's pins and ends.
func History(today, earlier *policy.Policy, lines ...string) *policy.Policy {
	replaced := time.Now().UTC().Format(time.RFC3339)
	return must(policy.Parse(fmt.Appendf(nil, "anchorlog/history/v1\n%searlier %s\n%s%s",
		today.Source, replaced, earlier.Source, strings.Join(lines, ""))))
}

// Pin returns a history's line that pins the log at its present size.
func (l *Log) Pin() string { return fmt.Sprintf("pin %s %d %s\n", l.Origin, l.Size(), l.Head().Root) }

// End returns a history's lines that end the log, whose last leaf must be an epoch.
func (l *Log) End() string {
	last := l.Size() - 1
	return l.Pin() + fmt.Sprintf("end %s %d %s %s\n",
		l.Origin, last, tlog.RecordHash(l.leaves[last]), base64.StdEncoding.EncodeToString(l.Checkpoint()))
}

// ChangeKey has the log sign with a second key from now on, and returns p with that key in place of the first.
func (l *Log) ChangeKey(p *policy.Policy) *policy.Policy {
	_, first := Key(l.Origin)
	private, public, _ := note.GenerateKey(rand.NewChaCha8([32]byte{2}), l.Origin)
	l.signer = must(note.NewSigner(private))
	return must(policy.Parse([]byte(strings.Replace(string(p.Source), first, public, 1))))
}
