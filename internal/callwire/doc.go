// Package callwire holds what the two sides of a call between agents add to the released form of a call record.
//
// headers.go names the headers that say which call it is.
// proof.go has the signed proof that each side hands to the other in a header. details.go has the
// extension in which a side's record keeps that proof, and what else it saw of the call. events.go has
// the two kinds of chain record that go with call records. docs/spec/calls.md specifies them all.
package callwire
