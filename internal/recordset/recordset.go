// Package recordset holds a set of record numbers, as people write it: "7,12-40".
package recordset

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// A Span is the records from First to Last, counting from 1.
type Span struct{ First, Last uint64 }

// Count returns the number of records in the span.
func (s Span) Count() uint64 { return s.Last - s.First + 1 }

// String writes "7" or "12-40".
func (s Span) String() string {
	if s.First == s.Last {
		return strconv.FormatUint(s.First, 10)
	}
	return fmt.Sprintf("%d-%d", s.First, s.Last)
}

// A Set is spans in ascending order, none of which touches the next.
type Set []Span

// New returns the set of all records in the spans, which may come in any order and overlap.
func New(spans ...Span) Set {
	spans = slices.Clone(spans)
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	var set Set
	for _, span := range spans {
		set = set.Append(span)
	}
	return set
}

// Append adds a span that starts no earlier than the set's last one, as the built-in append does.
func (s Set) Append(span Span) Set {
	if len(s) == 0 || span.First > s.Last()+1 {
		return append(s, span)
	}
	last := &s[len(s)-1]
	last.Last = max(last.Last, span.Last)
	return s
}

// Parse reads numbers and ranges as a person types or pastes them, with commas or line ends between them.
func Parse(text string) (Set, error) {
	// Word processors turn a hyphen into a dash.
	typedSpan := regexp.MustCompile(`^([0-9]+)(?: *[-–] *([0-9]+))?$`)
	var spans []Span
	for part := range strings.FieldsFuncSeq(text, isSeparator) {
		part = strings.TrimSpace(part)
		if part == "" {
			continue
		}
		match := typedSpan.FindStringSubmatch(part)
		if match == nil {
			return nil, fmt.Errorf("%.40q is neither a record's number nor a range; write them as in 7,12-40", part)
		}
		span, err := parseSpan(match[1], cmp.Or(match[2], match[1]))
		if err != nil {
			return nil, fmt.Errorf("%.40q: %w", part, err)
		}
		spans = append(spans, span)
	}
	if len(spans) == 0 {
		return nil, errors.New("no record is named; write them as in 7,12-40")
	}
	return New(spans...), nil
}

func isSeparator(r rune) bool { return r == ',' || r == '\n' || r == '\r' }

func parseSpan(firstText, lastText string) (Span, error) {
	// "1,005" is more likely a thousand and five than two records, and erasing the wrong ones cannot be undone.
	if firstText[0] == '0' || lastText[0] == '0' {
		return Span{}, errors.New("records are numbered from 1, with no zero in front and no comma for thousands")
	}
	const bitsInNumber = 53
	first, firstErr := strconv.ParseUint(firstText, 10, bitsInNumber)
	last, lastErr := strconv.ParseUint(lastText, 10, bitsInNumber)
	if firstErr != nil || lastErr != nil {
		return Span{}, errors.New("no chain has that many records")
	}
	if last < first {
		return Span{}, errors.New("the range ends before it starts")
	}
	return Span{first, last}, nil
}

// String writes the set in its one exact form, such as "7,12-40".
func (s Set) String() string {
	parts := make([]string, len(s))
	for i, span := range s {
		parts[i] = span.String()
	}
	return strings.Join(parts, ",")
}

// Count returns the number of records in the set.
func (s Set) Count() uint64 {
	var count uint64
	for _, span := range s {
		count += span.Count()
	}
	return count
}

// Last returns the set's greatest number, or 0 if it is empty.
func (s Set) Last() uint64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].Last
}

// Contains reports whether a record is in the set.
func (s Set) Contains(number uint64) bool {
	rest := s.from(number)
	return len(rest) > 0 && rest[0].First <= number
}

// from leaves out the spans that end before a record.
func (s Set) from(number uint64) Set {
	return s[sort.Search(len(s), func(i int) bool { return s[i].Last >= number }):]
}

// Split divides a span into its records that are in the set, and those that are not.
func (s Set) Split(span Span) (inside, outside Set) {
	next := span.First
	for _, own := range s.from(span.First) {
		if own.First > span.Last {
			break
		}
		if own.First > next {
			outside = append(outside, Span{next, own.First - 1})
		}
		shared := Span{max(own.First, next), min(own.Last, span.Last)}
		inside = append(inside, shared)
		next = shared.Last + 1
	}
	if next <= span.Last {
		outside = append(outside, Span{next, span.Last})
	}
	return inside, outside
}
