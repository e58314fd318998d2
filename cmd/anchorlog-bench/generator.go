package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// sampleEvery is how many answers there are to each one that is kept and verified.
const sampleEvery = 100

// A load is ready-made HTTP requests, one list for each connection, sent in order.
type load [][][]byte

// A loadResult is what came of sending a load.
type loadResult struct {
	count     int // of the requests that were answered
	elapsed   time.Duration
	latencies []time.Duration // one for each of them
	samples   []sample
}

// A sample is a request and its answer, kept to be verified once the timing is over.
type sample struct{ request, answer []byte }

// rate returns the answers a second.
func (r *loadResult) rate() float64 { return float64(r.count) / r.elapsed.Seconds() }

// post returns a whole HTTP request, as it goes over the wire.
func post(path, contentType string, body []byte) []byte {
	const format = "POST %s HTTP/1.1\r\nHost: bench\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
	header := fmt.Appendf(nil, format, path, contentType, len(body))
	return slices.Concat(header, body)
}

func requestBody(request []byte) []byte {
	_, body, _ := bytes.Cut(request, []byte("\r\n\r\n"))
	return body
}

// makeLoad builds each connection's requests, on all cores.
func makeLoad(connections int, build func(connection int) ([][]byte, error)) (load, error) {
	requests := make(load, connections)
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i := range requests {
		group.Go(func() error {
			built, err := build(i)
			requests[i] = built
			return err
		})
	}
	return requests, group.Wait()
}

// installKey returns the key of install n, which is the same in every run.
func installKey(n int) ed25519.PrivateKey {
	seed := sha256.Sum256(fmt.Append(nil, "bench install ", n))
	return ed25519.NewKeyFromSeed(seed[:])
}

// signSeries returns requests for an install's first n statements. Each adds a few
// records, so each but the first carries a consistency proof.
func signSeries(origin string, install, n int) ([][]byte, error) {
	key := installKey(install)
	var requests [][]byte
	var tree anchor.Tree
	var previous []byte
	for i := range n {
		prover := anchor.NewProver(tree)
		var head anchor.Hash
		for range 1 + (install+i)%7 {
			head = sha256.Sum256(fmt.Append(nil, install, prover.Size()))
			prover.Append(anchor.RecordLeafHash(head))
		}
		statement := &anchor.Statement{Seq: prover.Size(), Root: prover.Root(), Head: &head}
		if previous == nil {
			statement.Log = origin
		} else {
			proof, err := prover.ConsistencyProof()
			if err != nil {
				return nil, err
			}
			statement.Prev = anchor.LeafHash(previous)
			statement.Proof = proof
		}
		signed, err := statement.Sign(key)
		if err != nil {
			return nil, err
		}
		requests = append(requests, post("/v1/statements", "text/plain", signed))
		tree = prover.Tree
		previous = signed
	}
	return requests, nil
}

// statementLoad gives each connection one install, numbered from first, with a series of n.
func statementLoad(origin string, first, installs, n int) (load, error) {
	return makeLoad(installs, func(i int) ([][]byte, error) { return signSeries(origin, first+i, n) })
}

// send runs the load, with the connections spread over addrs, and fails at the
// first refusal. It is as lean as it can be, since it shares the cores with the server.
func (l load) send(ctx context.Context, addrs ...string) (*loadResult, error) {
	return l.sendAndKeep(ctx, sampleEvery, addrs)
}

// sendAndKeep is send, and keeps one answer in every so many as a sample.
func (l load) sendAndKeep(ctx context.Context, every int, addrs []string) (*loadResult, error) {
	conns := make([]net.Conn, len(l))
	for i := range conns {
		conn, err := net.Dial("tcp", addrs[i%len(addrs)])
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	result := &loadResult{}
	var mu sync.Mutex // guards result
	start := time.Now()
	for i, conn := range conns {
		group.Go(func() error {
			// Closing the connection wakes this goroutine if another fails or the time is up.
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			defer stop()
			reader := bufio.NewReader(conn)
			var answer bytes.Buffer
			for _, request := range l[i] {
				sent := time.Now()
				if err := exchange(conn, reader, request, &answer); err != nil {
					return err
				}
				mu.Lock()
				if result.count%every == 0 {
					result.samples = append(result.samples, sample{request: request, answer: bytes.Clone(answer.Bytes())})
				}
				result.count++
				result.latencies = append(result.latencies, time.Since(sent))
				mu.Unlock()
			}
			return nil
		})
	}
	err := group.Wait()
	result.elapsed = time.Since(start)
	return result, err
}

// exchange sends one request, and puts the body of its answer into answer. A refusal is an error.
func exchange(conn net.Conn, reader *bufio.Reader, request []byte, answer *bytes.Buffer) error {
	if _, err := conn.Write(request); err != nil {
		return err
	}
	resp, err := http.ReadResponse(reader, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer.Reset()
	if _, err := answer.ReadFrom(resp.Body); err != nil {
		return err
	}
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("refused: %s: %.300s", resp.Status, answer)
	}
	return nil
}

// verifyReceipts checks that each sample is a witnessed receipt for the statement that was sent.
func (r *loadResult) verifyReceipts(p *policy.Policy) error {
	for _, sample := range r.samples {
		receipt, err := anchor.ParseReceipt(sample.answer)
		if err != nil {
			return err
		}
		if _, err := receipt.Verify(p); err != nil {
			return err
		}
		if !bytes.Equal(receipt.Leaf, requestBody(sample.request)) {
			return fmt.Errorf("the receipt for index %d is of another statement", receipt.Index)
		}
	}
	return nil
}

// verifyRate returns the checks a second of ed25519.Verify on all cores: the most that any log could do.
func verifyRate() float64 {
	key := installKey(0)
	public := key.Public().(ed25519.PublicKey)
	message := make([]byte, 400)
	signature := ed25519.Sign(key, message)
	const checksPerCore = 30_000
	var wg sync.WaitGroup
	start := time.Now()
	for range runtime.NumCPU() {
		wg.Go(func() {
			for range checksPerCore {
				if !ed25519.Verify(public, message, signature) {
					panic("a good signature failed")
				}
			}
		})
	}
	wg.Wait()
	return float64(checksPerCore*runtime.NumCPU()) / time.Since(start).Seconds()
}
