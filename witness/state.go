package witness

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
//	log <origin>          one line per log
//	sha256 <hex>          of the lines above
const (
	logListHeader  = "anchorlog/witness/v1\n"
	maxLogListSize = 16 << 20
)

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

// loadState returns the state of each log by its origin, and starts one for a new log.
// It also checks the logs that have left the policy.
func loadState(dir string, logs []*policy.Log) (map[string]logState, error) {
	origins, err := readLogList(dir)
	if err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(filepath.Join(dir, "logs"), 0o755); err != nil {
		return nil, err
	}
	// A new log gets its file before it joins the list, so that a crash never lists a log that has none.
	hasNewLogs := false
	for _, log := range logs {
		if slices.Contains(origins, log.Origin) {
			continue
		}
		if err := createLogState(dir, log.Origin); err != nil {
			return nil, err
		}
		origins = append(origins, log.Origin)
		hasNewLogs = true
	}
	states := map[string]logState{}
	for _, origin := range origins {
		state, err := loadLogState(dir, origin)
		if err != nil {
			return nil, err
		}
		states[origin] = state
	}
	if hasNewLogs {
		durable.Sweep(logListPath(dir))
		if err := durable.WriteFile(logListPath(dir), encodeLogList(origins), 0o644); err != nil {
			return nil, err
		}
	}
	return states, nil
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

func loadLogState(dir, origin string) (logState, error) {
	path := logStatePath(dir, origin)
	file, err := durable.ReadFile(path, maxLogStateSize)
	if err != nil {
		return logState{}, lostState(fmt.Errorf("the state of %s: %w", origin, err))
	}
	state, err := parseLogState(file, origin)
	if err != nil {
		return logState{}, lostState(fmt.Errorf("the state of %s: %s: %w", origin, path, err))
	}
	// A process that died before its sync may have left this state in the system's
	// cache only. It is about to be served, so it must be on disk first.
	if err := writeInPlace(path, state.encode(), true); err != nil {
		return logState{}, err
	}
	return state, nil
}

// readLogList returns the origins of all the logs that the witness ever served.
func readLogList(dir string) ([]string, error) {
	file, err := durable.ReadFile(logListPath(dir), maxLogListSize)
	if err != nil {
		return nil, lostState(err)
	}
	origins, err := parseLogList(file)
	if err != nil {
		return nil, lostState(fmt.Errorf("%s: %w", logListPath(dir), err))
	}
	return origins, nil
}

// lostState explains why missing or damaged state stops the witness.
func lostState(err error) error {
	return remedy.Errorf(remedy.LostWitnessState,
		"%w\nA witness that forgets what it cosigned can cosign a fork, so this one will not run. "+
			"Put back the very latest state (a backup is older)", err)
}

func encodeLogList(origins []string) []byte {
	b := []byte(logListHeader)
	for _, origin := range origins {
		b = fmt.Appendf(b, "log %s\n", origin)
	}
	return appendChecksum(b)
}

func parseLogList(file []byte) ([]string, error) {
	if !bytes.HasPrefix(file, []byte(logListHeader)) {
		return nil, fmt.Errorf("line 1: expected %q; the file is damaged, or from a newer release",
			strings.TrimSpace(logListHeader))
	}
	var origins []string
	for line := range strings.Lines(string(file)) {
		if origin, ok := strings.CutPrefix(line, "log "); ok {
			origins = append(origins, strings.TrimSuffix(origin, "\n"))
		}
	}
	if !bytes.Equal(encodeLogList(origins), file) {
		return nil, fmt.Errorf("line %d: the checksum does not match, so the file is damaged", len(origins)+2)
	}
	return origins, nil
}

func appendChecksum(b []byte) []byte { return fmt.Appendf(b, "sha256 %x\n", sha256.Sum256(b)) }
