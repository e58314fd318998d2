package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const (
	// callsPerPair is how many calls each pair of a caller and a callee makes. Both record each call.
	callsPerPair = 50_000
	// callsPerTree is the size of a session, whose first call is the parent of the others.
	callsPerTree = 10
)

// A callSet derives all that call n holds from n, so that a query knows what to look for. The first perPair
// calls are the first pair's, and so on.
type callSet struct{ perPair int }

func (callSet) digest(kind string, n int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, kind, n)))
}

// id looks random, which costs the store's indexes more than the time-ordered ids that a recorder makes.
func (c callSet) id(n int) string { return c.digest("call", n)[:36] }

func (c callSet) session(n int) string { return c.digest("session", n/callsPerTree)[:36] }

func (callSet) capability(n int) string { return fmt.Sprint("capability-", n%20) }

func (callSet) time(n int) time.Time {
	return time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC).Add(time.Duration(n) * time.Second)
}

// key returns the key of the party that has this role in call n.
func (c callSet) key(n int, role a2a.Role) ed25519.PrivateKey {
	seed := sha256.Sum256(fmt.Append(nil, role, n/c.perPair))
	return ed25519.NewKeyFromSeed(seed[:])
}

func (c callSet) did(n int, role a2a.Role) string {
	return a2a.KeyDID(c.key(n, role).Public().(ed25519.PublicKey))
}

// A side is one party of a pair, with what all of its records share.
type side struct {
	role                      a2a.Role
	firstCall                 int
	key                       ed25519.PrivateKey
	did, callerDID, calleeDID string
}

func (c callSet) side(firstCall int, role a2a.Role) side {
	return side{
		role:      role,
		firstCall: firstCall,
		key:       c.key(firstCall, role),
		did:       c.did(firstCall, role),
		callerDID: c.did(firstCall, a2a.Caller),
		calleeDID: c.did(firstCall, a2a.Callee),
	}
}

// signedRecord returns one side's record of call n, as JSON.
func (c callSet) signedRecord(s side, n int) (string, error) {
	at := c.time(n).Format(time.RFC3339)
	record := map[string]any{
		"callId":                 c.id(n),
		"sessionId":              c.session(n),
		"callerDid":              s.callerDID,
		"calleeDid":              s.calleeDID,
		"callerNetworkId":        "main",
		"calleeNetworkId":        "main",
		"capability":             c.capability(n),
		"capabilityVersion":      "1",
		"pactReference":          c.digest("pact", 0),
		"pactVersion":            "1",
		"inputHash":              c.digest("in", n),
		"outputHash":             c.digest("out", n),
		"payloadStorageRef":      "payloads/",
		"attestationFingerprint": c.digest("attestation", 0),
		"extensions":             json.RawMessage(`{"settlement":{"txHash":"0x` + c.digest("tx", n) + `"}}`),
		"status":                 "success",
		"verificationTier":       0,
	}
	record[string(s.role)+"Sequence"] = n - s.firstCall + 1
	if s.role == a2a.Caller {
		record["requestSentAt"] = at
		record["responseReceivedAt"] = at
	} else {
		record["requestReceivedAt"] = at
		record["responseSentAt"] = at
	}
	if n%callsPerTree != 0 {
		record["parentCallId"] = c.id(n - n%callsPerTree)
	}
	// For these values encoding/json writes the RFC 8785 form, in a fraction of Record.Sign's time.
	unsigned, err := json.Marshal(record)
	if err != nil {
		return "", err
	}
	// The signature's members go just before "status", which keeps the names in order.
	signature := base64.RawURLEncoding.EncodeToString(ed25519.Sign(s.key, unsigned))
	members := fmt.Sprintf(`"signature":"%s","signedAt":"%s","signingKeyId":"%s",`, signature, at, s.did)
	return strings.Replace(string(unsigned), `"status"`, members+`"status"`, 1), nil
}

// write makes the home of one side of a pair, without a sync for each record.
func (c callSet) write(home string, s side) error {
	if err := os.MkdirAll(home, 0o755); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(home, oatr.ChainFile))
	if err != nil {
		return err
	}
	defer file.Close()
	chain := bufio.NewWriterSize(file, 1<<20)
	var head anchor.Hash
	for n := s.firstCall; n < s.firstCall+c.perPair; n++ {
		record, err := c.signedRecord(s, n)
		if err != nil {
			return err
		}
		ts := c.time(n).Format(time.RFC3339)
		line := fmt.Appendf(nil, `{"v":1,"prevHash":"%x","ts":%q,"event":%q,"detail":%s}`, head[:], ts, a2a.Event, record)
		head = sha256.Sum256(line)
		_, _ = chain.Write(append(line, '\n')) // Flush reports every error
	}
	return errors.Join(chain.Flush(), writeSeal(home, c.perPair, head))
}

// benchA2A measures a store of call records at a hundred thousand records, and at a million.
// The store "large" gets one pair's calls and then nine more. "small" is its copy from in between.
func benchA2A(b *bench) error {
	dev, err := b.startDev("log")
	if err != nil {
		return err
	}
	calls := callSet{perPair: b.scaled(callsPerPair/callsPerTree) * callsPerTree}
	var importing time.Duration
	var peaks []int64
	for _, pairs := range []struct{ from, to int }{{0, 1}, {1, 10}} {
		roster, err := b.writeCalls(dev, calls, pairs.from, pairs.to)
		if err != nil {
			return err
		}
		start := time.Now()
		_, err = b.runAnchorlog("", "a2a", "import", b.path("large"), "--roster", roster, "--policy", dev.policyPath)
		if err != nil {
			return err
		}
		importing += time.Since(start)
		if pairs.from == 0 {
			if err := os.CopyFS(b.path("small"), os.DirFS(b.path("large"))); err != nil {
				return err
			}
		}
		peak, err := b.measurePairing(pairs.to * calls.perPair)
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}

	records := 20 * calls.perPair
	rate := float64(records) / importing.Seconds()
	b.check(fmt.Sprintf("a2a import of %d records, signatures checked", records), "5,000/s", rate >= 5000, "%.0f/s", rate)
	growth := float64(peaks[1]) / float64(peaks[0])
	b.check("a2a pairing pass, memory at ten times the records", "1.5×", growth <= 1.5, "%.2f×", growth)
	size, err := diskUsed(b.path("large"))
	if err != nil {
		return err
	}
	b.note("a2a store on disk", "%d bytes a record", size/int64(records))
	if err := b.measureCallQueries(calls); err != nil {
		return err
	}
	return b.measurePayloads()
}

// measurePairing times "a2a check" on the large store, which holds so many calls, and returns its peak memory.
func (b *bench) measurePairing(calls int) (int64, error) {
	start := time.Now()
	check, err := b.start(b.anchorlog, "a2a", "check", b.path("large"))
	if err != nil {
		return 0, err
	}
	peak, err := check.peakMemoryAtExit()
	if err != nil {
		return 0, err
	}
	output, _ := os.ReadFile(check.output)
	if !strings.Contains(string(output), fmt.Sprintf(": %d matched\n", calls)) {
		return 0, check.failure("not every call matched")
	}
	b.note(fmt.Sprintf("a2a pairing pass, %d records", 2*calls), "%.1f s, %.0f MB", time.Since(start).Seconds(), mb(peak))
	return peak, nil
}

// measurePayloads gives what the import's figure leaves out: each payload is a file, and is synced.
func (b *bench) measurePayloads() error {
	n := b.scaled(5000)
	for i := range n {
		hash, payload := a2a.HashPayload(fmt.Appendf(nil, "%1000d.", i))
		dir := filepath.Join(b.path("payloads"), hash[:2])
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, hash), payload, 0o644)); err != nil {
			return err
		}
	}
	start := time.Now()
	if _, err := b.runAnchorlog("", "a2a", "put", b.path("large"), b.path("payloads")); err != nil {
		return err
	}
	b.note(fmt.Sprintf("a2a put of %d payloads of 1 kB", n), "%.0f/s", float64(n)/time.Since(start).Seconds())
	return nil
}

// writeCalls writes and anchors both chains of the pairs numbered from up to to, and returns the path of their roster.
func (b *bench) writeCalls(dev *devLog, calls callSet, from, to int) (string, error) {
	roles := []a2a.Role{a2a.Caller, a2a.Callee}
	var group errgroup.Group
	rosterLines := make([]string, 2*(to-from))
	for i := range rosterLines {
		group.Go(func() error {
			pair := from + i/2
			party := calls.side(pair*calls.perPair, roles[i%2])
			home := b.path(fmt.Sprint(party.role, party.firstCall))
			if err := calls.write(home, party); err != nil {
				return err
			}
			in, err := install.Init(b.ctx, home, dev.policy, install.InitOptions{})
			if err != nil {
				return err
			}
			rosterLines[i] = fmt.Sprintln(in.ID(), party.did, home)
			in.RetryFor = time.Minute
			_, err = in.Submit(b.ctx, client.Options{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	return b.path("roster"), os.WriteFile(b.path("roster"), []byte(strings.Join(rosterLines, "")), 0o644)
}

// A queryKind is one way to find calls.
type queryKind struct {
	name  string
	finds int                     // how many calls each query has to find
	query func(n int) store.Query // n is the first call of a tree
}

func (c callSet) queryKinds() []queryKind {
	// during narrows a query to the time of so many calls, from call n on.
	during := func(query store.Query, n, calls int) store.Query {
		query.Since, query.Until = c.time(n), c.time(n+calls)
		return query
	}
	return []queryKind{
		{"callId", 1, func(n int) store.Query {
			return store.Query{CallID: c.id(n)}
		}},
		{"caller, callee and time", callsPerTree, func(n int) store.Query {
			return during(store.Query{Caller: c.did(n, a2a.Caller), Callee: c.did(n, a2a.Callee)}, n, callsPerTree)
		}},
		{"party and time", callsPerTree, func(n int) store.Query {
			return during(store.Query{Party: c.did(n, a2a.Callee)}, n, callsPerTree)
		}},
		{"capability and time", 1, func(n int) store.Query {
			return during(store.Query{Capability: c.capability(n)}, n, 20)
		}},
		{"session", callsPerTree, func(n int) store.Query {
			return store.Query{Session: c.session(n)}
		}},
		{"extension value", 1, func(n int) store.Query {
			return store.Query{Extension: "0x" + c.digest("tx", n)}
		}},
		{"tree", callsPerTree, func(n int) store.Query {
			return store.Query{Tree: c.id(n + 1)}
		}},
	}
}

// measureCallQueries runs the queries in this process, since starting another would hide their own time.
// It takes turns between the two stores, so that both meet the same noise.
func (b *bench) measureCallQueries(calls callSet) error {
	var stores [2]*store.Store
	for i, name := range []string{"small", "large"} {
		opened, err := store.Open(b.path(name))
		if err != nil {
			return err
		}
		defer opened.Close()
		stores[i] = opened
	}
	pairs := [2]int{1, 10} // in each store
	for _, kind := range calls.queryKinds() {
		var samples [2][]time.Duration
		for turn := range 400 {
			i := turn % 2
			trees := pairs[i] * calls.perPair / callsPerTree
			query := kind.query(rand.N(trees) * callsPerTree)
			start := time.Now()
			found, err := stores[i].Find(b.ctx, query)
			samples[i] = append(samples[i], time.Since(start))
			if err != nil {
				return err
			}
			if len(found.Calls) != kind.finds {
				return fmt.Errorf("by %s: %d calls, not %d", kind.name, len(found.Calls), kind.finds)
			}
		}
		small, large := median(samples[0]), median(samples[1])
		ratio := large.Seconds() / small.Seconds()
		b.check("a2a find by "+kind.name, "2× at ten times the records", ratio <= 2,
			"%.2f ms: %.2f× %.2f ms", large.Seconds()*1000, ratio, small.Seconds()*1000)
	}
	return nil
}
