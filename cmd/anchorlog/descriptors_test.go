//go:build unix

package main

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestIdleConnectionsLeaveDescriptorsForStorage(t *testing.T) {
	const descriptors, request = 256, "GET /healthz HTTP/1.1\r\nHost: log\r\n\r\n"
	s := newSite(t)
	s.initLog()
	s.setPolicy(1, s.newWitness("w0"))
	s.witnesses[0].start()
	limited := slices.Concat([]string{"-c", `ulimit -n 256 && exec anchorlog "$@"`, "sh"}, s.log.args)
	var err error
	s.log.process, err = startProgram("sh", s.dir, s.path("log.out"), append(s.env, "PATH="+os.Getenv("PATH")), limited...)
	s.ok(err)
	t.Cleanup(s.log.kill)
	// This client keeps the one connection that it opens before the crowd comes.
	s.http = &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	s.log.awaitReady()

	for range descriptors {
		s.dial("")
	}
	// On a slow machine the log may have timed some of those out. Each that it serves stays open, and takes such a place.
	for served := 0; ; served++ {
		answer := make([]byte, len("HTTP/1.1 200"))
		_, err = s.dial(request).Read(answer)
		if os.IsTimeout(err) || served > descriptors/2 {
			t.Fatalf("after %d more connections were served, the next got %q, %v", served, answer, err)
		}
		if string(answer) != "HTTP/1.1 200" {
			break
		}
	}
	s.post(http.StatusOK, s.first())
	out := s.log.output()
	if strings.Contains(out, "too many open files") || !strings.Contains(out, "connections=128") {
		t.Errorf("the log should say that it takes 128 connections, and never run out of files:\n%s", out)
	}
}
