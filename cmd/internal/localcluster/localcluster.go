// Package localcluster runs MariaDB and MinIO on loopback, for tests and benchmarks.
//
// [Start] runs both, and [Servers.Create] makes the bucket and the database of one log.
// A test of an outage kills either [Server], and starts it again. A test of a failover adds a database with [StartDatabase].
package localcluster

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/go-sql-driver/mysql"

	"github.com/anchorlog/anchorlog/internal/retry"
)

const (
	// Password is the database's, and the store's secret key. A DSN must carry its punctuation unescaped.
	Password = "hunter2:p@ss/w0rd"
	account  = "anchorlog"
)

// Servers are a database and an object store.
type Servers struct {
	Database, Store *Server
	// SQL and S3 are their administrator's clients.
	SQL *sql.DB
	S3  *s3.Client
}

// Missing returns an error unless the programs are on the PATH.
func Missing() error {
	for _, program := range []string{"mariadbd", "mariadb-install-db", "minio"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on the PATH", program)
		}
	}
	return nil
}

// Start runs both servers, with their files in dir.
func Start(ctx context.Context, dir string) (*Servers, error) {
	if err := Missing(); err != nil {
		return nil, err
	}
	database, admin, err := StartDatabase(ctx, dir)
	if err != nil {
		return nil, err
	}
	s := &Servers{Database: database, SQL: admin}
	s.prepareStore(dir)
	if err := s.Store.Start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// StartDatabase runs MariaDB alone, with its files in dir, and returns it with its administrator's client.
// It has the log's account, and no database. The flags are for [Server.Start].
func StartDatabase(ctx context.Context, dir string, flags ...string) (*Server, *sql.DB, error) {
	server, admin, err := prepareDatabase(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	err = server.Start(ctx, flags...)
	if err == nil {
		_, err = admin.ExecContext(ctx, fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", account, Password))
	}
	if err != nil {
		_ = admin.Close()
		server.Kill()
		return nil, nil, err
	}
	return server, admin, nil
}

// prepareDatabase creates MariaDB's files. It does not start the server.
func prepareDatabase(ctx context.Context, dir string) (*Server, *sql.DB, error) {
	me, err := user.Current()
	if err != nil {
		return nil, nil, err
	}
	flags := []string{
		"--no-defaults",
		"--datadir=" + filepath.Join(dir, "database"),
		// It needs a tmpdir of its own, because a starting server deletes every temporary table that it finds there.
		"--tmpdir=" + dir,
		"--user=" + me.Username,
		"--skip-name-resolve",
	}
	installFlags := slices.Concat(flags, []string{"--auth-root-authentication-method=normal", "--skip-test-db"})
	install := exec.CommandContext(ctx, "mariadb-install-db", installFlags...)
	out, err := install.CombinedOutput()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w:\n%s", install, err, out)
	}

	addr := FreeAddr()
	admin := mysql.NewConfig()
	admin.User = "root"
	admin.Net = "tcp"
	admin.Addr = addr
	admin.MultiStatements = true
	admin.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(admin)
	if err != nil {
		return nil, nil, err
	}
	client := sql.OpenDB(connector)

	_, port, _ := net.SplitHostPort(addr)
	listenFlags := []string{"--bind-address=127.0.0.1", "--port=" + port, "--socket=socket"}
	server := &Server{
		Addr:   addr,
		args:   slices.Concat([]string{"mariadbd"}, flags, listenFlags),
		output: filepath.Join(dir, "database.out"),
		ready:  client.PingContext,
	}
	return server, client, nil
}

// prepareStore sets Store and S3. It does not start the server.
func (s *Servers) prepareStore(dir string) {
	addr := FreeAddr()
	s.S3 = s3.New(s3.Options{
		Region:           "us-east-1",
		BaseEndpoint:     aws.String("http://" + addr),
		UsePathStyle:     true,
		RetryMaxAttempts: 1,
		Credentials:      credentials.NewStaticCredentialsProvider(account, Password, ""),
	})
	s.Store = &Server{
		Addr: addr,
		args: []string{
			"minio", "server", filepath.Join(dir, "store"),
			"--address", addr, "--certs-dir", filepath.Join(dir, "certs"), "--quiet",
		},
		output: filepath.Join(dir, "store.out"),
		ready: func(ctx context.Context) error {
			_, err := s.S3.ListBuckets(ctx, nil)
			return err
		},
	}
	s.Store.env = append(s.Env(),
		"HOME="+dir, "MINIO_ROOT_USER="+account, "MINIO_ROOT_PASSWORD="+Password, "MINIO_UPDATE=off", "MINIO_BROWSER=off")
}

// Close ends both servers.
func (s *Servers) Close() {
	_ = s.SQL.Close()
	s.Database.Kill()
	s.Store.Kill()
}

// Env gives a client static credentials, and keeps it on loopback whatever URL it is given.
func (s *Servers) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + account, "AWS_SECRET_ACCESS_KEY=" + Password, "AWS_REGION=us-east-1",
		"AWS_ENDPOINT_URL=http://" + s.Store.Addr, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_PROFILE=", "AWS_SESSION_TOKEN=",
	}
}

// Create makes an empty bucket and an empty database, both called name, and returns the URL and the DSN.
func (s *Servers) Create(ctx context.Context, name string) (url, dsn string, err error) {
	if _, err := s.S3.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name}); err != nil {
		return "", "", err
	}
	const create = "CREATE DATABASE %[1]s; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER ON %[1]s.* TO %s"
	_, err = s.SQL.ExecContext(ctx, fmt.Sprintf(create, name, account))
	url = "http://" + s.Store.Addr + "/" + name
	dsn = fmt.Sprintf("%s:%s@tcp(%s)/%s", account, Password, s.Database.Addr, name)
	return url, dsn, err
}

// A Server keeps its address and its data when it is killed and started again.
type Server struct {
	Addr string

	args   []string                    // the program, and its arguments
	env    []string                    // all that it gets beside PATH
	output string                      // the file with its stdout and stderr
	ready  func(context.Context) error // succeeds once the server answers

	// These are about the latest start.
	process *os.Process
	exited  chan struct{} // closed once the process has ended
}

// Start returns once the server answers. The flags are added to its own, for this start only.
func (s *Server) Start(ctx context.Context, flags ...string) error {
	out, err := os.Create(s.output)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := exec.Command(s.args[0], slices.Concat(s.args[1:], flags)...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, s.env...)
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Start(); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	// There is no use in waiting for a server that has ended.
	waiting, stopWaiting := context.WithCancel(ctx)
	exited := make(chan struct{})
	s.process = cmd.Process
	s.exited = exited
	go func() {
		_ = cmd.Wait()
		close(exited)
		stopWaiting()
	}()

	err = retry.Do(waiting,
		func() error { return s.ready(ctx) },
		func(error) (time.Duration, bool) { return 50 * time.Millisecond, true })
	if err != nil {
		text, _ := os.ReadFile(s.output)
		return fmt.Errorf("%s did not start: %w:\n%s", strings.Join(s.args, " "), err, text)
	}
	return nil
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
}

// FreeAddr returns a free loopback address. Its port lies below those that systems
// hand out by themselves, so no connection takes it before its server does.
func FreeAddr() string {
	var addr string
	for range 100 {
		addr = fmt.Sprint("127.0.0.1:", 12_000+rand.IntN(20_000))
		listener, err := net.Listen("tcp", addr)
		if err == nil && listener.Close() == nil {
			break
		}
	}
	return addr
}
