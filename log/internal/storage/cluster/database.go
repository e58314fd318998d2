package cluster

import (
	"context"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

const (
	dialTimeout = 5 * time.Second
	// lockHolderTimeout is how long the database waits for a silent front end before it takes back its locks.
	lockHolderTimeout = 15 * time.Second
	// queryTimeout outlasts a wait for such a lock.
	queryTimeout = 2 * lockHolderTimeout
	// databaseConnections is for each of a front end's two pools, Tessera's and ours.
	databaseConnections = 8
	// spareConnections is how many our pool keeps open between queries.
	spareConnections = 2
	// clockSlack is how far front ends' clocks may differ before it counts as a fault.
	clockSlack = 2 * time.Second

	mysqlNoSuchTable = 1146
)

// A database orders a shared log's leaves. Its tables are Tessera's, at schema
// version 1, which Tessera checks; only the table Anchorlog is ours.
type database struct {
	pool *sql.DB
	dsn  string // secret
	name string // for messages

	// allowsReplica lets reads be late. Only a check of the log sets it.
	allowsReplica     bool
	replicaComplaints complaint.Throttle
}

// driverLog is a logger for the MySQL driver.
type driverLog struct{}

func (driverLog) Print(v ...any) { slog.Debug("mysql", "message", fmt.Sprint(v...)) }

// routeDriverLog keeps the driver off stderr. What matters of it comes back as errors.
var routeDriverLog = sync.OnceValue(func() error { return mysql.SetLogger(driverLog{}) })

// openDatabase connects, and warns of a database that is not set up to keep its commits.
func openDatabase(ctx context.Context, dsn string) (*database, error) {
	if err := routeDriverLog(); err != nil {
		return nil, err
	}
	c, err := parseDSN(dsn)
	if err != nil {
		return nil, err
	}
	if err := trustPrivateCA(c); err != nil {
		return nil, err
	}
	d := &database{dsn: c.FormatDSN(), name: c.DBName + " at " + c.Addr}
	connector, err := mysql.NewConnector(c)
	if err != nil {
		return nil, d.explain(err)
	}
	d.pool = sql.OpenDB(connector)
	d.pool.SetMaxOpenConns(databaseConnections)
	d.pool.SetMaxIdleConns(spareConnections)
	d.pool.SetConnMaxIdleTime(lockHolderTimeout / 2)
	ctx, cancel := context.WithTimeout(ctx, 2*c.Timeout)
	defer cancel()
	var flush int
	if err := d.pool.QueryRowContext(ctx, "SELECT @@innodb_flush_log_at_trx_commit").Scan(&flush); err != nil {
		d.close()
		if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
			return nil, fmt.Errorf("%w; set %s to a PEM file with the certificate of the server's CA", d.explain(err), caVariable)
		}
		return nil, fmt.Errorf("%w; check the DSN, and that the database exists", d.explain(err))
	}
	if flush != 1 {
		slog.Warn("the database may forget commits in a crash, which stops the log; set innodb_flush_log_at_trx_commit to 1",
			"database", d.name)
	}
	return d, nil
}

func (d *database) close() { _ = d.pool.Close() }

// explain names the database. A missing table or row wraps [fs.ErrNotExist], and a missing socket does not.
func (d *database) explain(err error) error {
	if err == nil {
		return nil
	}
	refusal, refused := errors.AsType[*mysql.MySQLError](err)
	lacksTable := refused && refusal.Number == mysqlNoSuchTable
	if lacksTable || errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("the database %s lacks a table or a row of the log: %w", d.name, fs.ErrNotExist)
	}
	return fmt.Errorf("the database %s: %v", d.name, err) //nolint:errorlint
}

func (d *database) exec(ctx context.Context, query string, args ...any) error {
	conn, err := d.primary(ctx)
	if err != nil {
		return d.explain(err)
	}
	defer conn.Close()
	_, err = conn.ExecContext(ctx, query, args...)
	return d.explain(err)
}

func (d *database) scan(ctx context.Context, query string, into ...any) error {
	if d.allowsReplica {
		return d.explain(d.pool.QueryRowContext(ctx, query).Scan(into...))
	}
	conn, err := d.primary(ctx)
	if err != nil {
		return d.explain(err)
	}
	defer conn.Close()
	return d.explain(conn.QueryRowContext(ctx, query).Scan(into...))
}

// tree returns the head of the integrated tree.
func (d *database) tree(ctx context.Context) (policy.Head, error) {
	var head policy.Head
	var root []byte
	if err := d.scan(ctx, "SELECT seq, rootHash FROM IntCoord WHERE id = 0", &head.Size, &root); err != nil {
		return head, err
	}
	if len(root) != len(head.Root) {
		return head, storage.LostHistory("the database %s holds no root hash", d.name)
	}
	head.Root = anchor.Hash(root)
	return head, nil
}

// IntegratedSize implements tessera.LogReader.
func (d *database) IntegratedSize(ctx context.Context) (uint64, error) {
	head, err := d.tree(ctx)
	return head.Size, err
}

// NextIndex implements tessera.LogReader.
func (d *database) NextIndex(ctx context.Context) (uint64, error) {
	var next uint64
	err := d.scan(ctx, "SELECT next FROM SeqCoord WHERE id = 0", &next)
	return next, err
}

// setTree has Tessera carry on from a tree that is already in the bucket. Its own
// migration hangs if a copy fails, and leaves the next index at 0.
func (d *database) setTree(ctx context.Context, head policy.Head) error {
	tx, err := d.pool.BeginTx(ctx, nil)
	if err != nil {
		return d.explain(err)
	}
	defer func() { _ = tx.Rollback() }()
	steps := []struct {
		query string
		args  []any
	}{
		{"UPDATE IntCoord SET seq = ?, rootHash = ? WHERE id = 0", []any{head.Size, head.Root[:]}},
		{"UPDATE SeqCoord SET next = ? WHERE id = 0", []any{head.Size}},
		{"DELETE FROM Seq", nil},
		{"UPDATE PubCoord SET publishedAt = 0, size = 0 WHERE id = 0", nil},
		{"UPDATE GCCoord SET fromSize = ? WHERE id = 0", []any{head.Size - head.Size%layout.TileWidth}},
	}
	for _, step := range steps {
		if _, err := tx.ExecContext(ctx, step.query, step.args...); err != nil {
			return d.explain(err)
		}
	}
	return d.explain(tx.Commit())
}

// tendClock undoes a clock that ran ahead: no front end publishes until the last
// publication's time has passed. It runs until ctx ends.
func (d *database) tendClock(ctx context.Context) {
	var complaints complaint.Throttle
	for retry.Sleep(ctx, clockSlack) {
		var publishedAt int64
		err := d.scan(ctx, "SELECT publishedAt FROM PubCoord WHERE id = 0", &publishedAt)
		ahead := time.Until(time.Unix(publishedAt, 0))
		if err != nil || ahead <= clockSlack {
			continue
		}
		err = d.exec(ctx, "UPDATE PubCoord SET publishedAt = ? WHERE id = 0 AND publishedAt = ?", time.Now().Unix(), publishedAt)
		if complaints.Due() {
			slog.Warn("the last checkpoint was published in the future, so the front ends' clocks disagree; resetting its time",
				"ahead", ahead.Round(time.Second), "error", err)
		}
	}
}
