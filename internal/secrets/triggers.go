package secrets

import (
	"strings"
	"sync"
)

// triggers finds the triggers of all detectors in one pass, by a hash of their first three bytes.
type triggers struct {
	detectors []detector
	slots     [1 << 13]uint16 // for each hash, its place in groups, or 0
	groups    [][]trigger
}

type trigger struct {
	text     string
	detector int
}

// maxDetectors is room for all of them.
const maxDetectors = 48

// triggerIndex is built on demand, since most commands write no record.
var triggerIndex = sync.OnceValue(newTriggers)

func newTriggers() *triggers {
	index := &triggers{detectors: detectors(), groups: make([][]trigger, 1, 256)}
	for i, d := range index.detectors {
		for text := range strings.SplitSeq(d.triggers, ",") {
			slot := &index.slots[hashOfStart(text)]
			if *slot == 0 {
				*slot = uint16(len(index.groups))
				index.groups = append(index.groups, nil)
			}
			index.groups[*slot] = append(index.groups[*slot], trigger{text, i})
		}
	}
	return index
}

// hashOfStart hashes three bytes to 13 bits, whatever their case.
func hashOfStart(text string) uint32 {
	start := uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | 0x202020
	return start * 0x9e3779b1 >> (32 - 13)
}

// next returns the first place from there on at which a trigger stands, or -1, and the triggers that may stand there.
func (index *triggers) next(text string, from int) (int, []trigger) {
	for at := from; at+3 <= len(text); at++ {
		slot := index.slots[hashOfStart(text[at:at+3])]
		if slot == 0 {
			continue
		}
		for _, t := range index.groups[slot] {
			if hasPrefixFold(text[at:], t.text) {
				return at, index.groups[slot]
			}
		}
	}
	return -1, nil
}
