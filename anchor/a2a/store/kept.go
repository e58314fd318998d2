package store

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// readKept visits the records of a pack that an import has audited and kept. It does not
// audit the pack again, as the policy that it was imported under may have been replaced. onGap may be nil.
func readKept(pack string, onGap func(gap.Gap) error, visit func(*oatr.Record) error) error {
	archive, err := zip.OpenReader(pack)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, entry := range archive.File {
		// A pack may have been zipped again by hand: on Windows with backslashes, or on a Mac with a folder of metadata.
		name := strings.ReplaceAll(entry.Name, `\`, "/")
		if path.Base(name) != oatr.ChainFile || strings.Contains(name, "__MACOSX/") {
			continue
		}
		chain, err := entry.Open()
		if err != nil {
			return err
		}
		gaps := &gap.Reading{List: readPackGaps(pack), Visit: onGap}
		_, err = oatr.Read(chain, oatr.ReadOptions{Plain: true, Gaps: gaps}, visit)
		return errors.Join(err, chain.Close())
	}
	return nil
}

// readFirstLeaf returns the leaf hash of the first record that a kept pack shows, or zero if it has none.
func readFirstLeaf(pack string) (anchor.Hash, error) {
	var first anchor.Hash
	err := readKept(pack, nil, func(r *oatr.Record) error {
		first = r.Leaf
		return oatr.SkipRest
	})
	_, unreadable := errors.AsType[*oatr.Fault](err)
	if unreadable {
		return anchor.Hash{}, nil
	}
	return first, err
}

// readRoots returns the roots of a kept pack's chain at some sizes up to lines, but for those inside a gap.
// The digest, which is a root for an install with gaps, shows that the first so many records are the ones that the store took.
func readRoots(
	ctx context.Context, pack string, lines uint64, digest []byte, sizes []uint64,
) (map[uint64]anchor.Hash, error) {
	roots := map[uint64]anchor.Hash{}
	var tree anchor.Tree
	var packDigest []byte
	noteRoot := func() error {
		if slices.Contains(sizes, tree.Size()) {
			roots[tree.Size()] = tree.Root()
		}
		if tree.Size() >= lines {
			return oatr.SkipRest
		}
		return ctx.Err()
	}
	onGap := func(g gap.Gap) error {
		g.AppendTo(&tree)
		return noteRoot()
	}
	err := readKept(pack, onGap, func(r *oatr.Record) error {
		tree.Append(r.Leaf)
		packDigest = extendDigest(packDigest, r.Line)
		return noteRoot()
	})
	if errors.Is(err, oatr.SkipRest) {
		err = nil
	}
	root := tree.Root()
	if err == nil && !bytes.Equal(packDigest, digest) && !bytes.Equal(root[:], digest) {
		err = errors.New("it does not hold the records that were taken")
	}
	return roots, err
}

// unreadableCopy is the finding for an error of readRoots, which is the store's trouble and not the party's.
func unreadableCopy(c a2a.Chain, err error) a2a.Finding {
	// The outer error may name a file, and a server's paths are its own business.
	cause := errors.Unwrap(err)
	if cause != nil {
		err = cause
	}
	return a2a.Finding{
		Reason: a2a.Unverified, Party: c.Party, Install: c.Install,
		Detail: fmt.Sprintf("the store's pack of install %s cannot be compared with its anchors: %v", c.Install, err),
		Cause:  "The file in the store's chains folder was removed or damaged. Import the party's home, or a new pack.",
	}
}
