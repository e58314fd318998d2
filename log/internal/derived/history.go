package derived

import (
	"encoding/binary"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

const (
	linkSize = 3*8 + 2*4
	// recentLinks is a few seconds of a busy log's leaves.
	recentLinks = 1 << 16
)

// A Link is the history's record of one leaf.
//
// An install's accepted statements form a list, from the latest back to the first. Each also
// has a pointer that jumps 1, 3, 7, 15 or more statements back (a skew-binary list), so that
// finding any one of them takes a logarithmic number of reads. Any other leaf's link has only Epochs.
type Link struct {
	Index  uint64 // the leaf's; it is not stored, being the record's position
	Seq    uint64 // the number of records that the statement covers
	Epochs uint32 // the number of epochs in the log, up to and including this leaf

	prev uint64 // the index of the install's statement before
	jump uint64 // the index of its statement span places back
	span uint32 // 0 for the install's first statement, which has neither pointer
}

func (k Link) bytes() []byte {
	b := make([]byte, 0, linkSize)
	b = binary.BigEndian.AppendUint64(b, k.prev)
	b = binary.BigEndian.AppendUint64(b, k.jump)
	b = binary.BigEndian.AppendUint64(b, k.Seq)
	b = binary.BigEndian.AppendUint32(b, k.span)
	return binary.BigEndian.AppendUint32(b, k.Epochs)
}

// Link returns the record of the leaf at index.
func (f *Files) Link(index uint64) (Link, error) {
	b, err := f.history.read(index)
	if err != nil {
		return Link{}, f.markDamaged(err)
	}
	return Link{
		Index:  index,
		prev:   binary.BigEndian.Uint64(b),
		jump:   binary.BigEndian.Uint64(b[8:]),
		Seq:    binary.BigEndian.Uint64(b[16:]),
		span:   binary.BigEndian.Uint32(b[24:]),
		Epochs: binary.BigEndian.Uint32(b[28:]),
	}, nil
}

// recentLink is Link for Append, and spares it most of its reads while the log is busy.
func (f *Files) recentLink(index uint64) (Link, error) {
	link := f.recent[index%recentLinks]
	// A place that was never filled has the index 0 too.
	if link.Index == index && index > 0 {
		return link, nil
	}
	return f.Link(index)
}

// newLink works out the pointers for a leaf that was just folded.
func (f *Files) newLink(leaf *registry.Leaf) (Link, error) {
	if !leaf.Accepted {
		return Link{}, nil
	}
	link := Link{Seq: leaf.Statement.Seq}
	isFirst := leaf.Statement.Log != ""
	if isFirst {
		return link, nil
	}
	link.prev = leaf.Previous
	link.jump = leaf.Previous
	link.span = 1
	parent, err := f.recentLink(link.prev)
	if err != nil {
		return Link{}, err
	}
	if parent.span == 0 {
		return link, nil
	}
	target, err := f.recentLink(parent.jump)
	if err != nil {
		return Link{}, err
	}
	// If two jumps of equal length follow the parent, this link's jump covers the parent and both.
	if target.span == parent.span {
		link.jump = target.jump
		link.span = 2*parent.span + 1
	}
	return link, nil
}

// Previous returns the install's statement before k, or the zero link if k is its first.
func (f *Files) Previous(k Link) (Link, error) {
	if k.span == 0 {
		return Link{}, nil
	}
	return f.Link(k.prev)
}

// Rewind goes back through an install's statements from k, and returns the earliest that is wanted,
// with its distance from k. Once wanted is false for one statement, it must be so for all before it.
// If it is true for none before k, the result is k.
func (f *Files) Rewind(k Link, wanted func(k Link, distance uint64) bool) (Link, uint64, error) {
	var distance uint64
	for k.span > 0 {
		step := uint64(k.span)
		next, err := f.Link(k.jump)
		jumpedTooFar := err == nil && step > 1 && !wanted(next, distance+step)
		if jumpedTooFar {
			step = 1
			next, err = f.Link(k.prev)
		}
		if err != nil {
			return Link{}, 0, err
		}
		if !wanted(next, distance+step) {
			break
		}
		k = next
		distance += step
	}
	return k, distance, nil
}

// Back returns the install's statement that is so many places before k, or its first.
func (f *Files) Back(k Link, places uint64) (Link, error) {
	found, _, err := f.Rewind(k, func(_ Link, distance uint64) bool { return distance <= places })
	return found, err
}

// Series returns the page that q picks from an install's statements, oldest first,
// and whether more follow. The install's latest statement is at the index latest.
func (f *Files) Series(latest uint64, q client.Query) (page []Link, more bool, err error) {
	matches := func(k Link, _ uint64) bool { return k.Seq >= q.From && k.Index >= q.MinIndex }
	last, err := f.Link(latest)
	if err != nil || !matches(last, 0) {
		return nil, false, err
	}
	_, distance, err := f.Rewind(last, matches)
	if err != nil {
		return nil, false, err
	}
	matching := distance + 1
	pageSize := min(matching, uint64(q.Limit))
	leftOver := matching - pageSize

	// Links lead only backwards, so the page is read from its end.
	k, err := f.Back(last, leftOver)
	if err != nil {
		return nil, false, err
	}
	page = append(page, k)
	for uint64(len(page)) < pageSize {
		k, err = f.Link(k.prev)
		if err != nil {
			return nil, false, err
		}
		page = append(page, k)
	}
	slices.Reverse(page)
	return page, leftOver > 0, nil
}
