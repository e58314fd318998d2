package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// The files of a home.
const (
	chainFile = "audit.jsonl"
	sealFile  = "chain-head.json"
	keyFile   = "redaction.key"
)

var homeKey = key("home").seed()

func mac(key, message string) string {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(message))
	return string(h.Sum(nil))
}

// hostile is text that could harm whoever shows it: markup, an escape sequence and a direction override.
const hostile = `</script><img src=x onerror=alert(1)>\u001b[2J` + "\u202e"

// unlinked stands where link puts a record's prevHash.
const unlinked = "PREVHASH"

// event is record n, whose ts is n minutes after the start.
func event(n int) string {
	return fmt.Sprintf(`{"v":1,"prevHash":"%s","ts":"%s","event":"step","detail":{"n":%d}}`, unlinked, stamp(60*int64(n)), n)
}

// decision is a decision record about an action of that type.
func decision(actionType string) string {
	return `{"v":1,"prevHash":"` + unlinked + `","ts":"2026-08-02T09:01:00.250Z","action":{"id":"x7","ts":"2026-08-02T11:01:00+02:00",` +
		`"source":"suite","sessionId":"one","type":"` + actionType + `","payload":{"command":"ls"},"context":{}},` +
		`"decision":{"action":"allow","reason":"harmless","findings":[]}}`
}

// link fills in each record's prevHash.
func link(records ...string) (lines []string) {
	previous := zeros
	for _, record := range records {
		lines = append(lines, strings.Replace(record, unlinked, hexOf(previous), 1))
		previous = hashOf(lines[len(lines)-1])
	}
	return lines
}

// chain links n events. changes are pairs of an old text and a new one, which are replaced before the linking.
func chain(n int, changes ...string) []string {
	var records []string
	for i := range n {
		records = append(records, strings.NewReplacer(changes...).Replace(event(i+1)))
	}
	return link(records...)
}

// edit changes record n, and repairs nothing.
func edit(lines []string, n int, from, to string) []string {
	lines = slices.Clone(lines)
	lines[n-1] = replaceFirst(lines[n-1], from, to)
	return lines
}

// fileOf ends each line with an LF.
func fileOf(lines []string) (file string) {
	for _, line := range lines {
		file += line + "\n"
	}
	return file
}

// sealWith returns the seal of lines under a home's key.
func sealWith(key string, lines []string) string {
	head := zeros
	if len(lines) > 0 {
		head = hashOf(lines[len(lines)-1])
	}
	digest := mac(mac(key, "signat-chain-head-v1"), fmt.Sprintf("%d:%s", len(lines), hexOf(head)))
	return fmt.Sprintf(`{"seq":%d,"headHash":"%s","hmac":"%s"}`+"\n", len(lines), hexOf(head), hexOf(digest))
}

// home returns a home with its key, these lines, and their right seal.
func home(lines []string) files {
	return files{keyFile: homeKey, sealFile: sealWith(homeKey, lines)}.with(chainFile, fileOf(lines))
}
