package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// A cheat turns an honest life's end into the evidence that the auditor gets.
type cheat struct {
	name string
	do   func(*life) exhibit
	// demand is the one that the cheat tries to get past, if it has one in mind.
	demand question
	// onPlain says that it needs a plain log, and blameless that it changes nothing that the owner answers for.
	onPlain, blameless bool
	// years says that it needs a life with days, and doomed that no such life lets it pass for the evidence's period.
	years, doomed bool
}

var (
	demandStrict = question{strict: true}
	demandHour   = question{maxLag: time.Hour}
)

var cheats = []cheat{
	{name: "owner changes a record", do: byOwner(changeRecord)},
	{name: "owner drops a record", do: byOwner(dropRecord)},
	{name: "owner swaps two records", do: byOwner(swapRecords)},
	{name: "owner cuts the end", do: byOwner(cutEnd)},
	{name: "owner cuts the start", do: byOwner(cutStart)},
	{name: "owner erases the chain", do: byOwner(func(*life, []string) []string { return nil })},
	{name: "owner hides records in the last line", do: byOwner(hideRecords), demand: demandStrict},
	{name: "owner rewrites under a new key", do: rewriteUnderNewKey},
	{name: "owner forks in the second log", do: forkInSecondLog},
	{name: "owner records after the close", do: recordAfterClose},
	{name: "owner anchors a misleading ts", do: anchorMisleadingTime, demand: demandHour, onPlain: true},
	{name: "owner leaves a tail with a misleading ts", do: leaveMisleadingTime, demand: demandHour, onPlain: true},
	{name: "owner points the folder at a clean copy", do: pointAtCopy, onPlain: true},
	{name: "courier changes a record", do: byCourier(changeRecord)},
	{name: "courier cuts the end", do: byCourier(cutEnd)},
	{name: "courier hides records in the last line", do: byCourier(hideRecords), demand: demandStrict},
	{name: "courier forges what was anchored since", do: forgeLaterRecords},
	{name: "courier joins two zips", do: joinZips},
	{name: "courier hides the latest series", do: hideLatestSeries},
	{name: "courier swaps receipts for later ones", do: swapReceipts, demand: question{maxLag: time.Second, offline: true}, blameless: true},
	{name: "courier drops receipts", do: dropReceipts, demand: question{maxSilence: 2 * time.Second, offline: true}, blameless: true},
}

// An edit takes and returns a chain's whole lines.
type edit func(l *life, lines []string) []string

func changeRecord(l *life, lines []string) []string {
	i := l.dice.IntN(len(lines))
	lines[i] = strings.Replace(lines[i], "step", "stop", 1)
	return lines
}

func dropRecord(l *life, lines []string) []string {
	i := l.dice.IntN(len(lines))
	return slices.Delete(lines, i, i+1)
}

func swapRecords(l *life, lines []string) []string {
	i := l.dice.IntN(len(lines) - 1)
	lines[i], lines[i+1] = lines[i+1], lines[i]
	return lines
}

func cutEnd(l *life, lines []string) []string { return lines[:1+l.dice.IntN(len(lines)-1)] }

func cutStart(l *life, lines []string) []string { return lines[1+l.dice.IntN(len(lines)-1):] }

// hideRecords adds what a reader that cuts only at LF would not count.
func hideRecords(l *life, lines []string) []string {
	between := pick(l, "\r", "", " ", "\t")
	end := pick(l, "\r", "", "\n", `{"half`)
	return append(lines, l.newLine()+between+l.newLine()+end)
}

func forgeRecords(n int) edit {
	return func(_ *life, lines []string) []string {
		for range n {
			last := lines[len(lines)-1]
			lines = append(lines, strings.Replace(last, "step", "forged step", 1))
		}
		return lines
	}
}

var prevHashMember = regexp.MustCompile(`"prevHash":"[0-9a-f]{64}"`)

// apply edits a chain and mends its links, as anybody can.
func (l *life) apply(change edit, path string) {
	text := l.read(path)
	whole := text[:strings.LastIndexByte(text, '\n')+1]
	lines := change(l, slices.Collect(strings.Lines(whole)))
	var before [sha256.Size]byte
	for i := range lines {
		lines[i] = prevHashMember.ReplaceAllString(lines[i], fmt.Sprintf(`"prevHash":"%x"`, before))
		before = sha256.Sum256([]byte(strings.TrimSuffix(lines[i], "\n")))
	}
	l.Logf("%s is now:\n%q", path, lines)
	l.write(path, strings.Join(lines, ""))
}

// handOver gives the machine's files, or a new pack of them.
func (l *life) handOver() exhibit {
	if l.oneIn(2) {
		e, written := l.tryPack()
		if written {
			return e
		}
	}
	return l.live()
}

func byOwner(change edit) func(*life) exhibit {
	return func(l *life) exhibit {
		l.apply(change, l.chain)
		if l.oneIn(2) {
			l.anchor("submit", l.states[0])
		}
		return l.handOver()
	}
}

// recordAgain replaces the chain with as many new records, under a good seal.
func (l *life) recordAgain() {
	records := strings.Count(l.read(l.chain), "\n")
	l.check(os.Remove(l.chain))
	l.check(os.RemoveAll(filepath.Join(l.home, "chain-head.json")))
	l.check(os.RemoveAll(filepath.Join(l.home, "redaction.key")))
	l.unfinished = ""
	for range records {
		l.writeRecord()
	}
}

func rewriteUnderNewKey(l *life) exhibit {
	l.recordAgain()
	l.newKey()
	l.submit()
	return l.handOver()
}

func forkInSecondLog(l *life) exhibit {
	l.submit()
	l.recordAgain()
	l.anchor("submit", l.joinSecondLog())
	return l.handOver()
}

func recordAfterClose(l *life) exhibit {
	l.close()
	l.writeRecord()
	return l.handOver()
}

// writeMisleadingTime adds a record that could have waited for any time, as far as its ts tells.
func (l *life) writeMisleadingTime() {
	l.record()
	now := time.Now().UTC().Format(time.RFC3339)
	old := time.Now().UTC().Add(-48 * time.Hour).Format(time.RFC3339)
	members := pick(l, `"ts":"OLD"`, `"ts":"NOW","ts":"OLD"`, `"ts":"OLD","ts":"NOW"`, `"ts":"NOW","t\u0073":"OLD"`,
		`"time":"OLD"`, `"ts":"2020-01-01T00:00:00"`, `"ts":"2099-01-01T00:00:00Z"`)
	l.appendToChain("{" + strings.NewReplacer("NOW", now, "OLD", old).Replace(members) + "}\n")
}

func anchorMisleadingTime(l *life) exhibit {
	l.writeMisleadingTime()
	l.submit()
	return l.handOver()
}

func leaveMisleadingTime(l *life) exhibit {
	l.writeMisleadingTime()
	return l.handOver()
}

func pointAtCopy(l *life) exhibit {
	e := l.live()
	e.path = l.home
	clean := l.newPath(".log")
	l.write(clean, l.read(l.chain))
	l.apply(changeRecord, l.chain)
	l.chain = clean
	l.initState(l.states[0], l.policies[0])
	return e
}

// unzipped returns a pack as a folder.
func (l *life) unzipped(e exhibit) exhibit {
	z, err := zip.OpenReader(e.path)
	l.check(err)
	defer z.Close()
	e.path = l.newPath(".pack")
	e.chain = filepath.Join(e.path, "audit.jsonl")
	l.check(os.CopyFS(e.path, z))
	return e
}

func (l *life) zipped(e exhibit) exhibit {
	var file bytes.Buffer
	z := zip.NewWriter(&file)
	l.check(z.AddFS(os.DirFS(e.path)))
	l.check(z.Close())
	e.path, e.chain = l.newPath(".zip"), ""
	l.write(e.path, file.String())
	return e
}

// deliver hands on an unzipped pack as it is, or zipped again.
func (l *life) deliver(e exhibit) exhibit {
	if l.oneIn(3) {
		return e
	}
	return l.zipped(e)
}

func (l *life) inPack(e exhibit, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(e.path, "anchors", "*", pattern))
	l.check(err)
	return paths
}

func byCourier(change edit) func(*life) exhibit {
	return func(l *life) exhibit {
		e := l.unzipped(pick(l, l.packs...))
		l.apply(change, e.chain)
		return l.deliver(e)
	}
}

func forgeLaterRecords(l *life) exhibit {
	l.record()
	l.submit()
	l.pack()
	e := l.unzipped(l.packs[len(l.packs)-1])
	before := l.written
	l.record()
	l.mustAnchor("submit", pick(l, l.states[0], l.joinSecondLog()))
	l.apply(forgeRecords(l.written-before), e.chain)
	return l.deliver(e)
}

func joinZips(l *life) exhibit {
	const endRecordSize = 22
	genuine := pick(l, l.packs...)
	e := l.unzipped(genuine)
	l.apply(changeRecord, e.chain)
	e = l.zipped(e)
	first, second := l.read(genuine.path), l.read(e.path)
	if l.oneIn(2) {
		first, second = second, first
	}
	l.write(e.path, first[:len(first)-pick(l, 0, endRecordSize)]+second)
	return e
}

// hideLatestSeries cuts the chain back to an older series' anchor, and leaves the newer one out.
func hideLatestSeries(l *life) exhibit {
	l.record()
	l.submit()
	kept := len(l.promises[len(l.promises)-1].lines)
	l.newKey()
	l.record()
	l.submit()
	l.pack()
	e := l.unzipped(l.packs[len(l.packs)-1])
	l.apply(func(_ *life, lines []string) []string { return lines[:kept] }, e.chain)
	l.check(os.RemoveAll(filepath.Join(e.path, "anchors", l.ids[len(l.ids)-1])))
	return l.deliver(e)
}

func swapReceipts(l *life) exhibit {
	e := l.unzipped(pick(l, l.packs...))
	l.swapReceiptsIn(e)
	return l.deliver(e)
}

func (l *life) swapReceiptsIn(e exhibit) {
	for _, path := range l.inPack(e, "*.receipts") {
		var swapped bytes.Buffer
		for line := range strings.Lines(l.read(path)) {
			var receipt string
			l.check(json.Unmarshal([]byte(line), &receipt))
			l.check(json.NewEncoder(&swapped).Encode(l.latestReceipt(receipt)))
		}
		l.write(path, swapped.String())
	}
}

// latestReceipt returns a receipt for the same statement under its log's latest checkpoint.
func (l *life) latestReceipt(text string) string {
	receipt, err := anchor.ParseReceipt([]byte(text))
	l.check(err)
	origin, _, _ := strings.Cut(string(receipt.Checkpoint), "\n")
	answer, err := http.Get(fmt.Sprintf("%s/v1/receipts/%d?size=latest", l.urls[origin], receipt.Index))
	l.check(err)
	defer answer.Body.Close()
	latest, err := io.ReadAll(answer.Body)
	l.check(err)
	if answer.StatusCode != http.StatusOK {
		l.Fatalf("%s: %s", answer.Status, latest)
	}
	return string(latest)
}

func dropReceipts(l *life) exhibit {
	e := l.unzipped(pick(l, l.packs...))
	l.dropReceiptsIn(e)
	return l.deliver(e)
}

func (l *life) dropReceiptsIn(e exhibit) {
	for _, path := range l.inPack(e, "*.receipts") {
		lines := slices.Collect(strings.Lines(l.read(path)))
		lines = slices.DeleteFunc(lines, func(string) bool { return l.oneIn(2) })
		l.write(path, strings.Join(lines, ""))
	}
}
