//go:build unix

package main

import (
	"net/http"
	"strings"
	"testing"
)

func TestNewPolicyReachesRunningProcesses(t *testing.T) {
	s := newSite(t).start()
	id := s.enrol("agent")
	watch := s.background("watch", "watch", "agent", "--poll", "100ms")
	monitor := s.background("monitor", "monitor", "monitor", "--policy", "policy", "--interval", "100ms", "--metrics-listen", "127.0.0.1:0")
	old := s.witnesses
	says := func(p *process, text string) {
		t.Helper()
		s.await("it says "+text, func() bool { return strings.Contains(p.output(), text) })
	}
	says(watch, "watching")
	says(monitor, "every log is checked and current")

	// The start of a policy reaches nobody, and the log goes on.
	first := s.read("policy")
	s.write("policy.first", first)
	for _, name := range []string{"policy", "agent/anchor/policy"} {
		s.write(name, first[:40])
	}
	followers := []*process{s.log.process, old[1].process, monitor, watch}
	for _, p := range followers {
		says(p, "cannot reload")
	}
	anchorRecord := func() {
		t.Helper()
		before := s.read("agent/anchor/receipt.tlog-proof")
		s.run(0, "", "record", "agent")
		s.await("watch has anchored", func() bool { return s.read("agent/anchor/receipt.tlog-proof") != before })
	}
	anchorRecord()
	s.settle()

	// Two of the three witnesses are replaced. The new ones start with the history.
	added := []*daemon{s.newWitness("w3", "--replay", "--keep"), s.newWitness("w4")}
	s.write("policy.next", s.log.line+old[1].line+added[0].line+added[1].line+"group g all w1 w3 w4\nquorum g\n")
	s.run(0, "", "policy", "succeed", "policy.first", "policy.next", "-o", "history")
	s.write("policy", s.read("history"))
	for _, w := range added {
		w.start()
	}
	for _, p := range followers[:3] {
		says(p, "a new policy is in force")
	}
	old[0].kill()
	old[2].kill()
	s.run(0, id, "init", "agent", "--policy", "history")
	anchorRecord()
	s.run(0, "", "verify", "agent/anchor/receipt.tlog-proof", "--policy", "policy.next")
	s.run(0, "under earlier policy 1", "audit", "agent", "--policy", "history", "--install", id)
	s.await("the monitor is content", func() bool {
		status, _ := s.get(s.metricsURL(monitor) + "/readyz")
		return status == http.StatusOK
	})
	if _, served := s.get(s.url + "/policy"); !strings.Contains(served, "anchorlog/history/v1") {
		t.Errorf("the log serves\n%s", served)
	}
	for _, p := range followers {
		if strings.Count(p.output(), "cannot reload") != 1 || p.hasExited() {
			t.Errorf("want one report of the bad file, from a process that still runs:\n%s", p.output())
		}
	}
}
