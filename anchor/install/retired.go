package install

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// ChainIDs returns the ids that have anchored today's chain, with the present one last.
// A home's chain is the same under every key. A plain log is another file after each
// rotation, so retired ids that anchored other lines are returned as others.
// An id that anchored nothing is kept, as an auditor who knows it will want its lookup.
//
// Like [Install.RetiredIDs], it is only the word of whoever can write the state folder.
func (in *Install) ChainIDs(ctx context.Context, opts client.Options) (ids, others []anchor.ID, err error) {
	retired, err := in.RetiredIDs()
	if err != nil {
		return nil, nil, err
	}
	if !in.Plain() || len(retired) == 0 {
		return append(retired, in.ID()), nil, nil
	}
	last := map[anchor.ID]*anchor.Statement{}
	roots := map[uint64]anchor.Hash{}
	for _, id := range retired {
		s := in.store.readRetiredStatement(id)
		if s == nil {
			s = in.lookUpRetired(ctx, id, opts)
		}
		if s != nil && s.Seq > 0 {
			last[id], roots[s.Seq] = s, anchor.Hash{}
		}
	}
	if err := readRoots(ctx, in.ChainPath(), roots); err != nil {
		return nil, nil, err
	}
	for _, id := range retired {
		s := last[id]
		if s == nil || roots[s.Seq] == s.Root {
			ids = append(ids, id)
		} else {
			others = append(others, id)
		}
	}
	return append(ids, in.ID()), others, nil
}

// lookUpRetired returns the latest statement of a key that left no receipt, or nil if no log gives one.
// A log that does not answer is passed over, since the audit that follows asks it again and reports that.
func (in *Install) lookUpRetired(ctx context.Context, id anchor.ID, opts client.Options) *anchor.Statement {
	for _, log := range in.Policy().Logs {
		c, err := client.New(in.Policy(), log, opts)
		if err != nil {
			continue
		}
		_, answer, err := c.Lookup(ctx, id)
		if err == nil && answer.Statement != nil {
			return answer.Statement
		}
	}
	return nil
}

// readRetiredStatement returns the statement in a retired key's last receipt, or nil if there is none.
func (s store) readRetiredStatement(id anchor.ID) *anchor.Statement {
	file, err := durable.ReadFile(s.path(filepath.Join(retiredDir, id.String()+"."+receiptFile)), anchor.MaxReceiptSize)
	if err != nil {
		return nil
	}
	receipt, err := anchor.ParseReceipt(file)
	if err != nil {
		return nil
	}
	statement, _ := anchor.ParseStatement(receipt.Leaf)
	return statement
}

// readRoots sets, for each number of lines in roots that the plain log reaches, the root over those lines.
func readRoots(ctx context.Context, path string, roots map[uint64]anchor.Hash) error {
	f, err := oatr.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	var tree anchor.Tree
	_, err = oatr.Read(f, oatr.ReadOptions{Plain: true}, func(r *oatr.Record) error {
		tree.Append(r.Leaf)
		if _, wanted := roots[r.Records]; wanted {
			roots[r.Records] = tree.Root()
		}
		return ctx.Err()
	})
	return err
}
