package audit

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A scripted log does what a real one cannot be made to: it has any past, holds
// inert statements and lies. It answers in this process, and opens no socket.
type scripted struct {
	origin string
	// now and witness are how the next leaf's checkpoint will be cosigned.
	now     time.Time
	witness string
	// filter, if set, answers in place of the log, which it may call.
	filter func(w http.ResponseWriter, r *http.Request, log http.HandlerFunc)

	mu       sync.Mutex
	requests int
	tree     tree
	leaves   []scriptedLeaf
	accepted map[anchor.ID][]uint64
	// under holds the leaves whose receipt is under another checkpoint than their first.
	under map[uint64]uint64
}

type scriptedLeaf struct {
	data    []byte
	seq     uint64
	time    time.Time
	witness string
}

func newScripted(origin string) *scripted {
	return &scripted{origin: origin, now: time.Now(), witness: "w", accepted: map[anchor.ID][]uint64{}, under: map[uint64]uint64{}}
}

func noteKey(name string) (private, public string) {
	private, public, _ = note.GenerateKey(rand.NewChaCha8(sha256.Sum256([]byte(name))), name)
	return private, public
}

// options trust the logs, and the present witness of the first.
func options(logs ...*scripted) Options {
	_, public := noteKey(logs[0].witness)
	text := fmt.Sprintf("witness w %s\nquorum w\n", must(cosignature.VKeyToCosignatureV1(public)))
	byHost := map[string]*scripted{}
	for _, l := range logs {
		_, public := noteKey(l.origin)
		text, byHost[l.origin] = text+fmt.Sprintf("log %s http://%s\n", public, l.origin), l
	}
	return Options{Policy: must(policy.Parse([]byte(text))), Client: client.Options{HTTP: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		l, w := byHost[r.URL.Host], httptest.NewRecorder()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.requests++; l.filter != nil {
			l.filter(w, r, l.serve)
		} else {
			l.serve(w, r)
		}
		return w.Result(), nil
	})}}}
}

// add logs a leaf, and leaves the map alone.
func (l *scripted) add(leaf []byte) uint64 {
	l.tree.add(leaf)
	l.leaves = append(l.leaves, scriptedLeaf{data: leaf, time: l.now, witness: l.witness})
	return uint64(len(l.leaves) - 1)
}

func (l *scripted) accept(o *owner) uint64 {
	index := l.add(o.sign(l.origin))
	l.leaves[index].seq, l.accepted[o.id] = uint64(o.seq), append(l.accepted[o.id], index)
	return index
}

func (l *scripted) checkpoint(size uint64) []byte {
	last := l.leaves[size-1]
	text := policy.Head{Origin: l.origin, Size: size, Root: must(tlog.TreeHash(int64(size), &l.tree))}.Text()
	logKey, _ := noteKey(l.origin)
	private, _ := noteKey(last.witness)
	key := ed25519.NewKeyFromSeed(must(base64.StdEncoding.DecodeString(strings.SplitN(private, "+", 5)[4]))[1:])
	sig := binary.BigEndian.AppendUint32(nil, must(cosignature.NewSignerForCosignatureV1(private)).KeyHash())
	sig = binary.BigEndian.AppendUint64(sig, uint64(last.time.Unix()))
	sig = append(sig, ed25519.Sign(key, fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", last.time.Unix(), text))...)
	return fmt.Appendf(must(note.Sign(&note.Note{Text: text}, must(note.NewSigner(logKey)))), "— %s %s\n", last.witness, base64.StdEncoding.EncodeToString(sig))
}

func (l *scripted) receipt(index, minSize uint64) *anchor.Receipt {
	size := max(index+1, minSize, l.under[index])
	return &anchor.Receipt{Leaf: l.leaves[index].data, Index: index, Proof: must(tlog.ProveRecord(int64(size), int64(index), &l.tree)), Checkpoint: l.checkpoint(size)}
}

// mapOf returns the root of the entries, and fills in the proof for key if there is one.
func mapOf(entries []anchor.MapEntry, depth int, key anchor.MapKey, proof *anchor.MapProof) anchor.Hash {
	if len(entries) == 0 {
		return anchor.Hash{}
	} else if len(entries) == 1 {
		proof.End = &entries[0]
		return entries[0].Hash()
	}
	var sides [2][]anchor.MapEntry
	for _, e := range entries {
		sides[e.Key.Bit(depth)] = append(sides[e.Key.Bit(depth)], e)
	}
	var roots [2]anchor.Hash
	own := key.Bit(depth)
	roots[1-own] = mapOf(sides[1-own], depth+1, key, &anchor.MapProof{})
	proof.Path = append(proof.Path, roots[1-own])
	roots[own] = mapOf(sides[own], depth+1, key, proof)
	return anchor.MapNodeHash(roots[0], roots[1])
}

// lookup writes an epoch as of l.now, and answers under it.
func (l *scripted) lookup(id anchor.ID) *anchor.Lookup {
	k := &anchor.Lookup{ID: id}
	var entries []anchor.MapEntry
	for other := range maps.Keys(l.accepted) {
		index := slices.Max(l.accepted[other])
		entries = append(entries, anchor.MapEntry{Key: other.MapKey(), LeafHash: anchor.LeafHash(l.leaves[index].data), Index: index})
		if other == id {
			k.Statement = l.leaves[index].data
		}
	}
	epoch := anchor.Epoch{Map: mapOf(entries, 0, id.MapKey(), &k.Proof), Checkpoint: l.checkpoint(l.add([]byte("a leaf of an unknown kind")) + 1)}
	k.Epoch = l.receipt(l.add(epoch.Bytes()), 0)
	return k
}

func (l *scripted) serve(w http.ResponseWriter, r *http.Request) {
	if strings.Contains(r.URL.Path, "/v1/stamps/") {
		http.NotFound(w, r)
		return
	}
	number := func(name string) uint64 { return must(strconv.ParseUint(r.URL.Query().Get(name), 10, 64)) }
	switch path := strings.Split(r.URL.Path, "/"); {
	case path[1] == "tile":
		tile := must(tlog.ParseTilePath(strings.NewReplacer("/tile/entries/", "tile/8/data/", "/tile/", "tile/8/").Replace(r.URL.Path)))
		if tile.L >= 0 {
			must(w.Write(must(tlog.ReadTileData(tile, &l.tree))))
			return
		}
		for _, leaf := range l.leaves[tile.N*256:][:tile.W] {
			must(w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(leaf.data))), leaf.data...)))
		}
	case path[2] == "receipts":
		must(w.Write(l.receipt(must(strconv.ParseUint(path[3], 10, 64)), number("size")).Bytes()))
	case len(path) == 4:
		must(w.Write(l.lookup(must(anchor.ParseID(path[3]))).Bytes()))
	default:
		rest, from, least := l.accepted[must(anchor.ParseID(path[3]))], number("from"), number("index")
		for len(rest) > 0 && (l.leaves[rest[0]].seq < from || rest[0] < least) {
			rest = rest[1:]
		}
		page := []map[string]string{}
		for _, index := range rest[:min(len(rest), int(number("limit")))] {
			page = append(page, map[string]string{"receipt": string(l.receipt(index, 0).Bytes())})
		}
		check(json.NewEncoder(w).Encode(map[string]any{"statements": page, "more": len(rest) > len(page)}))
	}
}

// receiptLines writes a pack's file of receipts.
func (l *scripted) receiptLines(indexes ...uint64) func(string) string {
	return func(string) (text string) {
		for _, index := range indexes {
			text += string(must(json.Marshal(string(l.receipt(index, 0).Bytes())))) + "\n"
		}
		return text
	}
}
