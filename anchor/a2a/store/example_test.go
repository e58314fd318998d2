package store_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// A buyer calls a seller. Later an investigator gathers both chains, finds the call, and reads what was sent.
func Example() {
	ctx := context.Background()
	dir := check(os.MkdirTemp("", "store-example"))
	defer func() { _ = os.RemoveAll(dir) }()
	devLog := check(devlog.Start(filepath.Join(dir, "log")))
	defer devLog.Close()

	// Each party records its own side of the call, in its own home.
	buyerHome, sellerHome := filepath.Join(dir, "buyer"), filepath.Join(dir, "seller")
	buyer, seller := newRecorder(buyerHome), newRecorder(sellerHome)
	askForQuote(buyer, seller)

	// Each anchors its chain. The roster says whose install is whose, and where its evidence is.
	var roster []audit.RosterLine
	for home, did := range map[string]string{buyerHome: buyer.DID(), sellerHome: seller.DID()} {
		in := check(install.Init(ctx, home, devLog.Policy, install.InitOptions{}))
		check(in.Submit(ctx, client.Options{}))
		roster = append(roster, audit.RosterLine{ID: in.ID(), Label: did, Path: home})
	}

	// The investigator brings the roster and a policy, and imports the chains with their payloads.
	s := check(store.Create(filepath.Join(dir, "store")))
	defer s.Close()
	if err := s.Configure(ctx, roster, devLog.Policy); err != nil {
		log.Fatal(err)
	}
	for _, line := range roster {
		imported := check(s.Import(ctx, line.Path, line.ID, store.ImportOptions{}))
		fmt.Println("records imported:", imported.Added)
		check(s.PushPayloads(ctx, line.Label, a2a.HomePayloads(line.Path)))
	}

	rules := a2a.Rules{Skew: 30 * time.Second}
	found := check(s.Find(ctx, store.Query{Caller: buyer.DID(), Rules: rules}))
	for _, call := range found.Calls {
		fmt.Println(call.Capability, call.Status, call.Reasons)
		replayed := check(store.Replay(ctx, s, call.CallID, rules))
		for _, part := range replayed.Parts {
			fmt.Printf("%s is %s: %q\n", part.Name, part.State, part.Content)
		}
	}
	// Output:
	// records imported: 1
	// records imported: 1
	// quote success [matched]
	// input is verified: "How much?"
	// output is verified: "$18,000"
	// pact is verified: "Quotes hold for a day."
	// attestation is verified: ""
}

func newRecorder(home string) *a2a.Recorder {
	key := check(a2a.CreateKey(home + ".key"))
	return check(a2a.NewRecorder(home, key, a2a.RecorderOptions{}))
}

// askForQuote makes one call over HTTP, which both sides record.
func askForQuote(buyer, seller *a2a.Recorder) {
	terms := a2a.Terms{
		Capability: "quote", CapabilityVersion: "1",
		Pact: []byte("Quotes hold for a day."), PactVersion: "1",
	}
	quote := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "$18,000") })
	server := httptest.NewServer(seller.Handler(terms, nil, quote))
	defer server.Close()

	caller := &http.Client{Transport: buyer.Transport(a2a.Party{DID: seller.DID()}, terms, nil)}
	resp, err := caller.Post(server.URL, "text/plain", strings.NewReader("How much?"))
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
}

func check[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
