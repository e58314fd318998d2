package main

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
)

// Hashes, keys and signatures are strings of raw bytes here.

var zeros = strings.Repeat("\x00", 32)

func hashOf(s string) string {
	h := sha256.Sum256([]byte(s))
	return string(h[:])
}

func b64(s string) string   { return base64.StdEncoding.EncodeToString([]byte(s)) }
func hexOf(s string) string { return hex.EncodeToString([]byte(s)) }
func be64(n int64) string   { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }

func leafHash(leaf string) string { return hashOf("\x00" + leaf) }

// hashLines writes a line for each hash.
func hashLines(prefix string, hashes []string) (lines string) {
	for _, h := range hashes {
		lines += prefix + b64(h) + "\n"
	}
	return lines
}

// A tree is its leaves. The methods are the recursive definitions of RFC 6962.
type tree []string

// recordsTree has the hash of each line for a leaf.
func recordsTree(lines []string) (t tree) {
	for _, line := range lines {
		t = append(t, hashOf(line))
	}
	return t
}

// split returns the size of the left subtree: the greatest power of two below the tree's size.
func (t tree) split() int { return 1 << (bits.Len(uint(len(t)-1)) - 1) }

func (t tree) root() string {
	switch len(t) {
	case 0:
		return hashOf("")
	case 1:
		return leafHash(t[0])
	}
	return hashOf("\x01" + t[:t.split()].root() + t[t.split():].root())
}

func (t tree) inclusion(index int) []string {
	if len(t) == 1 {
		return nil
	}
	k := t.split()
	if index < k {
		return append(t[:k].inclusion(index), t[k:].root())
	}
	return append(t[k:].inclusion(index-k), t[:k].root())
}

func (t tree) consistency(old int) []string {
	if old == 0 || old >= len(t) {
		return nil
	}
	return t.subproof(old, true)
}

// subproof is the RFC's SUBPROOF. known says that the verifier has the old root already.
func (t tree) subproof(old int, known bool) []string {
	if old == len(t) {
		if known {
			return nil
		}
		return []string{t.root()}
	}
	k := t.split()
	if old <= k {
		return append(t[:k].subproof(old, known), t[k:].root())
	}
	return append(t[k:].subproof(old-k, false), t[:k].root())
}

// An entry is one of the map's, with the statement in place of its hash.
type entry struct {
	key, statement string
	index          int
}

func (e entry) hash() string {
	return hashOf("\x02" + e.key + leafHash(e.statement) + be64(int64(e.index)))
}

func bit(key string, depth int) byte { return key[depth/8] >> (7 - depth%8) & 1 }

// sides divides entries by the bit of their keys at a depth.
func sides(entries []entry, depth int) (by [2][]entry) {
	for _, e := range entries {
		by[bit(e.key, depth)] = append(by[bit(e.key, depth)], e)
	}
	return by
}

// mapHash is the hash of the part of the map that holds these entries. At depth 0 it is the map's root.
func mapHash(entries []entry, depth int) string {
	switch len(entries) {
	case 0:
		return zeros
	case 1:
		return entries[0].hash()
	}
	by := sides(entries, depth)
	return hashOf("\x03" + mapHash(by[0], depth+1) + mapHash(by[1], depth+1))
}

// mapPath returns the hashes beside key's way, and the entry at its end, if any.
func mapPath(entries []entry, key string) (path []string, end []entry) {
	for depth := 0; len(entries) > 1; depth++ {
		by := sides(entries, depth)
		side := bit(key, depth)
		path = append(path, mapHash(by[1-side], depth+1))
		entries = by[side]
	}
	return path, entries
}
