package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

func init() {
	// a2a-call VAR CALLER CALLEE PATH REQUEST RESPONSE makes a call between two homes, and sets VAR to its id.
	// A home's key is HOME.key, and its DID document, if it has one, HOME.did.json. The callee "-" is a server that does not record.
	scriptCommands["a2a-call"] = func(ts *testscript.TestScript, _ bool, args []string) {
		documentOf := func(home string) *a2a.Document {
			source, err := os.ReadFile(ts.MkAbs(home + ".did.json"))
			if err != nil {
				return nil
			}
			doc, err := a2a.ParseDocument(source)
			ts.Check(err)
			return doc
		}
		open := func(home string) *a2a.Recorder {
			key, err := a2a.ReadKey(ts.MkAbs(home + ".key"))
			ts.Check(err)
			opts := a2a.RecorderOptions{Document: documentOf(home)}
			if opts.Document != nil {
				opts.KeyID = opts.Document.DID + "#key-1"
			}
			opts.Resolve = func(_ context.Context, did string) (*a2a.Document, error) {
				for _, doc := range []*a2a.Document{documentOf(args[1]), documentOf(args[2])} {
					if doc != nil && doc.DID == did {
						return doc, nil
					}
				}
				return nil, os.ErrNotExist
			}
			rec, err := a2a.NewRecorder(ts.MkAbs(home), key, opts)
			ts.Check(err)
			return rec
		}
		terms := a2a.Terms{Capability: "pay", CapabilityVersion: "1", PactVersion: "1"}
		var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, args[5])
		})
		calleeDID := "did:anchorlog:anonymous"
		if args[2] != "-" {
			callee := open(args[2])
			calleeDID = callee.DID()
			handler = callee.Handler(terms, nil, handler)
		}
		// A gateway takes this prefix off.
		if strings.HasPrefix(args[3], "/sandbox/") {
			stripping := http.StripPrefix("/sandbox", handler)
			handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.RequestURI = strings.TrimPrefix(r.RequestURI, "/sandbox")
				stripping.ServeHTTP(w, r)
			})
		}
		server := httptest.NewServer(handler)
		defer server.Close()
		caller := open(args[1])
		client := &http.Client{Transport: caller.Transport(a2a.Party{DID: calleeDID}, terms, nil)}
		resp, err := client.Post(server.URL+args[3], "application/json", strings.NewReader(args[4]))
		ts.Check(err)
		ts.Check(resp.Body.Close())
		ts.Setenv(args[0], resp.Request.Header.Get("Anchorlog-Call-Id"))
	}
}
