package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/localcluster"
)

const (
	clusterStatements = 160_000
	clusterInterval   = time.Second // the AWS driver's, between checkpoints
	clusterOrigin     = "bench.example/cluster"

	// clusterConnections is how many connections the cluster gets for each receipt a second of the log in a folder.
	// The latency is the connections over the rate. So at the target of half that log's rate, it comes to
	// 1.4 / 0.5 = 2.8 seconds, just under the target of three checkpoint intervals.
	clusterConnections = 1.4
	// maxClusterConnections is how many statements two front ends hold under way.
	maxClusterConnections = 16_000
)

// benchCluster sends the same number of statements to a log in a folder, and to two front ends on MariaDB and MinIO.
func benchCluster(b *bench) error {
	if err := localcluster.Missing(); err != nil {
		b.note("two front ends", "skipped: %v", err)
		return nil
	}
	dev, err := b.startDev("dev")
	if err != nil {
		return err
	}
	statements, err := statementLoad(dev.origin(), 0, b.scaled(loadInstalls), clusterStatements/loadInstalls)
	if err != nil {
		return err
	}
	posix, err := dev.sendAndVerify(b.ctx, statements)
	if err != nil {
		return err
	}
	dev.kill()

	running, err := b.startCluster()
	if err != nil {
		return err
	}
	connections := min(int(clusterConnections*posix.rate()), b.scaled(maxClusterConnections))
	statements, err = statementLoad(clusterOrigin, 0, connections, max(1, posix.count/connections))
	if err != nil {
		return err
	}
	first, second := running.fronts[0], running.fronts[1]
	result, err := statements.send(b.ctx, running.addrs...)
	if err != nil {
		return first.failure(err.Error())
	}
	if err := result.verifyReceipts(running.policy); err != nil {
		return err
	}

	what := fmt.Sprintf("two front ends, %d connections, %d statements", len(statements), result.count)
	ratio := result.rate() / posix.rate()
	b.check(what, "0.5× POSIX", ratio >= 0.5, "%.0f/s: %.2f× POSIX's %.0f/s", result.rate(), ratio, posix.rate())
	latency := median(result.latencies)
	b.check("  latency median, p99", "3 checkpoint intervals", latency <= 3*clusterInterval,
		"%s, %s", ms(latency), ms(quantile(result.latencies, 0.99)))
	b.note("  CPU each, of both front ends; peak memory of one", "%.0f µs; %.0f MB",
		microsecondsEach(first.cpuTime()+second.cpuTime(), result.count), mb(max(first.peakMemory(), second.peakMemory())))
	return nil
}

// A cluster is one log with several front ends.
type cluster struct {
	fronts []*process
	addrs  []string // of the front ends, in the same order
	policy *policy.Policy
}

// startCluster runs two front ends with four witnesses and a quorum of three, as "anchorlog dev" has.
func (b *bench) startCluster() (*cluster, error) {
	bucket, err := b.startStorage()
	if err != nil {
		return nil, err
	}
	addrs := []string{localcluster.FreeAddr(), localcluster.FreeAddr()}
	logLine, err := b.runAnchorlog("", "log", "init", b.path("front0"),
		"--origin", clusterOrigin, "--url", "http://"+addrs[0], "--s3", bucket)
	if err != nil {
		return nil, err
	}
	clusterPolicy, err := b.startWitnesses(logLine)
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(b.path("front1"), os.DirFS(b.path("front0"))); err != nil {
		return nil, err
	}
	var fronts []*process
	for i, addr := range addrs {
		front, err := b.start(b.anchorlog, "log", "serve", b.path(fmt.Sprint("front", i)),
			"--policy", b.path("policy"), "--listen", addr, "--installs-per-hour", "0")
		if err != nil {
			return nil, err
		}
		if err := front.until(func() bool { return answers("http://" + addr + "/readyz") }); err != nil {
			return nil, err
		}
		fronts = append(fronts, front)
	}
	return &cluster{fronts: fronts, addrs: addrs, policy: clusterPolicy}, nil
}

// startStorage runs MariaDB and MinIO, and returns the URL of an empty bucket. It puts their
// credentials into this process's environment, from which the front ends inherit them.
func (b *bench) startStorage() (string, error) {
	servers, err := localcluster.Start(b.ctx, b.dir)
	if err != nil {
		return "", err
	}
	b.cleanup = append(b.cleanup, servers.Close)
	bucket, dsn, err := servers.Create(b.ctx, "bench")
	if err != nil {
		return "", err
	}
	for _, variable := range append(servers.Env(), "ANCHORLOG_MYSQL="+dsn) {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return "", err
		}
	}
	return bucket, nil
}

// startWitnesses writes the section's policy file, and runs its witnesses.
func (b *bench) startWitnesses(logLine string) (*policy.Policy, error) {
	text := logLine + "\n"
	if err := os.WriteFile(b.path("logs"), []byte(text), 0o644); err != nil {
		return nil, err
	}
	names := []string{"w0", "w1", "w2", "w3"}
	for _, name := range names {
		addr := localcluster.FreeAddr()
		line, err := b.runAnchorlog("", "witness", "init", b.path(name), "--name", name, "--url", "http://"+addr)
		if err != nil {
			return nil, err
		}
		text += line + "\n"
		_, err = b.start(b.anchorlog, "witness", "serve", b.path(name), "--policy", b.path("logs"), "--listen", addr)
		if err != nil {
			return nil, err
		}
	}
	text += "group g 3 " + strings.Join(names, " ") + "\nquorum g\n"
	if err := os.WriteFile(b.path("policy"), []byte(text), 0o644); err != nil {
		return nil, err
	}
	return policy.Parse([]byte(text))
}
