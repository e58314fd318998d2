package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// statusTimeout bounds the lookup of [Install.Status], which can do without it.
const statusTimeout = 10 * time.Second

// A Status says how far an install has got.
type Status struct {
	ID  anchor.ID `json:"install"`
	Log string    `json:"log,omitempty"`
	// LogEnded says that Log has ended, so that the install's next statement moves it, unless it is closed.
	// MovedFrom is the log that this call moved it from.
	LogEnded  bool   `json:"logEnded,omitempty"`
	MovedFrom string `json:"movedFrom,omitempty"`
	// Records counts the sealed records, or a plain log's complete lines. Anchored
	// of them are in the latest statement, and Added of those are new in this call.
	Records  uint64 `json:"records"`
	Anchored uint64 `json:"anchored"`
	Added    uint64 `json:"added"`
	// Unsealed counts the records after the sealed ones that no recorder is busy sealing.
	// They cannot be anchored until one does.
	Unsealed uint64 `json:"unsealed,omitempty"`
	// Dropped counts those among Records of which only hashes are left. It is set if the whole chain was read.
	Dropped uint64 `json:"dropped,omitempty"`
	// Index is the latest statement's place in the log, and Time is its receipt's. Either may be missing.
	Index *uint64   `json:"index,omitempty"`
	Time  time.Time `json:"anchoredAt,omitzero"`
	// Logged says that this call made that statement.
	Logged  bool `json:"logged"`
	Closed  bool `json:"closed"`
	Private bool `json:"private"`
	// Checked says which checks were made: the seal's HMAC, every record and
	// not only the new ones, and the log's word on which statement is the latest.
	Checked struct {
		HMAC       bool `json:"hmac"`
		WholeChain bool `json:"wholeChain"`
		Log        bool `json:"log"`
	} `json:"checked"`
	// Warnings are things to know that do not stop anchoring, such as a broken-link.
	Warnings []*oatr.Fault `json:"-"`
}

// Status checks the whole chain against the latest statement, and says how far
// behind that is. It sends no statement and needs no key.
//
// It asks the log which statement is the latest, unless opts is nil. If the log is
// away, the saved receipt serves, with a warning. An error may come with a status.
func (in *Install) Status(ctx context.Context, opts *client.Options) (*Status, error) {
	s, err := in.newSession(client.Options{})
	if err != nil {
		return nil, err
	}
	// The log comes before the chain, or a live chain would look cut. If the latest
	// statement stays in doubt the chain is still read, since an alarm matters more.
	var doubt error
	s.offline = opts == nil
	if opts != nil {
		s.opts = *opts
		doubt = s.lookUpBriefly(ctx)
	} else if !s.latestKnown {
		doubt = fmt.Errorf("%w: there is no saved receipt, so only the log can say what is anchored", client.ErrUnreachable)
	}
	found, err := s.readChain(ctx, wholeChain, toReport)
	if err != nil {
		return &s.status, err
	}
	s.status.include(found)
	return &s.status, doubt
}

// lookUpBriefly asks the log for the latest statement, and makes do with the saved one if the log is away.
func (s *session) lookUpBriefly(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	err := s.lookUp(ctx)
	s.status.Checked.Log = err == nil && !s.archiveAway
	if err == nil {
		s.redate(ctx)
	}
	if s.latestKnown && errors.Is(err, client.ErrUnreachable) {
		s.status.warn("unreachable", 0, "%v; so this is by what the install remembers, and the log may know of more", err)
		return nil
	}
	return err
}

// include adds what a pass over the chain found.
func (s *Status) include(found reading) {
	s.Records = found.end.Records
	s.Unsealed = found.Unsealed
	s.Dropped = found.dropped
	s.Checked.HMAC = found.sealVerified
	s.Checked.WholeChain = found.whole
	for _, line := range found.brokenLinks {
		s.warn("broken-link", line, "prevHash is not the hash of the line before, as two racing recorders leave it; "+
			"that does not stop anchoring")
	}
	if found.Unsealed > 0 {
		s.warn("unsealed", found.end.Records+1, "from here on the chain is not sealed, so it cannot be anchored: "+
			"the recorder crashed or could not write, or somebody else added to it")
	}
	if found.Rotation != nil {
		s.Warnings = append(s.Warnings, found.Rotation.Warnings...)
	}
	if found.Rotation != nil && found.Rotation.Ledger == nil {
		s.warn("rotation-under-way", 0, "a new rotated file is a copy of the live file's start, so new lines wait "+
			"until the live file is truncated, or for a minute")
	}
	if found.SealBehind {
		s.warn("seal-behind", 0, "the seal counts fewer records than are anchored, as a power cut can leave it; "+
			"the chain still holds them all")
	}
}

// warn adds a warning about a line of the chain, or about none if line is 0.
func (s *Status) warn(reason string, line uint64, format string, args ...any) {
	s.Warnings = append(s.Warnings, &oatr.Fault{Reason: reason, Line: line, Detail: fmt.Sprintf(format, args...)})
}
