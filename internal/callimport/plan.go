package callimport

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// Plan gives each path a job for each of its installs. With no paths, it takes those on the roster.
// A path that cannot be used gets a job that will fail, so that the others are still judged.
func (imp *Import) Plan(paths []string) []*Job {
	for _, line := range imp.Roster {
		_, isParty := line.Party()
		if !isParty {
			imp.Warnf("the roster's label of install %.8s…, %.80q, is not a DID, so that install is no party here",
				line.ID, line.Label)
		}
	}
	if len(paths) == 0 {
		return imp.jobsOnRoster()
	}
	var jobs []*Job
	for _, path := range imp.withPeerHomes(paths) {
		ofPath, err := imp.jobsFor(path)
		if err != nil {
			ofPath = []*Job{{Path: path, unusable: err}}
		}
		jobs = append(jobs, ofPath...)
	}
	return originalsFirst(jobs)
}

// CheckAnyUsable returns nil if some job has an install to import, and otherwise why the first has none.
func CheckAnyUsable(jobs []*Job) error {
	var first error
	for _, job := range jobs {
		if job.unusable == nil {
			return nil
		}
		first = cmp.Or(first, job.unusable)
	}
	return first
}

// jobsOnRoster returns a job for each line that has a party and a path.
func (imp *Import) jobsOnRoster() []*Job {
	var jobs []*Job
	for _, line := range imp.Roster {
		did, isParty := line.Party()
		if isParty && line.Path != "" && a2a.CheckDID(did) == nil {
			jobs = append(jobs, &Job{Path: line.Path, Install: line.ID, policy: imp.Policy})
		}
	}
	return jobs
}

func (imp *Import) jobsFor(path string) ([]*Job, error) {
	claim, err := readClaim(path)
	if err != nil {
		return nil, err
	}
	ids, err := imp.installsOf(path, claim)
	if err != nil {
		return nil, err
	}
	var jobs []*Job
	for _, id := range ids {
		jobs = append(jobs, &Job{
			Path:    path,
			Install: id,
			policy:  cmp.Or(imp.Policy, claim.policy),
			retired: imp.isRetiredIn(path, id),
			mayBeAnothers: slices.ContainsFunc(ids, func(other anchor.ID) bool {
				return imp.enrolled[other] != nil && !imp.inOneChain(id, other)
			}),
		})
	}
	return jobs, nil
}

// A claim is what evidence says of itself. That only picks a line of the
// roster: the audit then proves that it is that install's chain.
type claim struct {
	// ids are those that a pack names, or a home's retired ones and then its present one.
	ids []anchor.ID
	// retired and policy are set only for a home.
	retired []anchor.ID
	policy  *policy.Policy
}

// readClaim gives an empty claim for a bare chain, or a home that has no install.
func readClaim(path string) (claim, error) {
	inPack, isPack, err := audit.PackInstalls(path)
	if err != nil {
		return claim{}, err
	}
	in, err := install.Open(path, "")
	if isPack || err != nil {
		return claim{ids: inPack}, nil
	}
	retired, err := in.RetiredIDs()
	if err != nil {
		return claim{}, err
	}
	return claim{ids: append(slices.Clone(retired), in.ID()), retired: retired, policy: in.Policy()}, nil
}

// installsOf returns the installs as whose chain a path is imported.
func (imp *Import) installsOf(path string, claimed claim) ([]anchor.ID, error) {
	if len(imp.Installs) > 0 {
		return imp.Installs, nil
	}
	if imp.Roster == nil && imp.parties == nil && len(claimed.ids) > 0 {
		// The server will hold them against its own roster.
		return claimed.ids, nil
	}
	ids := imp.matchRoster(path, claimed)
	if len(ids) == 0 && len(claimed.ids) == 0 {
		return nil, remedy.Errorf(remedy.UnknownInstall, "%s does not say which install it is", path)
	}
	if len(ids) == 0 {
		newest := claimed.ids[len(claimed.ids)-1]
		if imp.parties != nil {
			return nil, fmt.Errorf("%s says that it is install %s, which no fleet enrols for its party; "+
				"ask the party to enrol it with its DID", path, newest)
		}
		return nil, fmt.Errorf(`%s says that it is install %s, which is not on the roster; `+
			`if you know that to be a party's, add the line "ID DID"`, path, newest)
	}
	for _, id := range claimed.ids {
		onRoster := slices.ContainsFunc(imp.Roster, func(line roster.Line) bool { return line.ID == id })
		if !onRoster && imp.enrolled[id] == nil {
			imp.Warnf("%s also names the install %s, which is not on the roster; "+
				"if it is the party's, add it, or its records may seem late or missing", path, id)
		}
	}
	return ids, nil
}

// matchRoster returns the installs on the roster whose line has the path, and those there or in a fleet that the path claims to be.
func (imp *Import) matchRoster(path string, claimed claim) []anchor.ID {
	var ids []anchor.ID
	given, _ := os.Stat(path)
	for _, line := range imp.Roster {
		listed, _ := os.Stat(line.Path)
		// A home that was cloned lists the original's id as retired, though their chains have parted.
		// So a retired id does not match while the roster has a path of its own for it.
		livesElsewhere := slices.Contains(claimed.retired, line.ID) && listed != nil
		isClaimed := slices.Contains(claimed.ids, line.ID) && !livesElsewhere
		if os.SameFile(given, listed) || isClaimed {
			ids = append(ids, line.ID)
		}
	}
	for _, id := range claimed.ids {
		hasLine := slices.ContainsFunc(imp.Roster, func(line roster.Line) bool { return line.ID == id })
		if imp.enrolled[id] != nil && !hasLine {
			ids = append(ids, id)
		}
	}
	return ids
}
