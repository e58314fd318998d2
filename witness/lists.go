package witness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/httpclient"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/witness/internal/loglist"
)

const (
	defaultListInterval = time.Hour
	listRetryInterval   = time.Minute
	listTimeout         = 2 * time.Minute
	// maxKnownLogs bounds the disk and memory that a list can make the witness use.
	maxKnownLogs = 200_000
)

func isURL(list string) bool {
	return strings.HasPrefix(list, "https://") || strings.HasPrefix(list, "http://")
}

// LogLists are lists of logs in the witness network's format, logs/v0. A log that is new to the witness is
// added for good, and is not replayed. No list changes or drops a log; the policy overrides them.
type LogLists struct {
	// Sources are paths or URLs.
	Sources []string
	// Interval is how often Run reads them again, by default an hour.
	Interval time.Duration
}

// checkLists finds a mistyped path or URL at the start. It fetches nothing, since a
// witness must start even while the server of a list is away.
func checkLists(lists []string) error {
	for _, list := range lists {
		var err error
		if isURL(list) {
			_, err = url.Parse(list)
		} else {
			_, err = readList(context.Background(), nil, list)
		}
		if err != nil {
			return fmt.Errorf("the list of logs %s: %w", withoutPassword(list), err)
		}
	}
	return nil
}

func withoutPassword(list string) string {
	u, err := url.Parse(list)
	if err != nil || !isURL(list) {
		return list
	}
	return u.Redacted()
}

// followLists adds the new logs of each list, again and again until ctx ends.
func (w *Witness) followLists(ctx context.Context) {
	for {
		wait := cmp.Or(max(w.cfg.LogLists.Interval, 0), defaultListInterval)
		for _, list := range w.cfg.LogLists.Sources {
			err := w.followList(ctx, list)
			if err != nil && ctx.Err() == nil {
				w.logger.Error("cannot use a list of logs; those that the witness has stay", "list", withoutPassword(list), "cause", err)
				wait = min(wait, listRetryInterval)
			}
		}
		if !retry.Sleep(ctx, wait) {
			return
		}
	}
}

// followList adds the logs whose origins the witness has never known. Whoever writes
// a list can thus neither take a log away nor give it another key.
func (w *Witness) followList(ctx context.Context, list string) error {
	entries, err := readList(ctx, w.cfg.HTTP, list)
	if err != nil {
		return err
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	isKnown := make(map[string]bool, len(w.known))
	for _, known := range w.known {
		isKnown[known.origin] = true
	}
	var added []knownLog
	var logs []*witnessedLog
	for _, entry := range entries {
		if isKnown[entry.Origin] {
			continue
		}
		known := knownLog{origin: entry.Origin, listedKey: entry.VKey}
		l, err := newListedLog(w.dir, known)
		if err != nil {
			w.logger.Warn("leaving out a listed log", "list", withoutPassword(list), "cause", err)
			continue
		}
		isKnown[entry.Origin] = true
		added = append(added, known)
		logs = append(logs, l)
	}
	if len(added) == 0 {
		return nil
	}
	if err := w.addListed(ctx, added, logs); err != nil {
		return err
	}
	w.logger.Info("added logs from a list", "list", withoutPassword(list), "added", len(added))
	return nil
}

// addListed stores new logs, and then begins to serve them.
func (w *Witness) addListed(ctx context.Context, added []knownLog, logs []*witnessedLog) error {
	all := slices.Concat(w.known, added)
	if len(all) > maxKnownLogs {
		return fmt.Errorf("its %d new logs would give the witness more than %d", len(added), maxKnownLogs)
	}
	if err := createLogStates(ctx, w.dir, added); err != nil {
		return err
	}
	for _, l := range logs {
		if err := l.load(); err != nil {
			return err
		}
	}
	if err := writeLogList(w.dir, all); err != nil {
		return err
	}
	w.known = all
	for _, l := range logs {
		w.serve(l)
	}
	return nil
}

// newListedLog returns a log that came from a list. Its state has yet to be loaded.
func newListedLog(dir string, known knownLog) (*witnessedLog, error) {
	key, err := note.NewVerifier(known.listedKey)
	if err != nil {
		return nil, fmt.Errorf("the key of %s is not a whole Ed25519 key: %w", known.origin, err)
	}
	log := &policy.Log{Origin: known.origin, Keys: []note.Verifier{key}}
	return &witnessedLog{log: log, path: logStatePath(dir, known.origin), listed: true}, nil
}

func readList(ctx context.Context, client *http.Client, list string) ([]loglist.Log, error) {
	var file []byte
	var err error
	if isURL(list) {
		file, err = fetchList(ctx, client, list)
	} else {
		file, err = durable.ReadFile(list, loglist.MaxSize)
	}
	if err != nil {
		return nil, err
	}
	return loglist.Parse(file)
}

func fetchList(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := httpclient.WithoutRedirects(client).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP %d; check the URL, since no redirect is followed", resp.StatusCode)
	}
	file, err := io.ReadAll(io.LimitReader(resp.Body, loglist.MaxSize+1))
	if len(file) > loglist.MaxSize {
		return nil, fmt.Errorf("it is larger than %d bytes", loglist.MaxSize)
	}
	return file, err
}
