package witness

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// A witness's folder has a file under logs/ with the state of each log, and a file
// named "state" that lists every log which the witness ever served. Without the
// list, a log whose file was lost would look like a new log. The list's format is:
//
//	anchorlog/witness/v1
//	log <origin>              one line per log
//	listed <vkey> <origin>    in its place, for a log that came from a list of logs
//	sha256 <hex>              of the lines above
//
// A file with a listed line says v2, since releases that know only v1 cannot read it.
const (
	logListHeader   = "anchorlog/witness/v1\n"
	logListHeaderV2 = "anchorlog/witness/v2\n"
	maxLogListSize  = 64 << 20
	// stateWriters is how many logs' files are created at once. A file system joins their syncs.
	stateWriters = 64
)

// A knownLog is a line of that list.
type knownLog struct {
	origin    string
	listedKey string // empty for a log that is, or once was, in the policy
}

func logListPath(dir string) string { return filepath.Join(dir, "state") }

func originHash(origin string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(origin))) }

func logStatePath(dir, origin string) string { return filepath.Join(dir, "logs", originHash(origin)) }

// Init creates the state of a witness that has cosigned nothing. Use it only
// with a new key. If dir has state already, the error wraps [fs.ErrExist].
func Init(dir string) error {
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, "logs")); err == nil {
		return &fs.PathError{Op: "create", Path: filepath.Join(dir, "logs"), Err: fs.ErrExist}
	}
	return durable.Create(logListPath(dir), encodeLogList(nil), 0o644)
}

// adoptPolicy adds a policy's logs to those that the folder knows, and returns them all. A log that
// came from a list loses that key for good, so that it cannot come back when the log leaves the policy.
func adoptPolicy(dir string, logs []*policy.Log) ([]knownLog, error) {
	before, err := readLogList(dir)
	if err != nil {
		return nil, err
	}
	all := slices.Clone(before)
	for _, log := range logs {
		i := slices.IndexFunc(all, func(known knownLog) bool { return known.origin == log.Origin })
		if i >= 0 {
			all[i].listedKey = ""
		} else {
			all = append(all, knownLog{origin: log.Origin})
		}
	}
	if slices.Equal(all, before) {
		return all, nil
	}
	if err := createLogStates(context.Background(), dir, all[len(before):]); err != nil {
		return nil, err
	}
	return all, writeLogList(dir, all)
}

// createLogStates gives new logs their files. That comes before they join the list, so that a crash never lists a log that has none.
func createLogStates(ctx context.Context, dir string, logs []knownLog) error {
	if err := durable.MkdirAll(filepath.Join(dir, "logs"), 0o755); err != nil {
		return err
	}
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(stateWriters)
	for _, log := range logs {
		if writing.Err() != nil {
			break
		}
		writers.Go(func() error { return createLogState(dir, log.origin) })
	}
	return cmp.Or(writers.Wait(), ctx.Err())
}

func writeLogList(dir string, logs []knownLog) error {
	file := encodeLogList(logs)
	if len(file) > maxLogListSize {
		return fmt.Errorf("%s would be larger than %d bytes; use fewer lists of logs", logListPath(dir), maxLogListSize)
	}
	durable.Sweep(logListPath(dir))
	return durable.WriteFile(logListPath(dir), file, 0o644)
}

// createLogState starts a log at its empty tree. A file that is there already is kept, whatever the list says.
func createLogState(dir, origin string) error {
	empty := logState{Head: policy.Head{Origin: origin, Root: new(anchor.Tree).Root()}}
	err := durable.Create(logStatePath(dir, origin), empty.encode(), 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func loadLogState(path, origin string) (logState, error) {
	file, err := durable.ReadFile(path, maxLogStateSize)
	if err != nil {
		return logState{}, lostState(fmt.Errorf("the state of %s: %w", origin, err))
	}
	state, err := parseLogState(file, origin)
	if err != nil {
		return logState{}, lostState(fmt.Errorf("the state of %s: %s: %w", origin, path, err))
	}
	return state, nil
}

// readLogList returns all the logs that the witness ever served.
func readLogList(dir string) ([]knownLog, error) {
	file, err := durable.ReadFile(logListPath(dir), maxLogListSize)
	if err != nil {
		return nil, lostState(err)
	}
	logs, err := parseLogList(file)
	if err != nil {
		return nil, lostState(fmt.Errorf("%s: %w", logListPath(dir), err))
	}
	return logs, nil
}

// lostState explains why missing or damaged state stops the witness.
func lostState(err error) error {
	return remedy.Errorf(remedy.LostWitnessState,
		"%w\nA witness that forgets what it cosigned can cosign a fork, so this one will not run. "+
			"Put back the very latest state (a backup is older)", err)
}

func encodeLogList(logs []knownLog) []byte {
	b := []byte(logListHeader)
	for _, log := range logs {
		if log.listedKey == "" {
			b = fmt.Appendf(b, "log %s\n", log.origin)
			continue
		}
		copy(b, logListHeaderV2)
		b = fmt.Appendf(b, "listed %s %s\n", log.listedKey, log.origin)
	}
	return appendChecksum(b)
}

func parseLogList(file []byte) ([]knownLog, error) {
	if !bytes.HasPrefix(file, []byte(logListHeader)) && !bytes.HasPrefix(file, []byte(logListHeaderV2)) {
		return nil, fmt.Errorf("line 1: expected %q; the file is damaged, or from a newer release",
			strings.TrimSpace(logListHeader))
	}
	var logs []knownLog
	for line := range strings.Lines(string(file)) {
		word, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch word {
		case "log":
			logs = append(logs, knownLog{origin: rest})
		case "listed":
			key, origin, _ := strings.Cut(rest, " ")
			logs = append(logs, knownLog{origin: origin, listedKey: key})
		}
	}
	if !bytes.Equal(encodeLogList(logs), file) {
		return nil, fmt.Errorf("line %d: the checksum does not match, so the file is damaged", len(logs)+2)
	}
	return logs, nil
}

func appendChecksum(b []byte) []byte { return fmt.Appendf(b, "sha256 %x\n", sha256.Sum256(b)) }
