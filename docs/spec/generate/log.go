package main

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"
)

// A key is an Ed25519 key that follows from its name.
type key string

func (k key) seed() string             { return sum("anchorlog conformance suite: " + string(k)) }
func (k key) pair() ed25519.PrivateKey { return ed25519.NewKeyFromSeed([]byte(k.seed())) }
func (k key) public() string           { return string(k.pair()[ed25519.SeedSize:]) }
func (k key) id() string               { return hexOf(k.public()) }
func (k key) sign(text string) string  { return string(ed25519.Sign(k.pair(), []byte(text))) }

const (
	origin       = "log.example"
	secondOrigin = "second.example"

	agent key = "agent"

	logKey     = "\x01"
	witnessKey = "\x04"
)

func keyID(name, typed string) string { return sum(name + "\n" + typed)[:4] }

func vkey(name, typed string) string {
	return name + "+" + hexOf(keyID(name, typed)) + "+" + b64(typed)
}

func signatureLine(name, typed, signature string) string {
	return "— " + name + " " + b64(keyID(name, typed)+signature) + "\n"
}

func logLine(origin string) string { return "log " + vkey(origin, logKey+key(origin).public()) + "\n" }

func witnessLines(names ...string) (lines string) {
	for _, name := range names {
		lines += "witness " + name + " " + vkey(name+".example", witnessKey+key(name).public()) + "\n"
	}
	return lines
}

var (
	parties       = logLine(origin) + witnessLines("a", "b", "c")
	twoOfThree    = parties + "group most 2 a b c\nquorum most\n"
	twoLogsPolicy = twoOfThree + logLine(secondOrigin)
)

// A cosigner makes a signature line for a checkpoint's text.
type cosigner func(text string) string

func witness(name string, seconds int64) cosigner {
	return func(text string) string {
		t := start + seconds
		signature := key(name).sign(fmt.Sprintf("cosignature/v1\ntime %d\n%s", t, text))
		return signatureLine(name+".example", witnessKey+key(name).public(), be64(t)+signature)
	}
}

// quorum gives a checkpoint that time, and an as-of time one second sooner.
func quorum(seconds int64) []cosigner {
	return []cosigner{witness("a", seconds-1), witness("b", seconds)}
}

func headOf(origin string, t tree) string {
	return fmt.Sprintf("%s\n%d\n%s\n", origin, len(t), b64(t.root()))
}

// checkpoint signs text with the key of the log that it names.
func checkpoint(text string, cosigners ...cosigner) string {
	name, _, _ := strings.Cut(text, "\n")
	note := text + "\n" + signatureLine(name, logKey+key(name).public(), key(name).sign(text))
	for _, cosign := range cosigners {
		note += cosign(text)
	}
	return note
}

func receipt(t tree, index int, checkpoint string) string {
	return fmt.Sprintf("c2sp.org/tlog-proof@v1\nextra %s\nindex %d\n%s\n%s", b64(t[index]), index, hashLines("", t.inclusion(index)), checkpoint)
}

const statementPrefix = "anchorlog/install/v1/"

// statementText is about lines. rest is all that follows the head line.
func statementText(k key, lines []string, rest string) string {
	text := fmt.Sprintf("%s%s\n%d\n%s\n", statementPrefix, k.id(), len(lines), b64(recordsTree(lines).root()))
	if len(lines) > 0 {
		text += headLine(lines)
	}
	return text + rest
}

func headLine(lines []string) string { return "head " + hexOf(sum(lines[len(lines)-1])) + "\n" }

// follows gives the lines that tie a statement about lines to one that covers the first old of them.
func follows(previous string, old int, lines []string) string {
	return "prev " + b64(leafHash(previous)) + "\n" + hashLines("proof ", recordsTree(lines).consistency(old))
}

func withSignature(text, public, signature string) string {
	return text + "\n" + signatureLine(statementPrefix+hexOf(public), logKey+public, signature)
}

func (k key) statement(text string) string { return withSignature(text, k.public(), k.sign(text)) }

// A log does as it is told, and applies no rules.
type log struct {
	origin string
	leaves tree
	// times has, for each leaf, that of the checkpoint that ends with it.
	times   []int64
	entries []entry
	series  map[key][]int
	seq     map[key]int
	// edit, if set, changes each statement's text before it is signed.
	edit func(text string, lines []string) string
}

func newLog(origin string) *log {
	return &log{origin: origin, series: map[key][]int{}, seq: map[key]int{}}
}

// put adds a leaf, and leaves the map alone.
func (l *log) put(leaf string, seconds int64) int {
	l.leaves, l.times = append(l.leaves, leaf), append(l.times, seconds)
	return len(l.leaves) - 1
}

// accept adds a leaf as k's latest.
func (l *log) accept(k key, leaf string, seconds int64) {
	e := entry{sum(k.public()), leaf, l.put(leaf, seconds)}
	l.entries = append(slices.DeleteFunc(l.entries, func(old entry) bool { return old.key == e.key }), e)
	l.series[k] = append(l.series[k], e.index)
}

func (l *log) latest(k key) string { return l.leaves[l.series[k][len(l.series[k])-1]] }

// next returns the text of k's next statement.
func (l *log) next(k key, lines []string) string {
	rest := "log " + l.origin + "\n"
	if len(l.series[k]) > 0 {
		rest = follows(l.latest(k), l.seq[k], lines)
	}
	text := statementText(k, lines, rest)
	if l.edit != nil {
		return l.edit(text, lines)
	}
	return text
}

func (l *log) anchor(k key, lines []string, seconds int64) *log {
	l.accept(k, k.statement(l.next(k, lines)), seconds)
	l.seq[k] = len(lines)
	return l
}

func (l *log) close(k key, lines []string, seconds int64) *log {
	l.accept(k, k.statement(l.next(k, lines)+"close\n"), seconds)
	return l
}

// receipt is under the first checkpoint that holds the leaf, cosigned by a quorum unless others are given.
func (l *log) receipt(index int, cosigners ...cosigner) string {
	if cosigners == nil {
		cosigners = quorum(l.times[index])
	}
	t := l.leaves[:index+1]
	return receipt(t, index, checkpoint(headOf(l.origin, t), cosigners...))
}

// latestReceipt is under the checkpoint of the whole log.
func (l *log) latestReceipt(index int) string {
	return receipt(l.leaves, index, checkpoint(headOf(l.origin, l.leaves), quorum(l.times[len(l.leaves)-1])...))
}

func (l *log) receipts(k key) (all []string) {
	for _, index := range l.series[k] {
		all = append(all, l.receipt(index))
	}
	return all
}

func epochLeaf(mapRoot, checkpoint string) string {
	return "anchorlog/epoch/v1\nmap " + b64(mapRoot) + "\n\n" + checkpoint
}

func (l *log) epochLeaf(cosigners ...cosigner) string {
	return epochLeaf(mapHash(l.entries, 0), checkpoint(headOf(l.origin, l.leaves), cosigners...))
}

// epoch adds one whose checkpoint has that time. Its receipt is ten seconds later.
func (l *log) epoch(seconds int64) *log {
	l.put(l.epochLeaf(quorum(seconds)...), seconds+10)
	return l
}

// lookup takes the last leaf for its epoch.
func (l *log) lookup(k key) string {
	path, end := mapPath(l.entries, sum(k.public()))
	return l.lookupOf(k, path, end, sum(k.public()))
}

// lookupOf gives an end with the key own as a statement, and any other as another install's.
func (l *log) lookupOf(k key, path []string, end []entry, own string) string {
	text := "anchorlog/lookup/v1\ninstall " + k.id() + "\n" + hashLines("path ", path)
	for _, e := range end {
		if e.key == own {
			text += "statement " + b64(e.statement) + "\n"
		} else {
			text += "other " + b64(e.key) + "\nleaf " + b64(leafHash(e.statement)) + "\n"
		}
		text += fmt.Sprintf("index %d\n", e.index)
	}
	return text + "\n" + l.receipt(len(l.leaves)-1)
}

// keyUnder returns a key whose map key starts with the given bits.
func keyUnder(bits ...byte) key {
	for n := 0; ; n++ {
		k, differs := key(fmt.Sprintf("install %d %d", bits, n)), byte(0)
		for depth, want := range bits {
			differs = cmp.Or(differs, bit(sum(k.public()), depth)^want)
		}
		if differs == 0 {
			return k
		}
	}
}

// story is the log of most cases, before its epoch: another install at index 0, and then
// statements of 2, 4 and 6 of the lines, whose times are 150, 300 and 390.
func story(lines []string) *log { return newLog(origin).tell(lines) }

func (l *log) tell(lines []string) *log {
	return l.anchor("bystander", lines[:1], 100).anchor(agent, lines[:2], 150).anchor(agent, lines[:4], 300).anchor(agent, lines[:6], 390)
}

// The time of the story's epoch, and the time at which it is audited.
const (
	epochTime = 600
	now       = 900
)

// given names the agent and the usual time, unless options say otherwise.
func given(options object) object {
	g := object{"installs": list{agent.id()}, "now": stamp(now)}
	for name, value := range options {
		g[name] = value
	}
	return object{"given": g}
}
