package main

import (
	"fmt"
	"strings"
)

const historyHeader = "anchorlog/history/v1\n"

// witnessedBy is a policy of the first log and one witness.
func witnessedBy(name string) string {
	return logLine(origin) + witnessLines(name) + "quorum " + name + "\n"
}

// bothWitnesses is a policy without its logs, whose witnesses are those of [quorum].
var bothWitnesses = witnessLines("a", "b") + "group both all a b\nquorum both\n"

// earlier starts the part of a policy that was replaced at that time.
func earlier(replaced int64) string { return "earlier " + stamp(replaced) + "\n" }

// pin is the line of a history that pins a tree of the first log.
func pin(t tree) string { return fmt.Sprintf("pin %s %d %s\n", origin, len(t), b64(t.root())) }

// pinLine is the signature line that puts a checkpoint of that size within a pinned tree.
func pinLine(size int, pinned tree) string {
	return pinLineOf(len(pinned), pinned.consistency(size)...)
}

// pinLineOf writes a pin line with any hashes.
func pinLineOf(pinSize int, hashes ...string) string {
	return "— anchorlog/pin/v1 " + b64(zeros[:4]+be64(int64(pinSize))+strings.Join(hashes, "")) + "\n"
}

// withReceipt returns a lookup with another receipt.
func withReceipt(lookup, receipt string) string {
	path, _, _ := strings.Cut(lookup, "\n\n")
	return path + "\n\n" + receipt
}

// under returns a part of a verdict with the number of the earlier policy that gave its time, or nil for today's.
func under(number any, part object) object { return merged(part, object{"policy": number}) }

// A longLife is a log whose one witness was replaced twice. It has these leaves:
//
//	index  leaf               time  witness
//	0      agent, 2 records   150   a
//	1      bystander          160   a, which is replaced at 200
//	2      agent, 4 records   300   b
//	3      epoch              320   b
//	4      bystander          340   b, which is replaced at 350
//	5      agent, 6 records   390   c
//	6      epoch              600   c
type longLife struct {
	*log
	history string
	// firstPin and secondPin are the trees when a and b were replaced.
	firstPin, secondPin tree
	// keptLookup is the agent's from the first epoch, without a pin line, and todaysLookup that from the second.
	keptLookup, todaysLookup string
}

// newLongLife anchors six lines.
func newLongLife(six []string) longLife {
	l := longLife{log: newLog(origin)}
	l.anchor(agent, six[:2], 150).anchor("bystander", six[:1], 160).anchor(agent, six[:4], 300)
	l.keptLookup = l.lookupAfterEpoch(agent, "b", 320)
	l.anchor("bystander", six[:2], 340).anchor(agent, six, 390)
	l.todaysLookup = l.lookupAfterEpoch(agent, "c", epochTime)
	l.firstPin, l.secondPin = l.leaves[:2], l.leaves[:5]
	l.history = historyHeader + witnessedBy("c") +
		earlier(350) + witnessedBy("b") + pin(l.secondPin) +
		earlier(200) + witnessedBy("a") + pin(l.firstPin)
	return l
}

// lookupAfterEpoch adds an epoch that one witness cosigns, and returns k's lookup.
func (l *log) lookupAfterEpoch(k key, name string, seconds int64) string {
	index := l.put(l.epochLeaf(witness(name, seconds)), seconds+10)
	return withReceipt(l.lookup(k), l.receipt(index, witness(name, seconds+10)))
}

// pinnedReceipt is the receipt that a witness cosigned at that time, with its pin line.
func (l *log) pinnedReceipt(index int, name string, seconds int64, pinned tree) string {
	return l.receipt(index, witness(name, seconds)) + pinLine(index+1, pinned)
}

// An endedLog is the first log after its end, and what a history says of it.
type endedLog struct {
	*log
	// atEpoch is the log as it was when its last epoch was its last leaf.
	atEpoch log
}

// ending adds the last epoch, at 400. What the log accepts after that is late.
func ending(l *log) endedLog {
	l.epoch(400)
	atEpoch := *l
	atEpoch.entries = append([]entry{}, l.entries...)
	return endedLog{log: l, atEpoch: atEpoch}
}

func (l endedLog) lastEpoch() int { return len(l.atEpoch.leaves) - 1 }

// lastCheckpoint is that of the whole log.
func (l endedLog) lastCheckpoint() string {
	return checkpoint(headOf(origin, l.leaves), quorum(l.times[len(l.times)-1])...)
}

// endLine is the history's line that ends the log.
func (l endedLog) endLine() string {
	return fmt.Sprintf("end %s %d %s %s\n", origin, l.lastEpoch(), b64(leafHash(l.leaves[l.lastEpoch()])), b64(l.lastCheckpoint()))
}

// lateLine is the history's line that gives a leaf as k's late statement.
func (l endedLog) lateLine(k key, index int) string {
	return fmt.Sprintf("late %s %s %d %s\n", origin, k.id(), index, b64(l.leaves[index]))
}

// history says that the second log took over at 450. Late statements are for the caller to add.
func (l endedLog) history() string {
	return historyHeader + logLine(secondOrigin) + bothWitnesses +
		earlier(450) + logLine(origin) + bothWitnesses + pin(l.leaves) + l.endLine()
}

// finalLookup is k's lookup as an archive gives it: of the last epoch, under the last checkpoint.
func (l endedLog) finalLookup(k key) string {
	return withReceipt(l.atEpoch.lookup(k), l.latestReceipt(l.lastEpoch()))
}

// lookupBeforeLate is k's lookup as the log gave it while the last epoch was its last leaf, with a pin line added.
func (l endedLog) lookupBeforeLate(k key) string {
	return l.atEpoch.lookup(k) + pinLine(l.lastEpoch()+1, l.leaves)
}

// withFinalAnchors returns a copy of a pack that also has k's final lookup from l, and its receipts with their pin lines.
func (f files) withFinalAnchors(l endedLog, k key) files {
	var receipts []string
	for _, index := range l.series[k] {
		receipts = append(receipts, l.receipt(index)+pinLine(index+1, l.leaves))
	}
	return f.with(anchorFile(k, origin, ".lookup"), l.finalLookup(k)).withReceiptsOf(k, receipts...)
}
