// Package listing selects a chain's records for a person to read, and says which of them are anchored.
//
// [Locate] finds the chain and how far its anchor reaches, and [Chain.Read] then gives the records
// that pass a [Filter] (filter.go), each with its [Summary] (summary.go). It uses no network and
// goes by the install's saved receipt, so a listing is no audit.
package listing

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// A Chain is a file of records, and what is known of its anchor.
type Chain struct {
	Path string
	// Plain says that the file is a plain log, with no links.
	Plain bool
	// Anchored is the number of records, from the first, that match the saved receipt.
	Anchored uint64

	// At most one of these is set, to say why no record counts as anchored.
	NoInstall bool        // the home has no install's state
	Alarm     *oatr.Fault // the chain cannot be anchored as it is
	Unchecked error       // the chain could not be compared with the receipt

	source source.Source
	// compressed says that the chain is a file of gzip data, which was named by itself.
	compressed bool
}

// Locate finds the chain of a home, and checks it against the saved receipt. state is the install's
// state folder, or "" for the usual one. If path is a file, that is the chain, and has no anchor.
func Locate(ctx context.Context, path, state string) (*Chain, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return &Chain{Path: path, source: source.PlainFile(path), compressed: source.IsGzip(path)}, nil
	}
	in, err := install.Open(path, state)
	if errors.Is(err, install.ErrNotInitialised) && state == "" {
		return &Chain{Path: filepath.Join(path, oatr.ChainFile), NoInstall: true, source: source.Home(path)}, nil
	}
	if err != nil {
		return nil, err
	}
	config, err := statedir.Of(path, state).ReadConfig()
	if err != nil {
		return nil, err
	}
	chain := &Chain{Path: in.ChainPath(), Plain: in.Plain(), source: config.Source(path)}
	status, err := in.Status(ctx, nil)
	alarm, isAlarm := errors.AsType[*oatr.Fault](err)
	switch {
	case err == nil:
		chain.Anchored = status.Anchored
	case isAlarm:
		chain.Alarm = alarm
	default:
		chain.Unchecked = err
	}
	return chain, nil
}

// Open returns the chain's content, which the caller must close. If there is none at all, the error wraps fs.ErrNotExist.
func (c *Chain) Open() (*source.Content, error) {
	if c.compressed {
		return source.StreamGzip(c.Path, nil)
	}
	content, err := c.source.Stream()
	if err != nil {
		return nil, err
	}
	// A home that lacks its file has an empty chain, but a person should hear why.
	if c.source.Sealed() && content.Size == 0 && len(content.Gaps) == 0 {
		if _, err := os.Stat(c.Path); err != nil {
			return nil, errors.Join(err, content.Close())
		}
	}
	return content, nil
}

// A Record is one record that passed the filter. Its texts are a stranger's.
type Record struct {
	// Number counts from 1.
	Number   uint64
	Anchored bool
	// Time is the record's own ts, if HasTime. It proves nothing.
	Time    time.Time
	HasTime bool
	Summary
	// Line is the whole record. It is valid only during the call that got it.
	Line []byte
}

// Totals are what is known once the chain has been read.
type Totals struct {
	// Records counts those that were read or are in gaps, and Selected those of them that passed the filter.
	Records  uint64
	Selected uint64
	// UnknownTypes are the filter's types that are no action type, and that no record in the period has.
	// A mistyped one must not pass for proof that nothing of the kind happened. After an error it is empty.
	UnknownTypes []string
}

// Read calls visit with each record that passes the filter, and keeps none.
// With an error, the totals say how far it got.
func (c *Chain) Read(ctx context.Context, content *source.Content, filter Filter, visit func(Record) error) (Totals, error) {
	var totals Totals
	unseen := filter.otherTypes()
	end, err := content.ReadRecords(oatr.ReadOptions{Plain: c.Plain}, nil, func(r *oatr.Record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		record := Record{Number: r.Records, Anchored: r.Records <= c.Anchored, Line: r.Line}
		mayStillGrow := c.Plain && r.Unterminated && !record.Anchored
		if mayStillGrow {
			return oatr.SkipRest
		}
		if filter.Records != nil && !filter.Records.Contains(record.Number) {
			return nil
		}
		// The time is checked first, since it costs far less than a summary.
		record.Time, record.HasTime = filter.TimeMember.Of(r.Line)
		if !filter.inPeriod(record.Time, record.HasTime) {
			return nil
		}
		record.Summary = Summarise(r.Line)
		unseen = slices.DeleteFunc(unseen, func(name string) bool { return name == record.Type || name == record.Event })
		if !filter.wants(record.Summary) {
			return nil
		}
		totals.Selected++
		return visit(record)
	})
	totals.Records = end.Records
	if err != nil {
		return totals, fmt.Errorf("%s: %w", c.Path, err)
	}
	totals.UnknownTypes = unseen
	return totals, nil
}
