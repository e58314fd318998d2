package main

import (
	"crypto/ed25519"
	"fmt"
	"strings"
)

// A key is an Ed25519 key that follows from its name.
type key string

func (k key) seed() string             { return hashOf("anchorlog conformance suite: " + string(k)) }
func (k key) pair() ed25519.PrivateKey { return ed25519.NewKeyFromSeed([]byte(k.seed())) }
func (k key) public() string           { return string(k.pair()[ed25519.SeedSize:]) }
func (k key) id() string               { return hexOf(k.public()) }
func (k key) sign(text string) string  { return string(ed25519.Sign(k.pair(), []byte(text))) }

// The origins of the two logs. Each log's key has its origin for a name.
const (
	origin       = "log.example"
	secondOrigin = "second.example"
)

// The agent is the install under audit, and the successor is the key that replaces it in some cases.
const (
	agent     key = "agent"
	successor key = "successor"
)

// A typed key is one of these bytes, and then a public key.
const (
	logKey     = "\x01"
	witnessKey = "\x04"
)

func keyID(name, typed string) string { return hashOf(name + "\n" + typed)[:4] }

// vkey writes a verifier key, as a policy has it.
func vkey(name, typed string) string {
	return name + "+" + hexOf(keyID(name, typed)) + "+" + b64(typed)
}

func signatureLine(name, typed, signature string) string {
	return "— " + name + " " + b64(keyID(name, typed)+signature) + "\n"
}

// logLine and witnessLines write lines of a policy.
func logLine(origin string) string { return "log " + vkey(origin, logKey+key(origin).public()) + "\n" }

func witnessLines(names ...string) (lines string) {
	for _, name := range names {
		lines += "witness " + name + " " + vkey(name+".example", witnessKey+key(name).public()) + "\n"
	}
	return lines
}

var (
	// parties is a policy without its quorum: the first log, and three witnesses.
	parties = logLine(origin) + witnessLines("a", "b", "c")
	// twoOfThree is the policy of most cases.
	twoOfThree    = parties + "group most 2 a b c\nquorum most\n"
	twoLogsPolicy = twoOfThree + logLine(secondOrigin)
)

// A cosigner makes a signature line for a checkpoint's text.
type cosigner func(text string) string

// witness returns the cosigner of that name, with its clock at that time.
func witness(name string, seconds int64) cosigner {
	return func(text string) string {
		t := startTime + seconds
		signature := key(name).sign(fmt.Sprintf("cosignature/v1\ntime %d\n%s", t, text))
		return signatureLine(name+".example", witnessKey+key(name).public(), be64(t)+signature)
	}
}

// quorum returns two cosigners, who give a checkpoint that time, and an as-of time one second sooner.
func quorum(seconds int64) []cosigner {
	return []cosigner{witness("a", seconds-1), witness("b", seconds)}
}

// headOf returns the text of a checkpoint of t.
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
