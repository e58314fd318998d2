package callimport

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/callhome"
)

// withPeerHomes lets each home in which a proxy keeps a chain for each counterparty stand for those too.
func (imp *Import) withPeerHomes(paths []string) []string {
	if len(imp.Installs) > 0 {
		return paths
	}
	var all []string
	for _, path := range paths {
		for _, home := range imp.homesIn(path) {
			isNamedToo := home != path && slices.ContainsFunc(paths, func(named string) bool { return isSameFolder(named, home) })
			if !isNamedToo {
				all = append(all, home)
			}
		}
	}
	return all
}

// homesIn returns those of a home and its counterparties' homes that are to be imported. If there
// are none it returns the path itself, whose job then says what is wrong.
func (imp *Import) homesIn(top string) []string {
	homes := []string{top}
	peers, _ := os.ReadDir(filepath.Join(top, callhome.PeersDir)) // most paths have none
	for _, peer := range peers {
		if !peer.Type().IsRegular() {
			homes = append(homes, filepath.Join(top, callhome.PeersDir, peer.Name()))
		}
	}
	if len(homes) == 1 {
		return homes
	}
	homes = slices.DeleteFunc(homes, imp.passesOver)
	if len(homes) == 0 {
		return []string{top}
	}
	return homes
}

// passesOver reports whether one of a proxy's homes is left out. A party need not enrol them all: any stranger can have one made.
func (imp *Import) passesOver(home string) bool {
	claimed, err := readClaim(home)
	if err != nil || len(imp.matchRoster(home, claimed)) > 0 {
		return false
	}
	chain, err := os.Stat(filepath.Join(home, oatr.ChainFile))
	if os.IsNotExist(err) || (err == nil && chain.Size() == 0) {
		return true
	}
	if imp.Roster == nil && imp.parties == nil {
		return false // only the server knows its roster
	}
	imp.Warnf("%s is left out, as its install is neither enrolled nor on the roster; any calls in it will seem to be missing", home)
	return true
}

func isSameFolder(one, other string) bool {
	oneInfo, oneErr := os.Stat(one)
	otherInfo, otherErr := os.Stat(other)
	return oneErr == nil && otherErr == nil && os.SameFile(oneInfo, otherInfo)
}
