// Package remedy lets a library say which kind of trouble an error is, without saying what to type.
//
// A library's error says what is wrong, and where. What to do about it usually
// names a flag or a command, which would mean nothing to a program that imports
// the library. So the library makes the error with [Errorf], and the command
// adds its hint for that [Kind] when it prints the error (cmd/internal/cli/hints.go).
package remedy

import "fmt"

// A Kind is a kind of trouble for which the command has a hint.
type Kind int

// Trouble with an install.
const (
	HomeMissing Kind = iota
	HomeIsFile
	NotInitialised
	StateShared
	DamagedConfig
	LostKey
	OtherKey
	WrongSavedPolicy
	PolicyWithoutLog
	PolicyDropsHistory
	PlainLogNotDropped
	OtherRecorder
	ClosedNotDropped

	// Trouble with setting up a machine.
	NoAgents
	OtherPolicy
	TemporaryProgram
	UnusableSettings
	NoService

	// Trouble with making a policy or a history.
	UnsafeQuorum
	LogDropped
	LogStillOpen
	MirrorMayBeShort
	OldPolicyOutdated

	// Trouble with evidence.
	NoLookups
	ReceiptForEvidence

	// Trouble with a fleet's folder.
	NotAFleet
	EmptyFleet
	LostFleetKey
	ClosedFleet
	OtherEntries
	EntriesNotAnchored

	// Trouble with call records.
	NotACallKey
	NoCallHome
	OtherParty
	NoKeyID
	NoOwnDocument
	NotAStore
	NoSavedPolicy
	PackNeedsPolicy
	UnknownInstall
	WhoseFleet
	WhoseInstall
	RevealsOthers

	// Trouble with a log or a witness.
	NoLog
	LogExists
	LogNotInPolicy
	IntervalTooLong
	BudgetTooSmall
	DamagedSettings
	UnverifiedCheckpoint
	DamagedLeaf
	LostHistory
	SilentWitness
	LostRows
	LostBucket
	LostDatabase
	SecondHistory
	DevLogInUse
	LostWitnessState

	// Kinds is the number of kinds, so that a test can demand a hint for each.
	Kinds
)

// An Error is an error of a known kind. Its text is that of the error that it wraps.
type Error struct {
	Kind Kind
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf is [fmt.Errorf] for an error of a known kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Err: fmt.Errorf(format, args...)}
}
