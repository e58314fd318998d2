package keeper

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file has the two declarations that excuse a gap.

// DeclareErased says that some of the records that an id has anchored are erased. A long list takes several entries.
func (f *Folder) DeclareErased(ctx context.Context, id anchor.ID, records recordset.Set, reason string) (*Outcome, error) {
	return f.change(ctx, func(c *Contents) error {
		if err := c.checkEnrolled(id); err != nil {
			return err
		}
		r, err := lookUp(ctx, id, audit.Options{Policy: f.policy, Client: f.client})
		if err != nil {
			return fmt.Errorf("nothing was added: %w", err)
		}
		if records.Last() > r.Anchored {
			return fmt.Errorf("install %.8s… has anchored %d records, so record %d cannot be declared erased; "+
				"anchor it first, or name the key that did", id, r.Anchored, records.Last())
		}
		latest := lostStatements(r, r.Anchored-1)[0]
		for _, e := range roster.ErasureEntries(id, c.undeclared(id, records, latest), latest, strings.TrimSpace(reason)) {
			if err := c.add(e); err != nil {
				return err
			}
		}
		return nil
	})
}

// undeclared leaves out the records that are declared erased under the same statement, so that a command can be repeated.
func (c *Contents) undeclared(id anchor.ID, records recordset.Set, latest roster.NamedStatement) recordset.Set {
	var spans []recordset.Span
	for _, erasure := range c.Roster.ErasuresOf([]anchor.ID{id}) {
		if erasure.Statement == latest {
			spans = append(spans, erasure.Records...)
		}
	}
	declared := recordset.New(spans...)
	var left recordset.Set
	for _, span := range records {
		_, outside := declared.Split(span)
		left = append(left, outside...)
	}
	return left
}

// DeclareRetention says that every machine's records expire at an age. If that is the retention already, it adds nothing.
func (f *Folder) DeclareRetention(ctx context.Context, age time.Duration, reason string) (*Outcome, error) {
	if age < time.Second || age > roster.MaxRetention || age%time.Second != 0 {
		return nil, errors.New("a retention is a whole number of seconds, from one second to a hundred years")
	}
	reason = strings.TrimSpace(reason)
	return f.change(ctx, func(c *Contents) error {
		earlier := c.Roster.Retentions
		if len(earlier) > 0 {
			current := earlier[len(earlier)-1]
			if current.Age == age && current.Reason == reason {
				return nil
			}
			c.warnf("this replaces the retention of entry %d. What has expired under that one stays excused", current.Number)
		}
		return c.add(roster.Entry{Kind: roster.KindRetain, Reason: reason, Seconds: uint64(age / time.Second)})
	})
}
