package main

import (
	"fmt"
	"slices"
)

// The time of the usual log's epoch, and the time at which it is audited.
const (
	epochTime = 600
	now       = 900
)

// usualLog is the log of most cases, before its epoch. It has these leaves:
//
//	index  install    records  time
//	0      bystander  1        100
//	1      agent      2        150
//	2      agent      4        300
//	3      agent      6        390
//
// With an epoch at epochTime, which gets index 4, its lookups are as of 599.
func usualLog(lines []string) *log { return newLog(origin).anchorAsUsual(lines) }

// anchorAsUsual adds the statements of [usualLog].
func (l *log) anchorAsUsual(lines []string) *log {
	return l.anchor("bystander", lines[:1], 100).
		anchor(agent, lines[:2], 150).
		anchor(agent, lines[:4], 300).
		anchor(agent, lines[:6], 390)
}

// crowdedLog has entries whose map keys start with 0000, 0001 and 1, so that its map has empty sides.
func crowdedLog() *log {
	l := newLog(origin)
	for _, k := range []key{keyUnder(0, 0, 0, 0), keyUnder(0, 0, 0, 1), keyUnder(1, 0)} {
		l.anchor(k, chain(1), 100)
	}
	return l.epoch(epochTime)
}

// receipt returns the receipt for a leaf of t, under whatever checkpoint is given.
func receipt(t tree, index int, checkpoint string) string {
	proof := hashLines("", t.inclusion(index))
	return fmt.Sprintf("c2sp.org/tlog-proof@v1\nextra %s\nindex %d\n%s\n%s", b64(t[index]), index, proof, checkpoint)
}

const statementPrefix = "anchorlog/install/v1/"

// statementText returns k's unsigned statement about lines. rest is all that follows the head line.
func statementText(k key, lines []string, rest string) string {
	text := fmt.Sprintf("%s%s\n%d\n%s\n", statementPrefix, k.id(), len(lines), b64(recordsTree(lines).root()))
	if len(lines) > 0 {
		text += headLine(lines)
	}
	return text + rest
}

func headLine(lines []string) string { return "head " + hexOf(hashOf(lines[len(lines)-1])) + "\n" }

// follows gives the lines that tie a statement about lines to one that covers the first old of them.
func follows(previous string, old int, lines []string) string {
	return "prev " + b64(leafHash(previous)) + "\n" + hashLines("proof ", recordsTree(lines).consistency(old))
}

// withSignature ends a statement's text with a signature line, whether or not the signature is true.
func withSignature(text, public, signature string) string {
	return text + "\n" + signatureLine(statementPrefix+hexOf(public), logKey+public, signature)
}

// statement signs a statement's text.
func (k key) statement(text string) string { return withSignature(text, k.public(), k.sign(text)) }

// A log does as it is told, and applies no rules.
type log struct {
	origin string
	leaves tree
	// times has, for each leaf, the time of the checkpoint that ends with it.
	times []int64
	// entries are the map's, one for each install.
	entries []entry
	// series has the indexes of each install's accepted statements.
	series map[key][]int
	// seq has the number of records that each install last anchored.
	seq map[key]int
	// edit, if set, changes each statement's text before it is signed.
	edit func(text string, lines []string) string
}

func newLog(origin string) *log {
	return &log{origin: origin, series: map[key][]int{}, seq: map[key]int{}}
}

// put adds a leaf and returns its index. It leaves the map alone, as for a leaf that the rules do not accept.
func (l *log) put(leaf string, seconds int64) int {
	l.leaves = append(l.leaves, leaf)
	l.times = append(l.times, seconds)
	return len(l.leaves) - 1
}

// accept adds a leaf as k's latest statement.
func (l *log) accept(k key, leaf string, seconds int64) {
	index := l.put(leaf, seconds)
	mapKey := hashOf(k.public())
	l.entries = slices.DeleteFunc(l.entries, func(old entry) bool { return old.key == mapKey })
	l.entries = append(l.entries, entry{key: mapKey, statement: leaf, index: index})
	l.series[k] = append(l.series[k], index)
}

// latest returns k's latest statement.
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

// anchor accepts k's next statement, which is about lines.
func (l *log) anchor(k key, lines []string, seconds int64) *log {
	l.accept(k, k.statement(l.next(k, lines)), seconds)
	l.seq[k] = len(lines)
	return l
}

// close accepts a statement that ends k's series.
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

// receipts returns the receipt of each of k's statements.
func (l *log) receipts(k key) (all []string) {
	for _, index := range l.series[k] {
		all = append(all, l.receipt(index))
	}
	return all
}

func epochLeaf(mapRoot, checkpoint string) string {
	return "anchorlog/epoch/v1\nmap " + b64(mapRoot) + "\n\n" + checkpoint
}

// epochLeaf returns a true epoch of the log as it is, and does not add it.
func (l *log) epochLeaf(cosigners ...cosigner) string {
	return epochLeaf(mapHash(l.entries, 0), checkpoint(headOf(l.origin, l.leaves), cosigners...))
}

// epoch adds an epoch whose checkpoint has that time. Its receipt is ten seconds later.
func (l *log) epoch(seconds int64) *log {
	l.put(l.epochLeaf(quorum(seconds)...), seconds+10)
	return l
}

// lookup returns k's lookup. It takes the last leaf for the epoch, whatever that leaf is.
func (l *log) lookup(k key) string {
	path, end := mapPath(l.entries, hashOf(k.public()))
	return l.lookupOf(k, path, end, hashOf(k.public()))
}

// lookupOf writes k's lookup with any path and end. If the end has the map key own, it is written as
// k's statement, and otherwise as another install's entry.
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
		k := key(fmt.Sprintf("install %d %d", bits, n))
		mapKey := hashOf(k.public())
		matches := true
		for depth, want := range bits {
			matches = matches && bit(mapKey, depth) == want
		}
		if matches {
			return k
		}
	}
}
