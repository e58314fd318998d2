package pack

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/gap"
)

const (
	format = "anchorlog/pack/v1"
	// formatWithGaps has a name of its own, so that a verifier that knows no gaps refuses the pack, and does not accuse it.
	formatWithGaps = "anchorlog/pack/v2"
	// formatThinned is formatWithGaps without some receipts. A verifier that knows no thinning would not allow for them.
	formatThinned = "anchorlog/pack/v3"

	sinceLayout     = "2006-01-02T15:04:05Z"
	maxManifestSize = 16 << 20
)

// A Manifest is what a pack's maker says about it. It is for people: an audit reads only the format's version and Since.
type Manifest struct {
	// Records is the number in the chain, and Anchored the most that a latest statement covers.
	Records  uint64
	Anchored uint64
	// LinksHold says that the chain has links, and none is broken.
	LinksHold bool
	// SealMatches says that there is a seal, and that it is about the chain's last line.
	SealMatches bool
	// AnchorHolds says that some records are anchored, and the chain starts with them.
	AnchorHolds bool
	// AsOf is the time of the oldest lookup.
	AsOf         time.Time
	PolicySHA256 string
	// Lookups describes each lookup. Each must encode as a JSON object whose member "install" is the id.
	Lookups []any
	// Since, unless zero, is the start of the period for which the pack is made.
	Since time.Time
}

func (m Manifest) write(w io.Writer, created time.Time, version string) error {
	members := map[string]any{
		"format":    version,
		"createdAt": created.UTC().Format(time.RFC3339),
		"note": "This manifest is its maker's word. " +
			"Check the pack with anchorlog audit, your own policy and your own record of the install's id.",
		"records": m.Records,
		"externallyVerifiable": map[string]any{
			"hashChainLinkage":        m.LinksHold,
			"headHashMatchesLastLine": m.SealMatches,
			"d18HmacTailSeal":         false,
			"d18Note":                 "The seal's HMAC needs a key that never leaves the machine. The external anchor takes its place.",
			"externalAnchor":          m.AnchorHolds,
		},
		"externalAnchor": map[string]any{
			"anchored":     m.Anchored,
			"asOf":         m.AsOf,
			"policySha256": m.PolicySHA256,
			"lookups":      m.Lookups,
		},
	}
	if version != format && !m.Since.IsZero() {
		members["since"] = m.Since.UTC().Format(sinceLayout)
	}
	doc := json.NewEncoder(w)
	doc.SetIndent("", "  ")
	return doc.Encode(members)
}

// checkManifest makes sure that the pack is in the format that this package knows.
func (p *Pack) checkManifest() error {
	file, err := p.readFile(ManifestFile, maxManifestSize)
	if err != nil {
		return err
	}
	// A struct would also take a member whose name differs in upper and lower case.
	var members map[string]json.RawMessage
	if err := json.Unmarshal(file, &members); err != nil {
		return fmt.Errorf("%s: %s: %w; get the pack again, unchanged", p.path, ManifestFile, err)
	}
	var claimed string
	err = json.Unmarshal(members["format"], &claimed)
	if err != nil || !slices.Contains([]string{format, formatWithGaps, formatThinned}, claimed) {
		return fmt.Errorf(`%s: its format is %.80q, and this release reads %q to %q; `+
			`upgrade anchorlog, or ask for the output of "anchorlog pack"`, p.path, claimed, format, formatThinned)
	}
	if claimed != format {
		p.MayHaveGaps = true
		p.Extras = slices.DeleteFunc(p.Extras, func(name string) bool { return name == gap.File })
		p.Since = parseSince(members["since"])
	}
	return nil
}

// parseSince returns zero for anything but a time in the one form that a manifest has.
func parseSince(member json.RawMessage) time.Time {
	var text string
	_ = json.Unmarshal(member, &text) // an empty text is no time
	since, err := time.Parse(sinceLayout, text)
	if err != nil || since.Format(sinceLayout) != text {
		return time.Time{}
	}
	return since
}

// ClaimedInstalls returns the ids that the manifest names, each once. That is only its maker's word.
func (p *Pack) ClaimedInstalls() ([]anchor.ID, error) {
	file, err := p.readFile(ManifestFile, maxManifestSize)
	if err != nil {
		return nil, err
	}
	var manifest struct {
		ExternalAnchor struct{ Lookups []struct{ Install anchor.ID } }
	}
	_ = json.Unmarshal(file, &manifest) // a manifest that names none is no fault
	var ids []anchor.ID
	seen := map[anchor.ID]bool{}
	for _, lookup := range manifest.ExternalAnchor.Lookups {
		if !seen[lookup.Install] {
			seen[lookup.Install] = true
			ids = append(ids, lookup.Install)
		}
	}
	return ids, nil
}
