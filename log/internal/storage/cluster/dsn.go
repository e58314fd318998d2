package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/textfile"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
)

const (
	dsnVariable    = "ANCHORLOG_MYSQL"
	maxDSNFileSize = 64 << 10
)

// findDSN returns the DSN that was given, or else the environment's, or else the folder's.
func findDSN(dir, given string) (string, error) {
	dsn := strings.TrimSpace(cmp.Or(given, os.Getenv(dsnVariable)))
	if dsn != "" {
		return dsn, nil
	}
	path := filepath.Join(dir, logdir.DSNFile)
	file, err := durable.ReadFile(path, maxDSNFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("a log in a bucket needs its database's DSN; set %s, or put the DSN in %s", dsnVariable, path)
	}
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	dsn = strings.TrimSpace(string(text))
	if _, err := parseDSN(dsn); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return dsn, nil
}

// parseDSN adds the timeouts that Tessera lacks. It drops the MySQL driver's own errors, which can quote the password.
func parseDSN(dsn string) (*mysql.Config, error) {
	// The driver would panic on this option.
	options := dsn[strings.LastIndex(dsn, "/")+1:]
	if strings.Contains(options, "strict=") {
		return nil, errors.New("the MySQL DSN has the option strict, which no longer exists; take it out")
	}
	c, err := mysql.ParseDSN(dsn)
	if err != nil || !isWellFormed(dsn, c) {
		return nil, errors.New("the MySQL DSN must have the form USER:PASSWORD@tcp(HOST:PORT)/DATABASE, " +
			"with any options after it, as in ?tls=true")
	}
	c.Timeout = cmp.Or(c.Timeout, dialTimeout)
	c.ReadTimeout = cmp.Or(c.ReadTimeout, queryTimeout)
	c.WriteTimeout = cmp.Or(c.WriteTimeout, queryTimeout)
	c.RejectReadOnly = true // after a failover, look for the new primary
	if c.Params == nil {
		c.Params = map[string]string{}
	}
	c.Params["wait_timeout"] = cmp.Or(c.Params["wait_timeout"], fmt.Sprint(lockHolderTimeout.Seconds()))
	return c, nil
}

// isWellFormed catches the mistakes that the driver lets through, some with the password in another field.
func isWellFormed(dsn string, c *mysql.Config) bool {
	knownNetwork := slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, c.Net)
	plainName := c.DBName != "" && !strings.ContainsAny(c.DBName, "@ \r\n")
	isURL := strings.HasPrefix(dsn, "mysql://")
	return knownNetwork && plainName && !isURL
}
