package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/callproxy"
)

// tellDenial is the second story: a callee leaves a call out of its chain, and its own proof gives it away.
func (d *escrowDemo) tellDenial() error {
	d.say(`Another dispute: a buyer and a shop, whose agents know nothing of anchorlog. Each has
"anchorlog a2a proxy" beside it.`)
	buyer, buyerErr := d.newAgent(d.path("buyer"))
	shop, shopErr := d.newAgent(d.path("shop"))
	if err := errors.Join(buyerErr, shopErr); err != nil {
		return err
	}
	roster := fmt.Sprintln(buyer.ID(), buyer.DID(), "buyer") + fmt.Sprintln(shop.ID(), shop.DID(), "shop")
	if err := os.WriteFile(d.path("shop-roster"), []byte(roster), 0o644); err != nil {
		return err
	}

	d.say(`10. The buyer pays for an order. In the call, each proxy hands the other a signed proof.`)
	callID, err := d.payThroughProxies(buyer, shop)
	if err != nil {
		return err
	}
	if err := d.anchor(buyer); err != nil {
		return err
	}
	d.say(`11. The shop deletes its record before it is anchored, anchors a chain without it, and says that
    it never got the payment.`)
	if err := d.startAfresh(shop); err != nil {
		return err
	}

	d.say(`12. The buyer's record has the shop's signature on that very call. (A party has an hour to record
    a call. Here it has no time, so that you need not wait.)`)
	store := d.path("shop-store")
	_, err = d.try("", cli.ExitOK, "", "a2a", "import", store, "--roster", d.path("shop-roster"), "--policy", d.log.PolicyPath)
	if err != nil {
		return err
	}
	if err := d.run(cli.ExitWrong, "suppressed: call "+callID, "a2a", "check", store, "--grace=0s"); err != nil {
		return err
	}
	d.say(`In step 9 there was no proof, and neither side was shown to be right. Here the shop is caught.`)
	return nil
}

// payThroughProxies makes one call, and returns its id once both proxies have recorded it.
func (d *escrowDemo) payThroughProxies(buyer, shop escrowAgent) (callID string, err error) {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"received":true}`) }))
	defer agent.Close()
	shopURL, stopShop, err := d.startProxy(shop, a2a.Callee, agent.URL, buyer)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, stopShop()) }()
	buyerURL, stopBuyer, err := d.startProxy(buyer, a2a.Caller, shopURL, shop)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, stopBuyer()) }()

	req, err := http.NewRequestWithContext(d.ctx, http.MethodPost, buyerURL+"/pay", strings.NewReader(`{"order":7,"amount":"950.00"}`))
	if err != nil {
		return "", err
	}
	resp, err := agent.Client().Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Header.Get("Anchorlog-Call-Id"), err
}

func (d *escrowDemo) startProxy(party escrowAgent, role a2a.Role, to string, peer escrowAgent) (url string, stop func() error, err error) {
	key, keyErr := a2a.ReadKey(party.Home() + ".key")
	target, targetErr := callproxy.ParseURL(to)
	if err := errors.Join(keyErr, targetErr); err != nil {
		return "", nil, err
	}
	proxy, err := callproxy.New(callproxy.Options{
		Home: party.Home(), Key: key, Role: role, To: target, Peers: []string{peer.DID()}, Transport: &http.Transport{DisableKeepAlives: true},
	})
	if err != nil {
		return "", nil, err
	}
	server := httptest.NewServer(proxy)
	ctx, cancel := context.WithCancel(context.WithoutCancel(d.ctx))
	ended := make(chan error, 1)
	go func() { ended <- proxy.Run(ctx) }()
	return server.URL, func() error {
		server.Close()
		cancel()
		return <-ended
	}, nil
}

// startAfresh deletes all of a home but its install, and anchors a new chain there.
func (d *escrowDemo) startAfresh(party escrowAgent) error {
	entries, err := os.ReadDir(party.Home())
	for _, entry := range entries {
		if entry.Name() != "anchor" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(party.Home(), entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	if _, err := d.try(`{"event":"shop.opened","detail":{}}`+"\n", cli.ExitOK, "", "record", party.Home()); err != nil {
		return err
	}
	// Witnesses give whole seconds, and the chain has to be anchored clearly after the other side's record.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(2 * time.Second)))
	return d.anchor(party)
}
