package store

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

var update = flag.Bool("create-fixture", false, "write testdata's store for the current schema version, if there is none")

// world has the tree root > (left > leaf, right), and a loop.
func world(t *testing.T) (s *Store, a, b, c *party) {
	a, b, c = newParty(t), newParty(t), newParty(t)
	hour := func(n, zone int) func(*a2a.Record) {
		return at(noon.Add(time.Duration(n) * time.Hour).In(time.FixedZone("", zone*3600)))
	}
	call("root", a, b, hour(0, 14))
	call("left", b, c, hour(1, -11), childOf("root"))
	call("right", b, c, hour(2, 5), childOf("root"), settled("0xAB"))
	call("leaf", c, a, hour(3, -3), childOf("left"), func(r *a2a.Record) { r.Capability = "quote" })
	call("egg", c, c, hour(4, 0), childOf("hen"))
	call("hen", c, c, hour(5, 0), childOf("egg"))
	s = newStore(t, a, b, c)
	gather(s, a, b, c)
	return s, a, b, c
}

// This test is not parallel, so that it alone is observed.
func TestQueriesAndTheirPlans(t *testing.T) {
	var mu sync.Mutex
	queries := map[string][]any{}
	observe = func(query string, args []any) { mu.Lock(); queries[query] = args; mu.Unlock() }
	s, a, b, c := world(t)
	for _, tc := range []struct {
		q         Query
		all, forA string
		index     string
	}{
		{Query{}, "root left right leaf egg hen", "root leaf", "records_time (time>? AND time<?)"},
		{Query{CallID: "left"}, "left", "", "records_call (call_id=?)"},
		{Query{Caller: b.did, Callee: c.did, Since: noon.Add(time.Hour), Until: noon.Add(2 * time.Hour)}, "left", "", "records_pair (caller=? AND callee=? AND time>? AND time<?)"},
		{Query{Caller: c.did}, "leaf egg hen", "leaf", "records_caller (caller=? AND time>?"},
		{Query{Callee: b.did}, "root", "root", "records_callee (callee=? AND time>?"},
		{Query{Party: b.did}, "root left right", "root", "records_callee (callee=? AND time>?"},
		{Query{Party: "did:web:nobody.example"}, "", "", "records_caller (caller=? AND time>?"},
		{Query{Party: a.did, Capability: "pay"}, "root", "root", "records_caller (caller=? AND time>?"},
		{Query{Capability: "quote"}, "leaf", "leaf", "records_capability (capability=? AND time>?"},
		{Query{Session: "s-0xAB"}, "right", "", "records_session (session=? AND time>?"},
		{Query{Extension: "0xab"}, "right", "", "PRIMARY KEY (value=? AND time>?"},
		{Query{Extension: "18000", CallID: "right"}, "right", "", "PRIMARY KEY (value=? AND time=? AND record=?"},
		{Query{Extension: "0x%"}, "", "", "PRIMARY KEY (value=?"},
		{Query{Tree: "leaf"}, "root >left >>leaf >right", "leaf", ""},
		{Query{Tree: "root", Limit: 2}, "root >left", "root", ""},
		{Query{Limit: 2, Since: noon.Add(time.Hour)}, "left right", "leaf", "records_time"},
	} {
		expect(t, fmt.Sprintf("%+v", tc.q), ids(must(s.Find(ctx, tc.q)).Calls), tc.all)
		expect(t, fmt.Sprintf("a party's %+v", tc.q), ids(must(s.forParty(a.did).Find(ctx, tc.q)).Calls), tc.forA)
		must(0, s.read(ctx, func(v *snapshot) error {
			query, args, err := v.plan(tc.q)
			if plan := explain(s, query, args); !strings.Contains(plan, tc.index) {
				t.Errorf("%s\n%s", query, plan)
			}
			return err
		}))
	}
	page := must(s.Find(ctx, Query{Limit: 2}))
	expect(t, "the next page", fmt.Sprint(page.More, page.Next.Sub(noon)), "true 2h0m0s")
	expect(t, "a loop", ids(must(s.Find(ctx, Query{Tree: "egg"})).Calls), "hen >egg")
	shown := must(s.Show(ctx, "left", a2a.Rules{}))
	expect(t, "kin", ids(shown.Ancestors)+"/"+ids(shown.Children), "root/leaf")
	must(Replay(ctx, s.forParty(a.did), "root", a2a.Rules{}))
	must(s.Check(ctx, CheckOptions{}))
	expect(t, "a party's pass", must(s.forParty(a.did).Check(ctx, CheckOptions{})).Calls, 2)
	must(s.Export(ctx, a.did, t.TempDir()))
	must(s.Prune(ctx, time.Now()))
	observe = func(string, []any) {}

	// Only the pairing pass and a prune read everything, and in the order of the file, with no sort.
	for query, args := range queries {
		for step := range strings.Lines(explain(s, query, args)) {
			wholeStore := query == allCalls && step == "SCAN head\n" || strings.HasSuffix(query, "i.party ORDER BY i.id") ||
				query == unconfirmedQuery || query == keptPayloadsQuery || query == holdsQuery
			fewRows := strings.Contains(query, "r.call_id = ?") || strings.Contains(query, "WHERE did = ?") || strings.Contains(query, "FROM documents WHERE party = ?")
			if strings.HasPrefix(step, "SCAN") && !strings.HasPrefix(step, "SCAN (subquery") && !wholeStore || strings.Contains(step, "AUTOMATIC") || strings.Contains(step, "TEMP B-TREE") && !fewRows {
				t.Errorf("%s\n%s", query, step)
			}
		}
	}
	if len(queries) < 25 {
		t.Errorf("only %d queries were seen", len(queries))
	}
}

func TestThePassTakesEachCallOnceWhereItFirstAppears(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	for _, id := range []string{"z", "both", "m"} {
		a.add(a.sign(a2a.Caller, id, b))
	}
	for _, id := range []string{"y", "both", "a"} {
		b.add(b.sign(a2a.Callee, id, a))
	}
	s := newStore(t, a, b)
	gather(s, a, b)
	c := must(s.Check(ctx, CheckOptions{}))
	var order []string
	for _, f := range c.Findings {
		order = append(order, f.CallID)
	}
	expect(t, "singletons", strings.Join(order, " "), "z m y a")
	expect(t, "calls, and those that match", fmt.Sprint(c.Calls, c.Counts[a2a.Matched]), "5 1")
}

func explain(s *Store, query string, args []any) (plan string) {
	rows := must(s.db.Query("EXPLAIN QUERY PLAN "+query, args...))
	defer rows.Close()
	for rows.Next() {
		var step string
		must(0, rows.Scan(new(int), new(int), new(int), &step))
		plan += step + "\n"
	}
	return must(plan, rows.Err())
}

func TestReplayAndRetention(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	call("old", a, b)
	gather(s, a, b)
	cutoff := nextSecond(time.Now().Add(time.Second)) // the log's time for an anchor can be a second late
	call("new", a, b)
	call("again", a, b, func(r *a2a.Record) { r.OutputHash = hashOf("out old") })
	// A file's time counts for nothing.
	must(0, os.Chtimes(filepath.Join(a.home, "payloads", hashOf("in new")[:2], hashOf("in new")), noon, noon))
	gather(s, a, b)
	replay := func(id string) (states string) {
		r := must(Replay(ctx, s, id, a2a.Rules{}))
		for _, p := range r.Parts {
			states += fmt.Sprintf("%s:%s:%s ", p.Name, p.State, p.Content)
		}
		return states + string(r.Reason)
	}
	const rest = "pact:missing: attestation:verified: "
	expect(t, "at first", replay("old"), "input:verified:in old output:verified:out old "+rest)

	expect(t, "removed", must(s.Prune(ctx, cutoff)), 1)
	expect(t, "taken again", must(s.PushPayloads(ctx, a.did, a2a.HomePayloads(a.home))).Added, 0)
	expect(t, "pruned", replay("old"), "input:aged-out: output:verified:out old "+rest+"payload-aged-out")
	if _, err := s.payloads.Get(hashOf("in old")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the file: %v", err)
	}
	c := must(s.Show(ctx, "old", a2a.Rules{}))
	expect(t, "the timeline", c.OK && !c.Caller.AnchoredBy.IsZero(), true)
	must(s.PutPayload(ctx, "", []byte("in old")))
	expect(t, "put again", replay("old"), "input:verified:in old output:verified:out old "+rest)

	must(0, os.WriteFile(filepath.Join(string(s.payloads), hashOf("in new")[:2], hashOf("in new")), []byte("edited"), 0o600))
	expect(t, "edited", replay("new"), "input:mismatch: output:verified:out new "+rest+"payload-mismatch")
}

// Each release must open the stores of all earlier ones.
func TestCommittedStoresOpen(t *testing.T) {
	t.Parallel()
	if current := fmt.Sprint("testdata/v", len(migrations)); *update {
		s, _, _, _ := world(t)
		must(0, os.MkdirAll(current, 0o755))
		must(s.db.Exec(`VACUUM INTO ?`, filepath.Join(current, databaseFile)))
	}
	for version := range migrations {
		if version+1 == 4 {
			continue // that sample has gaps, and a test of its own
		}
		dir := t.TempDir()
		must(0, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/v", version+1))))
		s := must(Open(dir))
		c := must(s.Check(ctx, CheckOptions{}))
		expect(t, "check", fmt.Sprint(c.OK, c.Counts), "true map[matched:6]")
		expect(t, "find", ids(must(s.Find(ctx, Query{Extension: "0xab"})).Calls), "right")
		shown := must(s.Show(ctx, "leaf", a2a.Rules{}))
		expect(t, "show", shown.Caller.Record.Verify(nil) == nil && shown.Callee.Earliest, true)
		expect(t, "a time that the first version took from a pack", shown.Callee.Unconfirmed, version == 0)
		must(s.Policy(ctx))

		must(s.db.Exec(`PRAGMA user_version = 99`))
		must(0, s.Close())
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "upgrade anchorlog") {
			t.Errorf("a newer store: %v", err)
		}
	}
}

func TestANewStoreIsPrivate(t *testing.T) {
	dir := t.TempDir()
	must(0, must(Create(dir)).Close())
	if mode := must(os.Stat(filepath.Join(dir, databaseFile))).Mode(); mode&0o077 != 0 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", mode)
	}
}

func TestOtherFoldersAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	if _, err := Open(dir); err == nil {
		t.Error("an empty folder opened")
	}
	must(0, os.WriteFile(filepath.Join(dir, "audit.jsonl"), nil, 0o600))
	if _, err := Create(dir); err == nil {
		t.Error("a home became a store")
	}
	db := must(sql.Open("sqlite", filepath.Join(dir, databaseFile)))
	must(db.Exec(`CREATE TABLE theirs (x)`))
	must(0, db.Close())
	if _, err := Open(dir); err == nil {
		t.Error("another program's database opened")
	}
}
