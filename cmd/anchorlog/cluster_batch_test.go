//go:build unix

package main

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/batch"
)

// sendBatch sends each series' last statement, and again until none gets a 503. A statement that conflicts has a nil receipt.
func (r *clusterRig) sendBatch(f *frontEnd, all []series) (receipts []*anchor.Receipt) {
	var request []byte
	var leaves [][]byte
	for _, s := range all {
		request = batch.Append(request, s.leaf)
		leaves = append(leaves, s.leaf)
	}
	var lastAnswer []byte
	settled := eventually(func() bool {
		resp, err := http.Post("http://"+f.addr+batch.Path, batch.ContentType, bytes.NewReader(request))
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		lastAnswer, _ = io.ReadAll(resp.Body)
		var results []batch.Result
		results, receipts, err = batch.Open(lastAnswer, leaves)
		for _, result := range results {
			if result.Problem != nil && result.Problem.Status != http.StatusConflict {
				return false
			}
		}
		return err == nil
	})
	if !settled {
		r.Errorf("%s keeps answering %s", f.name, lastAnswer)
	}
	return receipts
}

func TestClusterTakesRivalBatches(t *testing.T) {
	r := startClusterRig(t)
	latest := make([]series, 40)
	for i := range latest {
		latest[i] = r.newSeries()
	}
	for range 2 {
		var rivals [2][]series
		var receipts [2][]*anchor.Receipt
		var senders sync.WaitGroup
		for n, f := range r.fronts {
			for _, s := range latest {
				rivals[n] = append(rivals[n], s.next(f.name))
			}
			senders.Go(func() { receipts[n] = r.sendBatch(f, rivals[n]) })
		}
		senders.Wait()
		if t.Failed() {
			return
		}
		for i := range latest {
			if (receipts[0][i] == nil) == (receipts[1][i] == nil) {
				t.Fatalf("exactly one of two rivals must get a receipt: %v, %v", receipts[0][i], receipts[1][i])
			}
			latest[i] = rivals[0][i]
			if receipts[0][i] == nil {
				latest[i] = rivals[1][i]
			}
		}
	}
	// Either front end has the receipts, whichever took the statements.
	for _, f := range r.fronts {
		for i, receipt := range r.sendBatch(f, latest) {
			if receipt == nil {
				t.Fatalf("%s refuses the latest statement of %s", f.name, latest[i].id())
			}
		}
	}
}
