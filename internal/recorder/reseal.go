package recorder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// Resealed says what [Reseal] did.
type Resealed struct {
	// Record is the number of the event that it appended.
	Record uint64
	// Anchored is the number of records that it held against the install's saved receipt.
	Anchored uint64
}

// Reseal is [oatr.Reseal] with the statement that the home's install has saved, if there is one.
// An empty state means HOME/anchor.
func Reseal(ctx context.Context, home, state string) (Resealed, error) {
	if _, err := os.Stat(home); err != nil {
		return Resealed{}, fmt.Errorf("%w; name the home whose %s is lost", err, oatr.KeyFile)
	}
	anchored, err := savedStatement(home, state)
	if err != nil {
		return Resealed{}, err
	}
	record, err := oatr.Reseal(ctx, home, anchored)
	if err != nil {
		return Resealed{}, err
	}
	result := Resealed{Record: record}
	if anchored != nil {
		result.Anchored = anchored.Seq
	}
	return result, nil
}

// savedStatement returns nil if there is no install or no receipt. A receipt that
// cannot be used is an error, or damaging it would be a way round the check.
func savedStatement(home, state string) (*anchor.Statement, error) {
	dir := statedir.Of(home, state)
	in, err := install.Open(home, state)
	if errors.Is(err, install.ErrNotInitialised) && state == "" && !dir.HasReceipt() {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	latest, err := dir.ReadReceipt(in.ID(), in.Policy())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the chain cannot be held against its anchor: %w; restore that receipt from a backup, "+
			"or remove it and audit the home afterwards", err)
	}
	return latest.Statement, nil
}
