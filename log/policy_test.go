package log

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// succeed makes the rig's policy a history, in which old is replaced now, at pin.
func (r *rig) succeed(old *policy.Policy, pin policy.Head) {
	r.policy = must(policy.Parse(fmt.Appendf(nil, "anchorlog/history/v1\n%searlier %s\n%spin %s %d %s\n",
		r.policy.Source, time.Now().UTC().Format(time.RFC3339), old.Source, pin.Origin, pin.Size, pin.Root)))
	r.client = must(client.New(r.policy, r.policy.Logs[0], client.Options{HTTP: r.front.Client()}))
}

func TestAllWitnessesAreReplacedWhileTheLogRuns(t *testing.T) {
	r := newRig(t)
	metrics := prometheus.NewRegistry()
	r.configure = func(c *Config) { c.Metrics = metrics }
	r.start()
	in := r.newInstall()
	first := in.anchor(1)
	_, _, err := r.client.Lookup(t.Context(), in.id()) // an epoch now holds the statement's checkpoint
	check(t, err)
	first = must(r.client.Receipt(t.Context(), first.Receipt.Index, 0))
	r.awaitOverview("w0.example")

	old, pin := r.policy, must(r.client.Checkpoint(t.Context())).Head
	r.setPolicy(2, r.addWitness(true, false), r.addWitness(false, false), r.addWitness(false, false))
	today := r.client
	r.succeed(old, pin)
	check(t, r.log.SetPolicy(r.policy))
	for _, w := range r.witnesses[:4] {
		w.set(down)
	}
	r.eventually("an idle log's lookups meet the new policy", func() bool {
		_, _, err := today.Lookup(t.Context(), in.id())
		return err == nil
	})
	r.awaitOverview("w4.example", "2 of 3 needed")

	published := must(policy.Parse(r.request("GET", "/policy", nil).body))
	row := receiptRow.FindStringSubmatch(string(r.request("GET", "/installs/"+in.id().String(), nil).body))
	checkpoint, err := must(anchor.ParseReceipt(r.request("GET", row[3], nil).body)).Verify(published)
	check(t, err)
	firstTime, _ := first.Checkpoint.Time()
	if row[1] != "" || row[2] != firstTime.Format(time.RFC3339) || checkpoint.EarlierPolicy() != 1 {
		t.Errorf("the page has %q under policy %d, and the first time was %s", row[1:], checkpoint.EarlierPolicy(), firstTime)
	}
	served := fmt.Sprint(must(metrics.Gather()))
	if !strings.Contains(served, `"w4"`) || strings.Contains(served, `"w0"`) {
		t.Errorf("the metrics are not those of the new witnesses:\n%s", served)
	}
	r.audit()
}

func TestPoliciesChangeUnderLoad(t *testing.T) {
	r := startRig(t)
	// The quorums of both include three of the first four witnesses, which is what the installs ask for.
	first, firstClient := r.policy, r.client
	r.addWitness(false, false)
	r.setPolicy(4, r.witnesses...)
	both := []*policy.Policy{r.policy, first}
	r.client = firstClient
	var load sync.WaitGroup
	done := make(chan struct{})
	for _, in := range r.newInstalls(4) {
		load.Go(func() {
			for !isClosed(done) {
				_, _ = in.try(1) // a change may cost a statement a 503, and audit finds one that is stuck
			}
		})
	}
	func() {
		defer load.Wait()
		defer close(done)
		for i := range 8 {
			check(t, r.log.SetPolicy(both[i%2]))
			size := r.log.state.status().leaves
			r.eventually("the log goes on", func() bool { return r.log.state.status().leaves > size })
		}
	}()
	r.audit()
}

func TestStayingWitnessesKeepTheirBudgetsAndPauses(t *testing.T) {
	r := newRig(t)
	r.addWitness(false, false)
	r.setPolicy(3, r.witnesses...)
	r.configure = func(c *Config) { c.WitnessBudgets = map[string]int{"w1": 1} }
	paused := r.witnesses[0].counted(askingToWait(429, "3600"))
	rationed := r.witnesses[1].counted(r.witnesses[1].real)
	r.start()
	r.eventually("both have been asked", func() bool {
		return rationed.Load() == 1 && strings.Contains(r.output.String(), "asks to be left alone")
	})
	r.witnesses[0].line = strings.Replace(r.witnesses[0].line, "witness w0", "witness renamed", 1)
	r.setPolicy(3, r.witnesses...)
	for range 3 {
		check(t, r.log.SetPolicy(r.policy))
		r.crowd(2)
	}
	if paused.Load() != 1 || rationed.Load() != 1 {
		t.Errorf("the paused witness got %d requests, and the rationed one %d", paused.Load(), rationed.Load())
	}
	// A budget cannot be taken back while the log runs, so it must not keep its witness in the policy.
	r.setPolicy(2, r.witnesses[2:]...)
	check(t, r.log.SetPolicy(r.policy))
}

func TestPolicyThatTheLogCannotRunUnderChangesNothing(t *testing.T) {
	r := startRig(t)
	r.crowd(1)
	good := string(r.policy.Source)
	_, otherKey, err := note.GenerateKey(rand.Reader, testOrigin)
	check(t, err)
	otherKeys := strings.Replace(good, r.logLine, "log "+otherKey+"\n", 1)
	pin := must(r.client.Checkpoint(t.Context()))
	earlier := fmt.Sprintf("earlier 2020-01-01T00:00:00Z\n%spin %s %d %s\n", good, testOrigin, pin.Size, pin.Root)
	end := fmt.Sprintf("end %s 0 %s %s\n", testOrigin, pin.Root, base64.StdEncoding.EncodeToString(pin.Note))
	for text, want := range map[string]string{
		otherKeys: "does not list this log's key",
		"anchorlog/history/v1\n" + otherKeys + earlier:                                                  "does not list this log's key",
		"anchorlog/history/v1\n" + strings.TrimPrefix(good, r.logLine) + earlier + end:                  "has ended",
		strings.NewReplacer(r.witnesses[0].URL+"\n", "\n", r.witnesses[1].URL+"\n", "\n").Replace(good): "are not a quorum",
	} {
		err := r.log.SetPolicy(must(policy.Parse([]byte(text))))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for\n%s", err, want, text)
		}
	}
	if served := string(r.request("GET", "/policy", nil).body); served != good {
		t.Errorf("the log serves\n%s", served)
	}
	r.crowd(1)
}

func TestNewPolicyEndsTheWaitForAQuorumAtTheStart(t *testing.T) {
	r := newRig(t)
	r.witnesses[0].set(down)
	r.witnesses[1].set(down)
	check(t, r.launch())
	r.eventually("the log has asked", func() bool { return strings.Contains(r.output.String(), "a witness does not cosign") })
	r.setPolicy(2, r.witnesses[2:]...)
	check(t, r.log.SetPolicy(r.policy))
	r.eventually("the log is ready", func() bool { return r.log.Ready() == nil })
	r.crowd(1)
}

func TestLogStartsWithANewKeyUnderAHistory(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	in.anchor(1)
	old, pin := r.policy, must(r.client.Checkpoint(t.Context())).Head
	in.anchor(1) // so the stored checkpoint has the old key, and lies beyond the pin
	check(t, r.stop())

	private, public, err := note.GenerateKey(rand.Reader, testOrigin)
	check(t, err)
	r.signer.Signer = must(note.NewSigner(private))
	r.logLine = fmt.Sprintf("log %s %s\n", public, r.front.URL)
	r.setPolicy(3, r.witnesses...)
	r.succeed(old, pin)
	for _, w := range r.witnesses {
		check(t, w.real.SetPolicy(r.policy))
	}
	r.start()
	_, _, err = r.client.Lookup(t.Context(), in.id())
	check(t, err)
	r.audit()
}
