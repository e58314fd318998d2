//go:build unix

package main

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/client"
)

func TestClusterRetiresEveryFrontEnd(t *testing.T) {
	r := startClusterRig(t)
	isRetired := func(err error) bool {
		problem, refused := errors.AsType[*client.Problem](err)
		return refused && problem.Reason == "retired"
	}

	// Each front end is sent statements until it refuses them.
	accepted := make([]series, len(r.fronts))
	var senders sync.WaitGroup
	for i, f := range r.fronts {
		accepted[i] = r.crowd(f, 1)
		senders.Go(func() {
			for t.Context().Err() == nil {
				next := accepted[i].next("record")
				_, err := f.client.Submit(t.Context(), next.leaf)
				if isRetired(err) {
					return
				}
				if err == nil {
					accepted[i] = next
				}
			}
		})
	}
	r.run(0, "retired ", "log", "retire", "front0", "--confirm", clusterOrigin)
	senders.Wait()
	end := r.publishedSize()

	// The bucket alone remembers it, as after a restore of the database.
	for _, f := range r.fronts {
		f.kill()
	}
	r.sql("UPDATE main.Anchorlog SET version = 1")
	for _, f := range r.fronts {
		f.start()
	}
	for _, f := range r.fronts {
		f.awaitReady()
		for _, s := range accepted {
			_, answer, err := f.client.Lookup(t.Context(), s.id())
			r.ok(err)
			if string(answer.Statement.Bytes()) != string(s.leaf) {
				t.Errorf("%s does not show the last statement of %s", f.name, s.id())
			}
		}
		if _, err := f.client.Submit(t.Context(), r.newSeries().next("record").leaf); !isRetired(err) {
			t.Errorf("%s answers a statement with %v", f.name, err)
		}
	}
	r.run(0, fmt.Sprintf("it ends at size %d,", end), "log", "retire", "front1", "--confirm", clusterOrigin)
}
