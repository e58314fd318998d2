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

// The seller asks to be paid at escrowAsked. The money goes to escrowPaid, in the transaction escrowTx.
const (
	escrowAsked = "0x7a11ce00000000000000000000000000000a11ce"
	escrowPaid  = "0xbad0000000000000000000000000000000000bad"
	escrowTx    = "0x8f3c5d1e9b7a42c6a0e4f8d2b6c1937e5a0d4f8b2c6e1a5d9f3b7c0e4a8d2f61"
)

func newDemoA2ACommand() *cobra.Command {
	tell := func(d *demo) error { return (&escrowDemo{demo: d}).tell() }
	return newStoryCommand("a2a", "Settle two disputes between agents, in a few seconds: a changed address and a denied call", tell)
}

// An escrowDemo makes real calls between three agents, and investigates them with the real commands.
type escrowDemo struct {
	*demo

	seller, orchestrator, escrow escrowAgent
	// orderID is the id of the seller's call to the orchestrator.
	orderID string
	// release is the orchestrator's record of its call that released the money.
	release a2a.Record
	// holdID is the id of the orchestrator's call that never arrived.
	holdID string
}

// An escrowAgent is a party that records its calls and anchors them.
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
	d.say(`1. The seller asks the orchestrator for its money, and the orchestrator tells the escrow to
   release it. All three anchor their chains.`)
	if err := d.trade(); err != nil {
		return err
	}
	if err := d.anchor(d.seller, d.orchestrator, d.escrow); err != nil {
		return err
	}

	// Witnesses give whole seconds, and a receipt from the dispute's own second proves nothing.
	disputeBegan := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(disputeBegan.Add(time.Second)))
	d.say(`2. Three weeks later (here, a moment), the seller says that the money went to the wrong
   address. The dispute begins at %s. The orchestrator quietly signs and
   anchors a second record of the release, which names the right address.`, display.Time(disputeBegan))
	if err := d.forgeRelease(); err != nil {
		return err
	}

	for _, step := range d.investigation(disputeBegan) {
		d.say("%s", step.story)
		if err := d.run(step.exitCode, step.prints, step.args...); err != nil {
			return err
		}
	}
	d.say(`The seller gave the right address, and the escrow paid the one that it was given. The address
changed inside the orchestrator, as its own signed records show, anchored before anybody complained.`)
	if err := d.tellDenial(); err != nil {
		return err
	}
	if d.kept != "" {
		d.say("The files are in %s. Try:\n    anchorlog a2a find %s",
			display.ShellWord(d.kept), display.ShellWord(filepath.Join(d.kept, "store")))
	}
	return nil
}

// forgeRelease has the orchestrator anchor a second record of the release, with the address that it was asked to pay.
func (d *escrowDemo) forgeRelease() error {
	inputHash, err := d.orchestrator.Keep(escrowOrder(escrowAsked))
	if err != nil {
		return err
	}
	forged := d.release
	forged.InputHash = inputHash
	if err := d.orchestrator.Append(d.ctx, a2a.Caller, &forged); err != nil {
		return err
	}
	return d.anchor(d.orchestrator)
}

// An escrowStep is one command of the investigation, with what it has to show for the story to be true.
type escrowStep struct {
	story    string
	args     []string
	prints   string
	exitCode int
}

func (d *escrowDemo) investigation(disputeBegan time.Time) []escrowStep {
	store := d.path("store")
	before := "--before=" + display.Time(disputeBegan)
	return []escrowStep{{
		story:  "3. An investigator gathers the three chains. Each is audited against the log first.",
		args:   []string{"a2a", "import", store, "--roster", d.path("roster"), "--policy", d.log.PolicyPath},
		prints: "new call records",
	}, {
		story:  "4. All that the investigator knows is the transaction's hash.",
		args:   []string{"a2a", "find", store, "--extension", escrowTx},
		prints: d.release.CallID,
	}, {
		story:    "5. The two records that were anchored in time agree. The orchestrator's second one is late.",
		args:     []string{"a2a", "show", store, d.release.CallID, before},
		prints:   "late: ",
		exitCode: cli.ExitWrong,
	}, {
		story:  "6. Replay checks each payload against its signed hash. Both sides signed for the address 0xbad0….",
		args:   []string{"a2a", "replay", store, d.release.CallID, before},
		prints: escrowPaid,
	}, {
		story: "7. Where did that address come from? In the parent call, the seller asked for 0x7a11…, and\n" +
			"   the orchestrator signed that it received just that.",
		args:   []string{"a2a", "replay", store, d.orderID, before},
		prints: escrowAsked,
	}, {
		story: "8. The orchestrator says that it told the escrow to hold the payment. It did record such a\n" +
			"   call, but the escrow has no record of it.",
		args:   []string{"a2a", "find", store, "--tree", d.orderID, before},
		prints: d.holdID,
	}, {
		story:    "9. A missing record never proves that a call did not happen, so the finding says how far it looked.",
		args:     []string{"a2a", "check", store},
		prints:   "caller-only: ",
		exitCode: cli.ExitWrong,
	}}
}

// setUp makes the three agents, introduces them, and writes their roster.
func (d *escrowDemo) setUp() error {
	roster := ""
	for i, party := range []struct {
		name  string
		agent *escrowAgent
	}{{"seller", &d.seller}, {"orchestrator", &d.orchestrator}, {"escrow", &d.escrow}} {
		agent, err := d.newAgent(d.path(party.name))
		if err != nil {
			return err
		}
		*party.agent = agent
		roster += fmt.Sprintln(agent.ID(), agent.DID(), party.name)
		if i == 0 {
			fmt.Fprintln(d.out)
		}
		fmt.Fprintf(d.out, "    %-13s %s  install %.8s…\n", party.name, abbreviateDID(agent.DID()), agent.ID())
	}
	return os.WriteFile(d.path("roster"), []byte(roster), 0o644)
}

func (d *escrowDemo) newAgent(home string) (escrowAgent, error) {
	key, err := a2a.CreateKey(home + ".key")
	if err != nil {
		return escrowAgent{}, err
	}
	recorder, err := a2a.NewRecorder(home, key, a2a.RecorderOptions{})
	if err != nil {
		return escrowAgent{}, err
	}
	in, err := install.Init(d.ctx, home, d.log.Policy, install.InitOptions{})
	return escrowAgent{recorder, in}, err
}

// anchor submits the agents' chains. It ends with a lookup, which waits until the log has archived the receipts' time.
func (d *escrowDemo) anchor(agents ...escrowAgent) error {
	for _, agent := range agents {
		if _, err := agent.Submit(d.ctx, client.Options{}); err != nil {
			return err
		}
	}
	last := agents[len(agents)-1]
	_, err := d.try("", cli.ExitOK, "", "lookup", last.ID().String(), "--policy", d.log.PolicyPath)
	return err
}

func escrowOrder(address string) []byte {
	return fmt.Appendf(nil, `{"amount":"18000.00","currency":"USD","to":%q}`, address)
}

// handlerTransport carries a request to a handler in this process.
type handlerTransport struct{ http.Handler }

func (t handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	t.ServeHTTP(w, r)
	return w.Result(), nil
}

// call sends a request that both agents record. answer is the callee's work, or nil if the caller makes the answer up.
func (a escrowAgent) call(ctx context.Context, to escrowAgent, terms a2a.Terms, body []byte, answer http.HandlerFunc) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent.invalid/", bytes.NewReader(body))
	if err != nil {
		return err
	}
	network := handlerTransport{http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	if answer != nil {
		network.Handler = to.Handler(terms, nil, answer)
	}
	resp, err := a.Transport(a2a.Party{DID: to.DID()}, terms, network).RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func escrowTerms(capability string) a2a.Terms {
	return a2a.Terms{
		Capability:        capability,
		CapabilityVersion: "1",
		Pact:              []byte("Pay the seller on delivery."),
		PactVersion:       "1",
	}
}

// trade makes the seller's call, during which the orchestrator makes two to the escrow.
func (d *escrowDemo) trade() error {
	release := escrowTerms("escrow.release")
	release.Amend = func(r *a2a.Record, _, output []byte) {
		r.Extensions = map[string]json.RawMessage{"settlement": output}
		if r.Role() == a2a.Caller {
			d.release = *r
		}
	}
	hold := escrowTerms("escrow.hold")
	hold.Amend = func(r *a2a.Record, _, _ []byte) { d.holdID = r.CallID }

	pay := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"txHash":%q}`, escrowTx) }
	var releaseErr, holdErr error
	settle := func(w http.ResponseWriter, r *http.Request) {
		d.orderID = a2a.CallID(r.Context())
		releaseErr = d.orchestrator.call(r.Context(), d.escrow, release, escrowOrder(escrowPaid), pay)
		holdErr = d.orchestrator.call(r.Context(), d.escrow, hold, []byte(`{"hold":true}`), nil)
		fmt.Fprint(w, `{"paid":true}`)
	}
	err := d.seller.call(d.ctx, d.orchestrator, escrowTerms("order.settle"), escrowOrder(escrowAsked), settle)
	return cmp.Or(err, releaseErr, holdErr)
}
