//go:build unix

package main

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/cmd/internal/localcluster"
)

// omniwitness is the program of transparency-dev/witness. It learns of our log as it
// would in the public network, from a list, and answers 429 above its rate.
func TestOmniwitnessCosignsForOurListedLog(t *testing.T) {
	needPrograms(t, "omniwitness")
	s := newSite(t)
	s.initLog("--witness-budget", "432000")
	listing := s.run(0, "", "log", "listing", "log", "--qpd", "432000", "--contact", "ops (at) log.example")
	list := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, listing) }))
	defer list.Close()

	skey, vkey, err := note.GenerateKey(rand.Reader, "omni.example")
	s.ok(err)
	vkey, err = cosignature.VKeyToCosignatureV1(vkey)
	s.ok(err)
	s.write("omni.key", skey)
	addr := localcluster.FreeAddr()
	s.startPeer(`(Successfully merged)`, "omniwitness", "-listen", addr, "-metrics_listen", "", "-private_key_path", "omni.key",
		"-db_file", "omni.db", "-public_witness_config_url", list.URL, "-rate_limit", "2")
	s.setPolicy(1, &daemon{name: "omni", line: "witness omni " + vkey + " http://" + addr + "\n"})

	s.log.start().awaitReady()
	id := s.enrol("home")
	s.log.kill() // the next process learns the witness's size from a 409
	s.carriesOn()
	s.grow("home")
	s.run(0, "OK", "audit", "home", "--policy", "policy", "--install", id, "--strict")
	if len(s.receipts) == 0 {
		t.Fatal("there are no receipts")
	}
	for _, receipt := range s.receipts {
		if !bytes.Contains(receipt.Checkpoint, []byte("\n— omni.example ")) {
			t.Fatalf("no cosignature of omniwitness's in:\n%s", receipt.Checkpoint)
		}
	}
}
