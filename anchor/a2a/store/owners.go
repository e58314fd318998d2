package store

import (
	"context"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// A text roster is typed by hand, and may give an install to the wrong party. Each of its records would then be a
// bad-signature, and each of that party's calls missing. This file keeps such a chain out, and lets the roster be corrected.
// A fleet's enrolment is the party's own word, so there the findings stand.

// ownRecordQuery has a row if the store has a record in an install that is in the name of the install's party.
const ownRecordQuery = `
	SELECT 1 FROM installs i CROSS JOIN records r INDEXED BY records_number ON r.install = i.id
	WHERE key = ? AND r.is_callee IS NOT NULL`

// A signerSearch looks through a chain until it meets a call record in the party's name.
type signerSearch struct {
	party string
	// hasOwn says that it has met one. stranger is the signer of the first in another's name.
	hasOwn   bool
	stranger string
}

func (search *signerSearch) take(line []byte) {
	if search.hasOwn {
		return
	}
	r, err := a2a.ParseLine(line)
	if err != nil || r == nil {
		return
	}
	search.hasOwn = r.Signer() == search.party
	if !search.hasOwn && search.stranger == "" {
		search.stranger = r.Signer()
	}
}

// checkOwner refuses a chain whose call records are all in other names than that of the roster's party.
func (imp *importer) checkOwner(ctx context.Context, search signerSearch) error {
	if search.hasOwn || search.stranger == "" {
		return nil
	}
	id := imp.result.Chain.Install
	enrolled, err := readEnrolment(ctx, imp.db, id)
	if err != nil || enrolled.Party != "" {
		return err
	}
	tookOwn, err := anyRow(ctx, imp.db, ownRecordQuery, id.String())
	if err != nil || tookOwn {
		return err
	}
	return &rewordedError{errUnusable, fmt.Sprintf("the roster gives install %s to %s, but its call records are in the name of %s, "+
		"and none in that party's; nothing was taken. If the roster's DIDs are swapped or mistyped, correct it and import again. "+
		"Otherwise the party recorded with the wrong key", id, search.party, search.stranger)}
}

// correctOwner forgets an install that the roster now gives to another party, if the store has nothing in it
// that the former party signed. Its records were judged as that party's, so they have to be imported again.
func (c *configurer) correctOwner(ctx context.Context, id anchor.ID, did string) error {
	const query = `SELECT did, fork FROM installs i JOIN parties p ON p.id = party WHERE key = ? AND did <> ? AND lines > 0`
	var former, fork string
	isAnothers, err := firstRow(ctx, c.tx, query, []any{id.String(), did}, &former, &fork)
	if err != nil || !isAnothers {
		return err
	}
	tookOwn, err := anyRow(ctx, c.tx, ownRecordQuery, id.String())
	if err != nil || tookOwn {
		return err
	}
	// The payloads that came with the chain were noted as the former party's, which would let that one read them.
	// They become the operator's, so that a prune still finds them.
	const cameWithChain = `
		party = (SELECT party FROM installs WHERE key = ?1) AND hash IN (
			SELECT member.value
			FROM installs i JOIN records r ON r.install = i.id, json_each(r.body) member
			WHERE i.key = ?1 AND member.key IN ('inputHash', 'outputHash', 'pactReference', 'attestationFingerprint')
		)`
	const moveHandovers = `
		INSERT OR IGNORE INTO payloads (hash, party, used, removed) SELECT hash, 0, used, removed FROM payloads WHERE ` + cameWithChain + `;
		DELETE FROM payloads WHERE ` + cameWithChain
	if _, err := c.tx.ExecContext(ctx, moveHandovers, id.String()); err != nil {
		return err
	}
	if err := c.drop(ctx, id, former); err != nil {
		return err
	}
	if err := addInstall(ctx, c.tx, id, did); err != nil {
		return err
	}
	// A second chain is the install's doing, whoever owns it.
	_, err = c.tx.ExecContext(ctx, `UPDATE installs SET fork = ? WHERE key = ?`, fork, id.String())
	return err
}
