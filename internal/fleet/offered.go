package fleet

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// An offeredChain is a path that was named as a fleet's pack or folder, before anything in it is verified.
type offeredChain struct {
	// path is as it was named, and chainPath is what to audit: the pack, or the file of entries.
	path, chainPath string
	isPack          bool
	// ids are those that it says that it is about.
	ids map[anchor.ID]bool
}

func openOffered(paths []string) ([]offeredChain, error) {
	var all []offeredChain
	for _, path := range paths {
		offered := offeredChain{path: path, chainPath: path}
		inFolder := filepath.Join(path, roster.EntriesFile)
		if _, err := os.Lstat(inFolder); err == nil {
			offered.chainPath = inFolder
		}
		if err := offered.readIDs(); err != nil {
			return nil, fmt.Errorf("the fleet's own chain: %w", err)
		}
		all = append(all, offered)
	}
	return all, nil
}

func (c *offeredChain) readIDs() error {
	e, err := evidence.Open(c.chainPath)
	if err != nil {
		return err
	}
	defer e.Close()
	c.isPack = e.Pack() != nil
	switch {
	case c.isPack:
		c.ids = e.Pack().HeldIDs()
		return nil
	case !e.IsLoneFile():
		return fmt.Errorf("%s is neither a fleet's pack nor a fleet's folder, which has a file %s", c.path, roster.EntriesFile)
	}
	// If there is no first entry to read, the audit says what is wrong.
	_ = e.ReadRecords(oatr.ReadOptions{Plain: true}, nil, func(record *oatr.Record) error {
		first, err := roster.ParseEntry(record.Line)
		if err == nil && first.Kind == roster.KindFleet {
			c.ids = map[anchor.ID]bool{first.ID: true}
		}
		return oatr.SkipRest
	})
	return nil
}

// chooseOffered returns the chain of one of that many fleets.
func chooseOffered(offered []offeredChain, id anchor.ID, fleets int) (offeredChain, bool) {
	for _, c := range offered {
		if c.ids[id] {
			return c, true
		}
	}
	// A file that was emptied, or lost its first line, names no fleet. It must not pass for a mere mix-up.
	only := offered[0]
	return only, fleets == 1 && len(offered) == 1 && !only.isPack && len(only.ids) == 0
}

func missingFleet(id anchor.ID, offered []offeredChain) audit.Finding {
	detail := fmt.Sprintf("none of the fleets' packs and folders is about the fleet %s", id)
	if len(offered) == 1 {
		detail = fmt.Sprintf("%s is not about the fleet %s", offered[0].path, id)
	}
	return audit.Finding{Reason: audit.Untrusted, Install: id, Detail: detail, Advice: adviceCheckFleetID}
}
