package callproxy

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

func TestChainPerPeer(t *testing.T) {
	policyText := must(os.ReadFile("../../cmd/anchorlog/testdata/v1/policy"))
	agent, seller, friend := startAgent(t, echo), newParty(t), newParty(t)
	must(install.Init(t.Context(), seller.Home, must(policy.Parse(policyText)), install.InitOptions{Private: true}))
	friendDID := startProxy(t, friend, a2a.Callee, agent).DID()
	seller.ChainPerPeer, seller.MaxPeers, seller.Peers = true, 1, []string{friendDID}
	var watched atomic.Int64
	seller.Watch = func(ctx context.Context, installs []*install.Install) error {
		watched.Store(int64(len(installs)))
		<-ctx.Done()
		return nil
	}
	callee := startProxy(t, seller, a2a.Callee, agent)
	list := func() string { return string(must(os.ReadFile(filepath.Join(seller.Home, "peers", enrolFile)))) }
	want(t, "a named peer is listed before its first call", strings.Contains(list(), "--did "+callee.DID()+" --with "+friendDID+"\n"), true)

	call := func(party Options) int {
		return send("POST", startProxy(t, party, a2a.Caller, callee.url).url, "{}").StatusCode
	}
	stranger := newParty(t)
	want(t, "a stranger", call(stranger), 200)
	want(t, "one too many", call(newParty(t)), 503)
	want(t, "the named peer", call(friend), 200)
	want(t, "a client without a proxy", send("POST", callee.url, "{}").StatusCode, 200)
	await(t, "all homes are anchored", func() bool { return watched.Load() == 4 })
	callee.records(t, 0)

	// The home remembers the setting, and its counterparties' installs follow its policy.
	seller.ChainPerPeer = false
	callee = startProxy(t, seller, a2a.Callee, agent)
	want(t, "the stranger again", call(stranger), 200)
	want(t, "still one too many", call(newParty(t)), 503)
	must(install.Init(t.Context(), seller.Home, must(policy.Parse(append(policyText, "# new\n"...))), install.InitOptions{}))
	want(t, "spreading the policy", callee.homes.spreadPolicy(), nil)
	callee.records(t, 0)

	want(t, "lines to enrol", strings.Count(list(), "\n"), 3)
	for _, peer := range must(callee.homes.peers()) {
		home := callee.homes.homeOf(peer)
		records := recordsIn(home)
		want(t, "calls of "+peer, len(records) == 1, peer == friendDID || peer == callwire.Anonymous)
		for _, r := range records {
			want(t, "caller", r.CallerDID, peer)
		}
		want(t, "private", must(statedir.Of(home, "").ReadConfig()).Private, true)
		want(t, "new policy", strings.HasSuffix(string(must(os.ReadFile(filepath.Join(home, "anchor", "policy")))), "# new\n"), true)
	}
	await(t, "the peer has recorded its call", func() bool { return len(recordsIn(friend.Home)) == 1 })
	escrow := startProxy(t, newParty(t), a2a.Callee, agent)
	seller.Peers = nil
	want(t, "the seller's own call, beyond the limit", send("POST", startProxy(t, seller, a2a.Caller, escrow.url).url, "{}").StatusCode, 200)
	proof := must(callwire.Parse(recordsIn(friend.Home)[0].Proof))
	want(t, "the install in the proof", proof.Install, must(install.Open(callee.homes.homeOf(friendDID), "")).ID())
}

func TestReplayIsRefusedInAllHomesOfAParty(t *testing.T) {
	agent, seller, buyer := startAgent(t, echo), newParty(t), newParty(t)
	policyText := must(os.ReadFile("../../cmd/anchorlog/testdata/v1/policy"))
	must(install.Init(t.Context(), seller.Home, must(policy.Parse(policyText)), install.InitOptions{}))
	oneChain := startProxy(t, seller, a2a.Callee, agent)
	seller.ChainPerPeer, seller.MaxPeers = true, 1
	perPeer := startProxy(t, seller, a2a.Callee, agent)
	buyer.Peers = []string{oneChain.DID()}
	signer := startProxy(t, buyer, a2a.Caller, agent)
	for _, order := range [][2]*testProxy{{oneChain, perPeer}, {perPeer, oneChain}} {
		proof := callwire.Header + ": " + send("POST", signer.url, "{}").echoed().Header.Get(callwire.Header)
		want(t, "first", send("POST", order[0].url, "{}", proof).StatusCode, 200)
		want(t, "second", send("POST", order[1].url, "{}", proof).StatusCode, 409)
	}
}

func TestStoredPeers(t *testing.T) {
	stored := &homes{dir: filepath.Join("testdata", "v1", "peers")}
	want(t, "peers", strings.Join(must(stored.peers()), " "), "did:web:buyer.example")
}
