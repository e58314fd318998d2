package main

import (
	"fmt"
	"slices"
)

// silenceCases are about times without a statement (7.7).
// The usual log has the agent's statements at 150, 300 and 390, and is as of 599.
func (s suite) silenceCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.silencesAndTheirLimit(mainLog, six)
	s.silencesThatReceiptsCouldHide(mainLog, six)
	s.silencesBetweenBounds()
}

// silencesAndTheirLimit have the earliest receipt of every statement.
func (s suite) silencesAndTheirLimit(mainLog *log, six []string) {
	good := pack(six, mainLog)
	s.addPack("silence-at-limit", "7.7", filesCase{
		about:  "The time since the last statement equals the limit.",
		input:  good,
		given:  maxSilence(209),
		expect: verdict{holds},
	})
	s.addPack("silent", "7.7 audit-silent", filesCase{
		about:  "The last statement is a second too long before the as-of time.",
		input:  good,
		given:  maxSilence(208),
		expect: verdict{fails("silent")},
	})

	closed := usualLog(six).close(agent, six, 400).epoch(epochTime)
	s.addPack("silence-after-close", "7.7", filesCase{
		about:  "A closed chain is not expected to be heard from.",
		input:  pack(six, closed),
		given:  maxSilence(150),
		expect: verdict{holds},
	})
	s.addPack("silence-between", "7.7 audit-heard", filesCase{
		about:  "Two receipts are 150 seconds apart, and the later one may have been swapped.",
		input:  pack(six, closed),
		given:  maxSilence(149),
		expect: verdict{fails("untrusted")},
	})

	keys := usualLog(six).anchor(successor, six, 500).epoch(epochTime)
	s.addPack("silence-two-keys", "7.7", filesCase{
		about:  "A second key speaks for the chain after the first falls silent.",
		input:  pack(six, keys).withAnchors(keys, successor),
		given:  bothKeys(maxSilence(150)),
		expect: verdict{holds, object{"lastStatement": stamp(500)}},
	})
}

// silencesThatReceiptsCouldHide leave a receipt out, or swap it for one under a later checkpoint.
func (s suite) silencesThatReceiptsCouldHide(mainLog *log, six []string) {
	good := pack(six, mainLog)
	receipts := mainLog.receipts(agent)
	s.addPack("silence-receipt-left-out", "7.7 audit-heard", filesCase{
		about:  "The first receipt is left out, and with it what came before the second.",
		input:  good.withReceipts(receipts[1:]...),
		given:  maxSilence(300),
		expect: verdict{fails("untrusted")},
	})
	s.addPack("silence-last-swapped", "7.7 audit-heard", filesCase{
		about:  "The last receipt was swapped for the latest, which moves the silence before it.",
		input:  good.withReceipts(receipts[0], receipts[1], mainLog.latestReceipt(3)),
		given:  maxSilence(208),
		expect: verdict{fails("untrusted")},
	})

	swapped := good.withReceipts(mainLog.latestReceipt(1), mainLog.latestReceipt(2), mainLog.latestReceipt(3))
	s.addPack("silence-all-swapped", "7.7 audit-heard", filesCase{
		about:  "Every receipt was swapped for the latest. Record 2's ts, 120, is all that dates the first.",
		input:  swapped,
		given:  maxSilence(479),
		expect: verdict{fails("untrusted")},
	})
	s.addPack("silence-bounded-by-ts", "7.7", filesCase{
		about:  "Every receipt is the latest, and the records' ts rule out a longer silence.",
		input:  swapped,
		given:  maxSilence(480),
		expect: verdict{holds},
	})

	ahead := chain(6, fmt.Sprintf("%q", stamp(360)), fmt.Sprintf("%q", stamp(600)))
	postdated := usualLog(ahead).epoch(epochTime)
	early := postdated.receipts(agent)
	s.addPack("silence-last-postdated", "7.7 audit-heard", filesCase{
		about:  "The last receipt was swapped for the latest, and the last record dated to suit it.",
		input:  pack(ahead, postdated).withReceipts(early[0], early[1], postdated.latestReceipt(3)),
		given:  maxSilence(208),
		expect: verdict{fails("untrusted")},
	})
}

// silencesBetweenBounds have a receipt whose checkpoint does not end with its statement, as in a busy log.
// Such a receipt shows by when the statement was made, and not from when.
func (s suite) silencesBetweenBounds() {
	plain := []string{"one", "two"}

	busy := newLog(origin).anchor(agent, plain, 100)
	var receipts []string
	for _, seconds := range []int64{100, 200} {
		busy.anchor("bystander", plain, seconds)
		receipts = append(receipts, busy.latestReceipt(slices.Max(busy.series[agent])))
		busy.anchor(agent, plain, seconds+100)
	}
	receipts = append(receipts, busy.receipt(4))
	s.addPack("silence-first-undated", "7.7 audit-heard", filesCase{
		about:  "Nothing bounds the first statement from below: its lines have no ts.",
		input:  pack(plain, busy.epoch(epochTime)).withReceipts(receipts...),
		given:  maxSilence(900),
		expect: verdict{fails("untrusted")},
	})

	beats := newLog(origin).anchor(agent, plain, 100).anchor(agent, plain, 300).anchor("bystander", plain, 310)
	second := beats.latestReceipt(1)
	beats.close(agent, plain, 320).epoch(epochTime)
	s.addPack("silence-bounded-by-receipt", "7.7", filesCase{
		about:  "The second statement is not in the first's checkpoint, so it was made from 100 to 310.",
		input:  pack(plain, beats).withReceipts(beats.receipt(0), second, beats.receipt(3)),
		given:  maxSilence(220),
		expect: verdict{holds},
	})
}
