package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

const (
	escrowAsked = "0x7a11ce00000000000000000000000000000a11ce"
	escrowPaid  = "0xbad0000000000000000000000000000000000bad"
	escrowTx    = "0x8f3c5d1e9b7a42c6a0e4f8d2b6c1937e5a0d4f8b2c6e1a5d9f3b7c0e4a8d2f61"
)

func newDemoA2ACommand() *cobra.Command {
	tell := func(d *demo) error { return (&escrowDemo{demo: d}).tell() }
	return newStoryCommand("a2a", "Settle a dispute between agents about $18,000, in a few seconds", tell)
}

// An escrowDemo makes real calls between three agents, and investigates them with the real commands.
type escrowDemo struct {
	*demo

	seller, orchestrator, escrow escrowAgent
	// order is the seller's call, release the orchestrator's, and lost the one that never arrived.
	order, lost string
	release     a2a.Record
}

type escrowAgent struct {
	*a2a.Recorder
	*install.Install
}

func (d *escrowDemo) tell() error {
	fmt.Fprintln(d.out, `Three agents: a seller, an orchestrator, and an escrow that holds $18,000 for the seller.
Both sides of every call sign their own record of it, and anchor it in a witnessed log.
(The log and its witnesses run in this process, so they are not independent.)`)
	if err := d.setUp(); err != nil {
		return err
	}
	d.say("1. The seller asks the orchestrator for its money, and the orchestrator tells the escrow to\n   release it. All three anchor their chains.")
	if err := d.trade(); err != nil {
		return err
	}
	if err := d.anchor(d.seller, d.orchestrator, d.escrow); err != nil {
		return err
	}
	// Witnesses give whole seconds, and a receipt from the dispute's own second proves nothing.
	began := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(began.Add(time.Second)))
	d.say("2. Three weeks later (here, a moment), the seller says that the money went to the wrong\n   address. The dispute begins at %s. The orchestrator quietly signs and\n   anchors a second record of the release, which names the right address.", display.Time(began))
	forged := d.release
	var err error
	if forged.InputHash, err = d.orchestrator.Keep(escrowOrder(escrowAsked)); err != nil {
		return err
	}
	if err := d.orchestrator.Append(d.ctx, a2a.Caller, &forged); err != nil {
		return err
	}
	if err := d.anchor(d.orchestrator); err != nil {
		return err
	}

	store, before := d.path("store"), "--before="+display.Time(began)
	for _, step := range []struct {
		story, words string
		code         int
		args         []string
	}{
		{"3. An investigator gathers the three chains. Each is audited against the log first.", "new call records", cli.ExitOK,
			[]string{"import", store, "--roster", d.path("roster"), "--policy", d.log.PolicyPath}},
		{"4. All that the investigator knows is the transaction's hash.", d.release.CallID, cli.ExitOK,
			[]string{"find", store, "--extension", escrowTx}},
		{"5. The two records that were anchored in time agree. The orchestrator's second one is late.", "late: ", cli.ExitWrong,
			[]string{"show", store, d.release.CallID, before}},
		{"6. Replay checks each payload against its signed hash. Both sides signed for the address 0xbad0….", escrowPaid, cli.ExitOK,
			[]string{"replay", store, d.release.CallID, before}},
		{"7. Where did that address come from? In the parent call, the seller asked for 0x7a11…, and\n   the orchestrator signed that it received just that.", escrowAsked, cli.ExitOK,
			[]string{"replay", store, d.order, before}},
		{"8. The orchestrator says that it told the escrow to hold the payment. It did record such a\n   call, but the escrow has no record of it.", d.lost, cli.ExitOK,
			[]string{"find", store, "--tree", d.order, before}},
		{"9. A missing record never proves that a call did not happen, so the finding says how far it looked.", "caller-only: ", cli.ExitWrong,
			[]string{"check", store}},
	} {
		d.say("%s", step.story)
		if err := d.run(step.code, step.words, append([]string{"a2a"}, step.args...)...); err != nil {
			return err
		}
	}
	d.say(`The seller gave the right address, and the escrow paid the one that it was given. The address
changed inside the orchestrator, as its own signed records show, anchored before anybody complained.`)
	if d.kept != "" {
		d.say("The files are in %s. Try:\n    anchorlog a2a find %s", display.ShellWord(d.kept), display.ShellWord(filepath.Join(d.kept, "store")))
	}
	return nil
}

func (d *escrowDemo) setUp() error {
	roster := ""
	for i, agent := range []*escrowAgent{&d.seller, &d.orchestrator, &d.escrow} {
		name := []string{"seller", "orchestrator", "escrow"}[i]
		home := d.path(name)
		key, err := a2a.CreateKey(home + ".key")
		if err != nil {
			return err
		}
		if agent.Recorder, err = a2a.NewRecorder(home, key, a2a.RecorderOptions{}); err != nil {
			return err
		}
		if agent.Install, err = install.Init(d.ctx, home, d.log.Policy, install.InitOptions{}); err != nil {
			return err
		}
		roster += fmt.Sprintln(agent.ID(), agent.DID(), name)
		if i == 0 {
			fmt.Fprintln(d.out)
		}
		fmt.Fprintf(d.out, "    %-13s %s  install %.8s…\n", name, abbreviateDID(agent.DID()), agent.ID())
	}
	return os.WriteFile(d.path("roster"), []byte(roster), 0o644)
}

// anchor ends with a lookup, which waits until the log has archived the receipts' time.
func (d *escrowDemo) anchor(agents ...escrowAgent) error {
	for _, agent := range agents {
		if _, err := agent.Submit(d.ctx, client.Options{}); err != nil {
			return err
		}
	}
	_, err := d.try("", cli.ExitOK, "", "lookup", agents[len(agents)-1].ID().String(), "--policy", d.log.PolicyPath)
	return err
}

func escrowOrder(address string) []byte {
	return fmt.Appendf(nil, `{"amount":"18000.00","currency":"USD","to":%q}`, address)
}

// handlerTransport carries a request to a handler in this process. A nil one loses it.
type handlerTransport struct{ http.Handler }

func (t handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.Handler == nil {
		return nil, context.DeadlineExceeded
	}
	w := httptest.NewRecorder()
	t.ServeHTTP(w, r)
	return w.Result(), nil
}

func (d *escrowDemo) trade() error {
	terms := func(capability string, amend func(*a2a.Record, []byte, []byte)) a2a.Terms {
		return a2a.Terms{Capability: capability, CapabilityVersion: "1", Pact: []byte("Pay the seller on delivery."), PactVersion: "1", Amend: amend}
	}
	post := func(ctx context.Context, from, to escrowAgent, t a2a.Terms, h http.Handler, body []byte) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent.invalid/", bytes.NewReader(body))
		if err != nil {
			return err
		}
		if h != nil {
			h = to.Handler(t, nil, h)
		}
		resp, err := from.Transport(a2a.Party{DID: to.DID()}, t, handlerTransport{h}).RoundTrip(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	release := terms("escrow.release", func(r *a2a.Record, _, output []byte) {
		if r.Extensions = map[string]json.RawMessage{"settlement": output}; r.Role() == a2a.Caller {
			d.release = *r
		}
	})
	hold := terms("escrow.hold", func(r *a2a.Record, _, _ []byte) { d.lost = r.CallID })
	escrow := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"txHash":%q}`, escrowTx) })
	var released error
	orchestrator := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.order = a2a.CallID(r.Context())
		released = post(r.Context(), d.orchestrator, d.escrow, release, escrow, escrowOrder(escrowPaid))
		_ = post(r.Context(), d.orchestrator, d.escrow, hold, nil, []byte(`{"hold":true}`)) // it is meant to time out
		fmt.Fprint(w, `{"paid":true}`)
	})
	err := post(d.ctx, d.seller, d.orchestrator, terms("order.settle", nil), orchestrator, escrowOrder(escrowAsked))
	return cmp.Or(err, released)
}
