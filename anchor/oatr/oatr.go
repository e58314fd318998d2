package oatr

import (
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
)

// The files of a home.
const (
	ChainFile = "audit.jsonl"
	SealFile  = "chain-head.json"
	KeyFile   = "redaction.key"
	// LockFile is locked by a [Writer] while it is open. Other recorders make no such file.
	LockFile = "anchorlog.lock"
)

// MaxRecordSize is the size of the longest line, in bytes.
const MaxRecordSize = 64 << 20

// A Position is a place in a chain, just after a record. The zero value is the start.
type Position struct {
	// Records is the number of records so far, and Head is the SHA-256 of the last.
	Records uint64
	Head    anchor.Hash
	// Offset is where that record ends, before its newline, which may be missing.
	Offset int64
}

// A Fault is something wrong with a home's content, as opposed to a failure to read it.
type Fault struct {
	// Reason is a fixed word for programs, such as crlf-line-ends.
	Reason string `json:"reason"`
	// Line counts from 1, and is 0 if the fault is not in one line of the chain.
	Line uint64 `json:"line,omitempty"`
	// Field is the field that breaks the schema, such as action.type.
	Field string `json:"field,omitempty"`
	// Detail gives the cause and what to do.
	Detail string `json:"detail"`
}

func (f *Fault) Error() string {
	if f.Line == 0 {
		return f.Detail
	}
	return fmt.Sprintf("line %d: %s", f.Line, f.Detail)
}

// fault returns a Fault with a formatted detail.
func fault(reason string, line uint64, format string, args ...any) *Fault {
	return &Fault{Reason: reason, Line: line, Detail: fmt.Sprintf(format, args...)}
}
