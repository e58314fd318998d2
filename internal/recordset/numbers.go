package recordset

import "fmt"

// Numbers lists the set's records, one by one. The caller has to bound its Count.
func (s Set) Numbers() []uint64 {
	numbers := make([]uint64, 0, s.Count())
	for _, span := range s {
		for i := range span.Count() {
			numbers = append(numbers, span.First+i)
		}
	}
	return numbers
}

// Divide is [Set.Split] for all the records of another set.
func (s Set) Divide(other Set) (inside, outside Set) {
	for _, span := range other {
		in, out := s.Split(span)
		inside = append(inside, in...)
		outside = append(outside, out...)
	}
	return inside, outside
}

// Describe writes "record 7" or "records 7,12-40" for a message, and shortens a long list.
func (s Set) Describe() string {
	const mostSpans = 10
	switch {
	case s.Count() == 1:
		return "record " + s.String()
	case len(s) > mostSpans:
		return fmt.Sprintf("records %s and %d more", s[:mostSpans], s[mostSpans:].Count())
	}
	return "records " + s.String()
}
