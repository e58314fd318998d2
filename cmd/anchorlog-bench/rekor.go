package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
)

// A rekorSetting is one way to run the peer and to load it. Rekor answers once
// a second, so its rate is at most the number of connections.
type rekorSetting struct {
	connections, batchSize int
	batchAge               string
}

// rekorSettings are all tried, and the best counts. Rekor's checkpoint interval is always the least allowed.
var rekorSettings = []rekorSetting{
	{connections: 2000, batchSize: 256, batchAge: "100ms"},
	{connections: 4000, batchSize: 256, batchAge: "100ms"},
	{connections: 4000, batchSize: 1024, batchAge: "50ms"},
	{connections: 6000, batchSize: 1024, batchAge: "100ms"},
	{connections: 8000, batchSize: 2048, batchAge: "100ms"},
}

// startRekor runs Rekor with no witness, which is to its advantage, and returns its address.
func (b *bench) startRekor(setting rekorSetting) (*process, string, error) {
	dir, err := os.MkdirTemp(b.dir, "rekor")
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(installKey(0))
	if err != nil {
		return nil, "", err
	}
	keyFile := dir + ".pem"
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600); err != nil {
		return nil, "", err
	}
	args := []string{
		"serve",
		"--storage-dir", dir,
		"--signer-filepath", keyFile,
		"--hostname", "rekor.invalid",
		"--log-level", "error",
		"--http-address", "127.0.0.1",
		"--grpc-address", "127.0.0.1",
		"--checkpoint-interval", "100ms",
		"--batch-max-size", fmt.Sprint(setting.batchSize),
		"--batch-max-age", setting.batchAge,
		"--pushback-max-outstanding", "16384",
	}
	// The HTTP port comes last, so that addr ends up as its address.
	var addr string
	for _, flag := range []string{"--grpc-port", "--http-metrics-port", "--http-port"} {
		addr, err = freeAddr()
		if err != nil {
			return nil, "", err
		}
		_, port, _ := net.SplitHostPort(addr)
		args = append(args, flag, port)
	}
	p, err := b.start(b.rekor, args...)
	if err != nil {
		return nil, "", fmt.Errorf("%w; make bench installs Rekor", err)
	}
	return p, addr, p.until(func() bool { return answers("http://" + addr + "/healthz") })
}

// rekorEntries returns n distinct requests under one P-256 key, Rekor's usual kind.
func rekorEntries(n int) ([][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return nil, err
	}
	const entry = `{"hashedRekordRequestV002":{"digest":%q,"signature":{"content":%q,` +
		`"verifier":{"publicKey":{"rawBytes":%q},"keyDetails":"PKIX_ECDSA_P256_SHA_256"}}}}`
	b64 := base64.StdEncoding.EncodeToString
	var requests [][]byte
	for range n {
		digest := sha256.Sum256([]byte(rand.Text()))
		signature, err := ecdsa.SignASN1(rand.Reader, key, digest[:])
		if err != nil {
			return nil, err
		}
		body := fmt.Appendf(nil, entry, b64(digest[:]), b64(signature), b64(public))
		requests = append(requests, post("/api/v2/log/entries", "application/json", body))
	}
	return requests, nil
}

// rekorRate measures Rekor's receipts a second at its best setting, which the first call looks for.
func (b *bench) rekorRate() (float64, error) {
	if b.bestRekor == nil {
		if err := b.findBestRekor(); err != nil {
			return 0, err
		}
	}
	// A run in which Rekor drops connections gives no figure, so it gets another.
	var err error
	for range rounds {
		var run rekorRun
		run, err = b.loadRekor(*b.bestRekor)
		if !errors.Is(err, errRekorFailed) {
			return run.rate, err
		}
	}
	return 0, err
}

func (b *bench) findBestRekor() error {
	var best float64
	for _, setting := range rekorSettings {
		what := fmt.Sprintf("Rekor, %d connections, batches of %d or %s", b.scaled(setting.connections), setting.batchSize, setting.batchAge)
		run, err := b.loadRekor(setting)
		if errors.Is(err, errRekorFailed) {
			// On a slow machine Rekor drops connections when it has too many. That setting is then not its best.
			b.note(what, "%v", err)
			continue
		}
		if err != nil {
			return err
		}
		b.note(what, "%.0f/s, %.0f µs CPU each", run.rate, run.cpuEach)
		if run.rate > best {
			best = run.rate
			b.bestRekor = &setting
		}
	}
	if b.bestRekor == nil {
		return errors.New("every setting of Rekor failed")
	}
	return nil
}

var errRekorFailed = errors.New("failed under load")

// A rekorRun has the receipts a second, and the microseconds of CPU time for each.
type rekorRun struct{ rate, cpuEach float64 }

// loadRekor puts a new Rekor under full load.
func (b *bench) loadRekor(setting rekorSetting) (rekorRun, error) {
	entries, err := makeLoad(b.scaled(setting.connections), func(int) ([][]byte, error) { return rekorEntries(8) })
	if err != nil {
		return rekorRun{}, err
	}
	rekor, addr, err := b.startRekor(setting)
	if err != nil {
		return rekorRun{}, err
	}
	defer rekor.kill()
	result, err := entries.send(b.ctx, addr)
	if err != nil {
		return rekorRun{}, fmt.Errorf("%w: %w", errRekorFailed, err)
	}
	return rekorRun{result.rate(), microsecondsEach(rekor.cpuTime(), result.count)}, nil
}
