//go:build unix

package main

import (
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/localcluster"
)

// A databaseNode is one of two MariaDB servers, either of which can replicate the other.
type databaseNode struct {
	*localcluster.Server
	rig   *clusterRig
	admin *sql.DB
}

// databasePair gives the rig's database a binary log, and starts a second server like it.
func (r *clusterRig) databasePair() (first, second databaseNode) {
	r.Database.Kill()
	r.ok(r.Database.Start(r.Context(), "--log-bin=binary", "--server-id=1"))
	server, admin, err := localcluster.StartDatabase(r.Context(), r.TempDir(), "--log-bin=binary", "--server-id=2")
	r.ok(err)
	r.Cleanup(func() {
		_ = admin.Close()
		server.Kill()
	})
	second = databaseNode{server, r, admin}
	second.exec("CREATE DATABASE main; GRANT ALL ON main.* TO anchorlog")
	return databaseNode{r.Database, r, r.SQL}, second
}

func (n databaseNode) exec(query string) {
	n.rig.Helper()
	_, err := n.admin.Exec(query)
	n.rig.ok(err)
}

// position returns the end of the node's binary log.
func (n databaseNode) position() (file string, offset int) {
	var ignored any
	n.rig.ok(n.admin.QueryRow("SHOW MASTER STATUS").Scan(&file, &offset, &ignored, &ignored))
	return file, offset
}

// follow makes the node a replica of all that primary commits from now on.
func (n databaseNode) follow(primary databaseNode, secondsBehind int) {
	host, port, _ := net.SplitHostPort(primary.Addr)
	file, offset := primary.position()
	n.exec(fmt.Sprintf(`SET GLOBAL read_only = ON; CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'root',
		MASTER_USE_GTID = no, MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %d, MASTER_DELAY = %d; START SLAVE`,
		host, port, file, offset, secondsBehind))
}

// catchUp waits until the node has all that primary has committed.
func (n databaseNode) catchUp(primary databaseNode) {
	file, offset := primary.position()
	var events int
	n.rig.ok(n.admin.QueryRow("SELECT MASTER_POS_WAIT(?, ?, 60)", file, offset).Scan(&events))
	if events < 0 {
		n.rig.Fatal("the replica did not catch up")
	}
}

func (n databaseNode) promote() { n.exec("STOP SLAVE; RESET SLAVE ALL; SET GLOBAL read_only = OFF") }

// databaseEndpoint returns a DSN that leads to node until it is pointed at another.
// As with a name in the DNS, connections that are open by then stay where they are.
func (r *clusterRig) databaseEndpoint(node databaseNode) (dsn string, pointAt func(databaseNode)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	r.Cleanup(func() { _ = listener.Close() })
	var target atomic.Pointer[databaseNode]
	target.Store(&node)
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", target.Load().Addr)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return strings.Replace(r.dsn, r.Database.Addr, listener.Addr().String(), 1), func(n databaseNode) { target.Store(&n) }
}

// anchorAtBoth has each front end give a receipt, and fails at once if one stops.
func (r *clusterRig) anchorAtBoth() {
	r.Helper()
	for _, f := range r.fronts {
		leaf := r.newSeries().next("first").leaf
		r.await(f.name+" gives a receipt", func() bool { return f.hasExited() || r.submit(f, leaf) == receipted })
		if f.hasExited() {
			r.Fatalf("%s stopped", f.name)
		}
	}
}

func TestClusterFollowsAFailover(t *testing.T) {
	r := newClusterRig(t)
	first, second := r.databasePair()
	second.follow(first, 0)
	dsn, pointAt := r.databaseEndpoint(first)
	r.initLog("--s3", r.bucket, "--mysql", dsn)
	// The witness that does not replay is made enough, or each checkpoint would wait until the replica had its leaves.
	r.write("policy", strings.Replace(r.read("policy"), "group g 2", "group g 1", 1))
	for _, f := range r.fronts {
		f.client = r.clientAt("http://" + f.addr)
	}
	r.startBoth()
	r.anchorAtBoth()

	// The servers change roles and lose nothing. The front ends' connections stay on what is now the replica.
	first.exec("SET GLOBAL read_only = ON")
	second.catchUp(first)
	first.follow(second, 1)
	second.promote()
	pointAt(second)
	for range 2 {
		r.anchorAtBoth()
		// A request beyond the tree makes a front end read the database at once, before the replica has the last leaves.
		resp, err := http.Get("http://" + r.fronts[1].addr + "/tile/0/999")
		r.ok(err)
		r.ok(resp.Body.Close())
		if resp.StatusCode != http.StatusNotFound {
			t.Fatalf("a tile beyond the tree gets %s", resp.Status)
		}
	}

	// The replica falls behind for good. A check that is sent there must not call the log damaged.
	first.exec("STOP SLAVE")
	r.anchorAtBoth()
	r.run(2, "is read-only", "ANCHORLOG_MYSQL="+r.dsn, "log", "check", "front0")

	// The primary dies, and the name leads to the replica. The front ends wait for a primary.
	pointAt(first)
	second.Kill()
	for _, f := range r.fronts {
		r.await(f.name+" says what it waits for", func() bool {
			return f.hasExited() || strings.Contains(f.output(), "is read-only") && !f.ready()
		})
		if f.hasExited() || r.submit(f, r.newSeries().next("first").leaf) == receipted {
			t.Fatalf("%s did not wait for a primary", f.name)
		}
	}

	// Once that replica is the primary, history is really lost.
	published := r.publishedSize()
	first.promote()
	for _, f := range r.fronts {
		r.await(f.name+" stops", f.hasExited)
		if f.cmd.ProcessState.ExitCode() != cli.ExitWrong || !strings.Contains(f.output(), "lost part of its history") {
			t.Errorf("%s ended with %s", f.name, f.cmd.ProcessState)
		}
	}
	if size := r.publishedSize(); size < published {
		t.Errorf("the checkpoint went from %d to %d leaves", published, size)
	}
	r.run(0, "from 8 installs", "log", "restore", "front0", "--policy", "policy")
	// A read-only server that has every leaf is good enough for a check.
	first.exec("SET GLOBAL read_only = ON")
	r.run(0, "from 8 installs", "log", "check", "front0")
	first.exec("SET GLOBAL read_only = OFF")
	r.fronts[0].start()
	r.crowd(r.fronts[0], 1)
	r.audit(r.fronts[0].client)
}

func TestClusterTrustsTheDatabasesPrivateCA(t *testing.T) {
	r := newClusterRig(t)
	certificates := &site{rig: r.rig}
	certificates.newCA()
	r.write("other.pem", r.read("ca.pem"))
	certificates.newCA()("database", "cert.pem", "key.pem")
	initArgs := func(ca, dsn string) []string {
		return []string{
			"ANCHORLOG_MYSQL_CA=" + ca, "log", "init", "front0", "--origin", clusterOrigin, "--url", r.url, "--s3", r.bucket, "--mysql", dsn,
		}
	}
	r.run(2, "does not support TLS", initArgs("ca.pem", r.dsn)...)

	r.Database.Kill()
	r.ok(r.Database.Start(t.Context(), "--ssl-cert="+r.path("cert.pem"), "--ssl-key="+r.path("key.pem")))
	r.sql("ALTER USER anchorlog REQUIRE SSL") // so Tessera's connections need the CA as much as ours
	r.run(2, "set ANCHORLOG_MYSQL_CA", initArgs("", r.dsn+"?tls=true")...)
	r.run(2, "unknown authority", initArgs("other.pem", r.dsn+"?tls=true")...)
	r.run(2, "holds no certificate", initArgs("key.pem", r.dsn)...)
	r.run(2, "no such file", initArgs("missing.pem", r.dsn)...)
	r.run(2, "wanted to match localhost", initArgs("ca.pem", strings.Replace(r.dsn, "127.0.0.1", "localhost", 1))...)
	for _, option := range []string{"tls=false", "tls=skip-verify", "tls=preferred", "tls=true&allowFallbackToPlaintext=true"} {
		r.run(2, "give it tls=true", initArgs("ca.pem", r.dsn+"?"+option)...)
	}

	// A bundle has several CAs, and may have been saved on Windows.
	r.write("bundle.pem", "\ufeff"+strings.ReplaceAll(r.read("ca.pem")+r.read("other.pem"), "\n", "\r\n"))
	r.env = append(r.env, "ANCHORLOG_MYSQL_CA=bundle.pem")
	r.initLog("--s3", r.bucket, "--mysql", r.dsn+"?tls=true")
	r.startBoth()
	r.anchorAtBoth()
	r.run(0, "from 2 installs", "ANCHORLOG_MYSQL="+r.dsn, "log", "check", "front0")
}
