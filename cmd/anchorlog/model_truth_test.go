package main

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
)

// This file holds a verdict against what a life knows. It uses none of the verifier's code.

// readers are the ways in which ordinary programs get records out of a file.
var readers = map[string]func(text string) []string{
	"a reader that cuts at LF": func(text string) []string { return objectsAmong(strings.Split(text, "\n")) },
	"Python, which cuts at CR too": func(text string) []string {
		return objectsAmong(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }))
	},
	"jq, which reads value after value": func(text string) []string {
		var values []string
		decoder := json.NewDecoder(strings.NewReader(text))
		for value := (json.RawMessage{}); decoder.Decode(&value) == nil; {
			values = append(values, string(value))
		}
		return objectsAmong(values)
	},
}

func objectsAmong(pieces []string) (objects []string) {
	for _, piece := range pieces {
		piece = strings.TrimSpace(piece)
		if strings.HasPrefix(piece, "{") && json.Valid([]byte(piece)) {
			objects = append(objects, piece)
		}
	}
	return objects
}

// chainsIn returns what a person could get as the chain, with each tool that opens the evidence.
func (l *life) chainsIn(e exhibit) []string {
	if e.chain != "" {
		return []string{l.read(e.chain)}
	}
	z, err := zip.OpenReader(e.path)
	l.check(err)
	defer z.Close()
	chain, err := fs.ReadFile(z, "audit.jsonl")
	l.check(err)
	chains := []string{string(chain)}
	// With a warning, unzip exits 1 and still extracts.
	extracted, _ := exec.Command("unzip", "-p", e.path, "audit.jsonl").Output()
	if len(extracted) > 0 {
		chains = append(chains, string(extracted))
	}
	return chains
}

// promisesOf returns those of the evidence's ids among the life's first n.
func (l *life) promisesOf(e exhibit, n int) []promise {
	return slices.DeleteFunc(slices.Clone(l.promises[:n]), func(p promise) bool { return !slices.Contains(e.ids, p.id) })
}

func allClosed(promises []promise) bool {
	open := map[[2]string]bool{}
	for _, p := range promises {
		if p.closed {
			delete(open, [2]string{p.id, p.state})
		} else {
			open[[2]string{p.id, p.state}] = true
		}
	}
	return len(open) == 0
}

func longestOf(promises []promise) []string {
	return slices.MaxFunc(promises, func(a, b promise) int { return len(a.lines) - len(b.lines) }).lines
}

// checkOK fails if a report that is OK says anything untrue.
func (l *life) checkOK(e exhibit, q question, r *audit.Report, headline string) {
	if e.chain != "" && r.Evidence.NamedBy != "" && len(r.Files) == 0 && strings.Contains(headline, r.Evidence.File) {
		e.chain = r.Evidence.File // the first line tells the auditor which file to read
	}
	then := l.promisesOf(e, e.promises)
	if len(longestOf(then)) != int(r.Anchored) || allClosed(then) != r.Closed {
		l.Errorf("false OK: %d records were anchored, and closed is %v", len(longestOf(then)), allClosed(then))
	}
	if r.Unanchored > 0 && strings.Contains(headline, "complete") {
		l.Error("false OK: it says complete over a tail")
	}
	if int(r.Anchored) < l.anchoredBefore(q.until) {
		l.Errorf("false OK: %d records had been anchored by the period's end", l.anchoredBefore(q.until))
	}
	if r.Omitted > 0 && !strings.Contains(headline, fmt.Sprint(r.Omitted, " not shown")) {
		l.Errorf("false OK: the first line does not say that %d records are not shown", r.Omitted)
	}
	last := then[len(then)-1]
	if !r.LastStatement.IsZero() && r.LastStatement.Before(last.from.Truncate(time.Second)) {
		l.Errorf("the last statement was not made by %v, but after %v", r.LastStatement, last.from)
	}
	for _, chain := range l.chainsIn(e) {
		if r.Evidence.FileSHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(chain))) {
			l.Error("false OK: the report's hash is not that of the file that a person reads")
		}
		chain = l.fillGaps(q, r, chain)
		l.checkRecords(e, q, r, chain)
		if q.maxLag > 0 {
			l.checkLags(q, r, then, chain)
		}
	}
	least, _ := longestSilence(startingAt(q.since, then), r.AsOf)
	if q.maxSilence > 0 && least > q.maxSilence {
		l.Errorf("false OK: the install was silent for at least %v", least)
	}
}

func isInGap(gaps []audit.Gap, i int) bool {
	return slices.ContainsFunc(gaps, func(g audit.Gap) bool { return int(g.First) <= i+1 && i+1 <= int(g.Last) })
}

// fillGaps puts the true records where a report that is OK has gaps. With no fleet, only those from before the period may be missing.
func (l *life) fillGaps(q question, r *audit.Report, chain string) string {
	omitted := gone{}
	for i, line := range longestOf(l.promises) {
		if isInGap(r.Gaps, i) {
			omitted[i] = line
		}
	}
	if len(omitted) != int(r.Omitted) || len(omitted) != omitted.prefix() || len(omitted) > l.anchoredBefore(q.since) {
		l.Errorf("false OK: only the first %d records may be left out, and the gaps are %+v", l.anchoredBefore(q.since), r.Gaps)
	}
	return strings.Join(omitted.putBack(slices.Collect(strings.Lines(chain))), "")
}

// startingAt moves the statements from before a period to its start, since no silence counts before that.
func startingAt(since time.Time, promises []promise) []promise {
	promises = slices.Clone(promises)
	for i, p := range promises {
		if p.from.Before(since) {
			promises[i].from, promises[i].to = since, since
		}
	}
	return promises
}

func (l *life) checkRecords(e exhibit, q question, r *audit.Report, chain string) {
	known := l.promisesOf(e, len(l.promises))
	if q.offline {
		known = l.promisesOf(e, e.promises)
	}
	covered := int(r.Anchored + r.MatchedSince)
	for name, read := range readers {
		seen := read(chain)
		for _, p := range known {
			// A statement can be compared whole if the chain is as long. Otherwise only the report says how far.
			lines := p.lines
			if strings.Count(chain, "\n") < len(lines) {
				lines = lines[:min(covered, len(lines))]
			}
			want := read(strings.Join(lines, ""))
			if len(seen) < len(want) || !slices.Equal(seen[:len(want)], want) {
				l.Errorf("false OK: %s sees\n%q\nand what was anchored is\n%q", name, seen, want)
			}
		}
		beyond := len(seen) - len(read(strings.Join(longestOf(known)[:covered], "")))
		if beyond > int(r.Unanchored-r.MatchedSince) || beyond > 0 && (q.strict || r.Closed) {
			l.Errorf("false OK: %s sees %d records that no anchor covers", name, beyond)
		}
	}
}

// timesOf returns every ts of a record. One that cannot be read, or a missing one, is the zero time.
func timesOf(record string) (times []time.Time) {
	decoder := json.NewDecoder(strings.NewReader(record))
	_, _ = decoder.Token()
	for decoder.More() {
		name, _ := decoder.Token()
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			break
		}
		if name == "ts" {
			var ts time.Time
			_ = json.Unmarshal(value, &ts)
			times = append(times, ts)
		}
	}
	if len(times) == 0 {
		return []time.Time{{}}
	}
	return times
}

// waitedUntil returns the earliest and the latest time at which record i, from 0, can have been anchored.
// For one that was not, both are end. Witnesses round their times down to a second.
func waitedUntil(promises []promise, i int, end time.Time) (earliest, latest time.Time) {
	for _, p := range promises {
		if len(p.lines) > i {
			return p.from.Truncate(time.Second), p.to
		}
	}
	return end, end
}

func (l *life) checkLags(q question, r *audit.Report, promises []promise, chain string) {
	for i, line := range strings.Split(chain, "\n") {
		if i < l.anchoredBefore(q.since) {
			continue
		}
		earliest, _ := waitedUntil(promises, i, r.AsOf)
		for _, read := range readers {
			for _, record := range read(line) {
				for _, ts := range timesOf(record) {
					if earliest.Sub(ts) > q.maxLag || time.Until(ts) > 2*time.Hour {
						l.Errorf("false OK: %s was not anchored before %v", record, earliest)
					}
				}
			}
		}
	}
}

// longestSilence bounds the longest time without a statement, up to end.
func longestSilence(promises []promise, end time.Time) (least, most time.Duration) {
	if !allClosed(promises) {
		promises = append(slices.Clone(promises), promise{from: end, to: end})
	}
	for i := 1; i < len(promises); i++ {
		before, after := promises[i-1], promises[i]
		least = max(least, after.from.Truncate(time.Second).Sub(before.to))
		most = max(most, after.to.Sub(before.from.Truncate(time.Second)))
	}
	return least, most
}

// checkNoAccusation fails if an honest life is found at fault, unless it did break a demand of the auditor's.
func (l *life) checkNoAccusation(e exhibit, q question, r *audit.Report) {
	for _, f := range r.Findings {
		if f.Reason.Wrong() && !l.broke(f.Reason, e, q) {
			l.Errorf("false accusation: %s: %s", f.Reason, f.Detail)
		}
	}
}

func (l *life) broke(reason audit.Reason, e exhibit, q question) bool {
	then := l.promisesOf(e, e.promises)
	lines := slices.Collect(strings.Lines(l.chainsIn(e)[0]))
	if l.years {
		lines = longestOf(then) // such a life anchors all that it records
	}
	switch reason {
	case audit.Withheld:
		// A pack for a shorter period is only "partial".
		return e.hasHole || e.lastGone > l.anchoredBefore(q.since)
	case audit.Unanchored:
		return q.strict && len(lines) > len(longestOf(then))
	case audit.Silent:
		_, most := longestSilence(l.promisesOf(e, len(l.promises)), time.Now())
		return q.maxSilence > 0 && most > q.maxSilence
	case audit.Late:
		for i, line := range lines {
			_, latest := waitedUntil(l.promisesOf(e, len(l.promises)), i, time.Now())
			if q.maxLag > 0 && json.Valid([]byte(line)) && latest.Sub(timesOf(line)[0]) > q.maxLag {
				return true
			}
		}
	}
	return false
}

// mayBeUndecided says whether an honest life can end in "not established" although nothing special is demanded.
// That is so if the last statement is a close, and a key that has anchored nothing yet may be about to go on.
func (l *life) mayBeUndecided(e exhibit) bool {
	then := l.promisesOf(e, e.promises)
	return then[len(then)-1].closed && strings.Count(l.chainsIn(e)[0], "\n") > len(longestOf(then))
}

// asksForMore says whether the auditor's period starts before the one that a pack can be for.
func (l *life) asksForMore(e exhibit, q question) bool {
	return q.since.Before(e.since) || !e.until.IsZero() && e.lastGone > l.anchoredBefore(q.since)
}
