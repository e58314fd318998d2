package cluster

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"
)

var errReadOnly = errors.New("the server is read-only, as a replica is; the DSN must lead to the primary")

// primary returns a connection to a server that takes writes. The caller closes it.
//
// After a failover, an open connection can stay on a server that has become a replica. What it
// reads there is late, and would pass for lost history. The MySQL driver drops such a connection
// when a write is refused. That serves Tessera, which locks a row in each transaction, but we mostly read.
func (d *database) primary(ctx context.Context) (*sql.Conn, error) {
	// Every idle connection may be on the replica, and then the last try is with a new one.
	for try := range spareConnections + 1 {
		conn, err := d.pool.Conn(ctx)
		if err != nil {
			return nil, err
		}
		readOnly, err := isReadOnly(ctx, conn)
		if err == nil && !readOnly {
			return conn, nil
		}
		discard(conn)
		if errors.Is(err, driver.ErrBadConn) && try < spareConnections {
			continue
		}
		if err != nil {
			return nil, err
		}
		if d.replicaComplaints.Due() {
			slog.Warn("a connection led to a read-only server, as after a failover; connecting again", "database", d.name)
		}
	}
	return nil, errReadOnly
}

// isReadOnly reads two settings, since a replica has read_only set, but one of Aurora's has innodb_read_only.
func isReadOnly(ctx context.Context, conn *sql.Conn) (bool, error) {
	var server, engine string
	err := conn.QueryRowContext(ctx, "SELECT @@global.read_only, @@global.innodb_read_only").Scan(&server, &engine)
	// A server gives a number for a setting that is on or off, and a word for one with more choices.
	isOff := func(setting string) bool { return setting == "0" || setting == "OFF" }
	return !isOff(server) || !isOff(engine), err
}

// discard closes a connection for good, where its Close would give it back to the pool.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
