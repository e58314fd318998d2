package witness

import (
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/pins"
)

// SetPolicy has the witness cosign for the logs of p from now on, in place of those of [Config.Policy]. A log that leaves
// keeps its state, and one that stays as it was is not disturbed. If p is at fault, nothing changes. After a
// failure of the folder, some logs may have changed and one may not be served, until SetPolicy succeeds.
func (w *Witness) SetPolicy(p *policy.Policy) error {
	today := p.Today()
	if err := w.checkLogs(today.Logs); err != nil {
		return err
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	if w.closed {
		return errors.New("the witness is closed")
	}
	known, err := adoptPolicy(w.dir, today.Logs)
	if err != nil {
		return err
	}
	w.known = known
	for _, log := range today.Logs {
		if err := w.renew(log, pins.Of(p, log.Origin)); err != nil {
			return err
		}
	}
	for _, l := range w.allLogs() {
		if !l.listed && today.Log(l.log.Origin) == nil {
			w.drop(l)
		}
	}
	return nil
}

// checkLogs refuses the logs of a policy if the witness could not start with them.
func (w *Witness) checkLogs(logs []*policy.Log) error {
	if len(logs)+len(w.cfg.LogLists.Sources) == 0 {
		return errors.New("a witness needs a policy with at least one log line, or a list of logs")
	}
	if !w.cfg.Replay {
		return nil
	}
	for _, log := range logs {
		if _, err := w.leafSource(log); err != nil {
			return err
		}
	}
	return nil
}

// renew serves a log as a new policy has it. If that is another way than before, the log is closed and opened as at a restart.
func (w *Witness) renew(log *policy.Log, pinned []policy.Head) error {
	before := w.log(originHash(log.Origin))
	if before != nil && before.isServedAs(log, pinned) {
		return nil
	}
	if before != nil {
		w.retire(before)
	}
	return w.openPolicyLog(log, pinned)
}

func (l *witnessedLog) isServedAs(log *policy.Log, pinned []policy.Head) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	sameKey := func(a, b note.Verifier) bool { return a.KeyHash() == b.KeyHash() }
	sameReplay := l.replay == nil || l.log.URL == log.URL && slices.Equal(l.pins, pinned)
	return !l.closed && !l.listed && sameReplay && slices.EqualFunc(l.log.Keys, log.Keys, sameKey)
}

func (w *Witness) openPolicyLog(log *policy.Log, pinned []policy.Head) error {
	l := &witnessedLog{log: log, pins: pinned, path: logStatePath(w.dir, log.Origin)}
	if err := l.load(); err != nil {
		return err
	}
	if w.cfg.Keep {
		l.tilesDir = filepath.Join(w.dir, "kept", originHash(log.Origin))
	}
	if w.cfg.Replay {
		var err error
		l.replay, err = w.openReplay(l)
		if err != nil {
			return err
		}
		if w.life != nil {
			l.replay.start(w.life)
		}
	}
	w.serve(l)
	return nil
}

// retire closes a log. It answers with 503 until it is replaced or dropped.
func (w *Witness) retire(l *witnessedLog) {
	if err := l.close(); err != nil {
		w.logger.Warn("cannot save the replay's progress", "origin", l.log.Origin, "cause", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.failing, l)
}

// drop stops serving a log.
func (w *Witness) drop(l *witnessedLog) {
	w.retire(l)
	w.metrics.forget(l.log.Origin)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.logs, originHash(l.log.Origin))
	w.metrics.logs.Set(float64(len(w.logs)))
}
