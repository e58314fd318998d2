package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"filippo.io/edwards25519"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// An Enrolment asks to make an id a machine's.
type Enrolment struct {
	ID       anchor.ID
	Machine  string
	Job      bool
	NewChain bool
	// DID, if set, is the party whose calls the chain holds, and With its only counterparty there.
	DID, With string
	// Line is where it was typed, or 0.
	Line int
}

// Enrol adds all enrolments with one statement, or none of them. One that the roster has already is passed over.
func (f *Folder) Enrol(ctx context.Context, enrolments []Enrolment) (*Outcome, error) {
	return f.change(ctx, func(c *Contents) error {
		names := map[string]string{}
		for _, machine := range c.Roster.Machines {
			names[looseName(machine.Name)] = machine.Name
		}
		for _, e := range enrolments {
			err := c.enrol(e, names)
			if err != nil && e.Line > 0 {
				return fmt.Errorf("line %d: %w; nothing was added", e.Line, err)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// change is add for a fleet that has its first entry.
func (f *Folder) change(ctx context.Context, change func(*Contents) error) (*Outcome, error) {
	return f.add(ctx, func(c *Contents) error {
		if len(c.Entries) == 0 {
			return remedy.Errorf(remedy.EmptyFleet, "%s is empty", entriesPath(f.dir))
		}
		return change(c)
	})
}

// enrol takes the machines' names by their looseName, and adds to them.
func (c *Contents) enrol(e Enrolment, names map[string]string) error {
	name := strings.TrimSpace(e.Machine)
	if err := c.checkID(e.ID); err != nil {
		return err
	}
	dids := []string{e.DID, e.With}
	if e.With == callwire.Anonymous {
		dids = dids[:1] // the chain holds the calls with all those who have no DID
	}
	for _, did := range dids {
		if did == "" {
			continue
		}
		if err := a2a.CheckDID(did); err != nil {
			return err
		}
	}
	known := c.Roster.Key(e.ID)
	if known != nil {
		return checkSame(known, e, name)
	}
	similar, isTaken := names[looseName(name)]
	if isTaken && similar != name {
		return fmt.Errorf("the fleet has a machine named %.200q, which would be taken for %.200q; use that name, or a clearly different one",
			similar, name)
	}
	names[looseName(name)] = name
	// A machine's first key starts a chain anyway, and so does a job. A successor does not know the older fleet's machines.
	mayHaveChain := c.Roster.Machine(name) != nil || c.isSuccessor()
	newChain := e.NewChain && !e.Job && mayHaveChain
	return c.add(roster.Entry{Kind: roster.KindEnrol, ID: e.ID, Machine: name, Job: e.Job, NewChain: newChain, DID: e.DID, With: e.With})
}

func (c *Contents) isSuccessor() bool { return c.succession() != Succession{} }

// looseName is the same for names that a reader would take for one.
func looseName(name string) string {
	return cases.Fold().String(norm.NFKC.String(strings.Join(strings.Fields(name), " ")))
}

// checkSame lets an enrolment be repeated, as a script that is run again does, but not changed.
func checkSame(known *roster.Key, e Enrolment, name string) error {
	chain := known.Chain
	if chain.Machine.Name != name {
		return fmt.Errorf("the id %.8s… is enrolled already, for the machine %.200q, and that cannot be taken back", e.ID, chain.Machine.Name)
	}
	startsChain := chain.Keys[0] == known
	same := chain.Job == e.Job && known.DID == e.DID && known.With == e.With && (startsChain || !e.NewChain)
	if !same {
		return fmt.Errorf("the id %.8s… is enrolled already, in entry %d and with other settings, and that cannot be taken back",
			e.ID, known.Enrolled.Number)
	}
	return nil
}

// checkID refuses what cannot be a machine's id. Only one in sixteen strings of 64 hex digits
// is a key that Ed25519 could have made, so this catches nearly every slip of the finger.
func (c *Contents) checkID(id anchor.ID) error {
	if id == c.fleet || c.isSuccessor() && id == c.succession().Of {
		return errors.New("that is the id of the fleet itself; give the machine's")
	}
	if !isPublicKey(id) {
		return fmt.Errorf("%s is not the id of any install, so a digit is wrong; copy it again", id)
	}
	return nil
}

// isPublicKey reports whether id encodes a point of the curve's group of prime order, other than its identity.
func isPublicKey(id anchor.ID) bool {
	point, err := new(edwards25519.Point).SetBytes(id[:])
	identity := edwards25519.NewIdentityPoint()
	if err != nil || point.Equal(identity) == 1 {
		return false
	}
	// The order itself is no scalar, so the point is multiplied by one less, and added once more.
	one, _ := edwards25519.NewScalar().SetCanonicalBytes(append([]byte{1}, make([]byte, 31)...))
	product := new(edwards25519.Point).ScalarMult(edwards25519.NewScalar().Negate(one), point)
	return product.Add(product, point).Equal(identity) == 1
}

// checkEnrolled makes sure that an entry about the id will have an effect. A successor
// cannot tell which ids the older fleet has enrolled, so it only warns.
func (c *Contents) checkEnrolled(id anchor.ID) error {
	if c.Roster.Key(id) != nil {
		return nil
	}
	if !c.isSuccessor() {
		return fmt.Errorf("the id %s is not enrolled in this fleet; check it against the roster", id)
	}
	c.warnf("this fleet has not enrolled %.8s…, so the entry counts only if the older fleet has", id)
	return c.checkID(id)
}

func (c *Contents) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// Retire says that an id is no longer in use. If the roster says so already, it adds nothing.
func (f *Folder) Retire(ctx context.Context, id anchor.ID, reason string) (*Outcome, error) {
	return f.change(ctx, func(c *Contents) error {
		if err := c.checkEnrolled(id); err != nil {
			return err
		}
		key := c.Roster.Key(id)
		if key != nil && key.Retired != nil {
			return nil
		}
		if err := c.add(roster.Entry{Kind: roster.KindRetire, ID: id, Reason: strings.TrimSpace(reason)}); err != nil {
			return err
		}
		c.warnOfEarlierKeys(key)
		return nil
	})
}

// warnOfEarlierKeys is for somebody who retires a chain's last key, and may think that this retires the machine.
func (c *Contents) warnOfEarlierKeys(retired *roster.Key) {
	if retired == nil || retired.Chain.AtRest() {
		return
	}
	keys := retired.Chain.Keys
	if keys[len(keys)-1] != retired {
		return
	}
	inUse := keys[slices.IndexFunc(keys, func(key *roster.Key) bool { return key.Retired == nil })]
	c.warnf("the machine is still expected to make statements until its earlier keys are retired too, such as %s", inUse.ID)
}

// DeclareLost says that an id's records after number after are gone, as far as it has anchored them now.
func (f *Folder) DeclareLost(ctx context.Context, id anchor.ID, after uint64, reason string) (*Outcome, error) {
	o := audit.Options{Policy: f.policy, Client: f.client}
	return f.change(ctx, func(c *Contents) error {
		if err := c.checkEnrolled(id); err != nil {
			return err
		}
		r, err := lookUp(ctx, id, o)
		if err != nil {
			return fmt.Errorf("nothing was added: %w", err)
		}
		if after >= r.Anchored {
			return fmt.Errorf("install %.8s… has anchored %d records, so none after %d can be lost; nothing can be declared in advance",
				id, r.Anchored, after)
		}
		e := roster.Entry{Kind: roster.KindLost, ID: id, Reason: strings.TrimSpace(reason), After: &after, Statements: lostStatements(r, after)}
		if !r.Closed {
			c.warnf("the series of %.8s… is still open. If its key anchors more records, this declaration no longer counts", id)
		}
		if !endsStatement(ctx, id, after, o) {
			c.warnf("no statement ends at record %d, so the surviving records after the last one that does cannot be proved", after)
		}
		// Repeating it would only make the declaration later.
		key := c.Roster.Key(id)
		if key != nil && key.Lost != nil && key.Lost.After == after && slices.Equal(key.Lost.Statements, e.Statements) {
			return nil
		}
		return c.add(e)
	})
}

// lostStatements names the latest statement in each log that covers lost records.
func lostStatements(lookups *audit.Report, after uint64) []roster.NamedStatement {
	var named []roster.NamedStatement
	for _, a := range lookups.Anchors {
		if a.Latest != nil && a.Latest.Records > after {
			named = append(named, roster.NamedStatement{Records: a.Latest.Records, Root: a.Latest.Root})
		}
	}
	return named
}

// endsStatement reports whether some statement covers exactly that many records. If the log does not say, it assumes so.
func endsStatement(ctx context.Context, id anchor.ID, records uint64, o audit.Options) bool {
	if records == 0 {
		return true
	}
	_, covering, err := audit.Lookup(ctx, id, records, o)
	return err != nil || covering == nil || covering.Records == records
}

// lookUp asks every log about an id, and fails unless all answer and one knows it.
func lookUp(ctx context.Context, id anchor.ID, o audit.Options) (*audit.Report, error) {
	r, _, err := audit.Lookup(ctx, id, 0, o)
	switch {
	case err != nil:
		return nil, err
	case r.Reason == audit.NeverAnchored:
		return nil, fmt.Errorf("no log of the policy has a statement of %s; check the id", id)
	case !r.OK:
		return nil, &lookupError{r.Findings[0].Detail}
	}
	return r, nil
}

// A lookupError says that a log gave no answer that can be used. It counts as a log that is away.
type lookupError struct{ detail string }

func (e *lookupError) Error() string { return e.detail }
func (e *lookupError) Unwrap() error { return client.ErrUnreachable }
