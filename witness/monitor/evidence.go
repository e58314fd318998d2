package monitor

import (
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	// MaxEvidenceSize is the size of the largest evidence file, in bytes.
	MaxEvidenceSize = 4 << 20

	evidenceFormat = "anchorlog/evidence/v1"
)

// Evidence is what a monitor saves about a log's misconduct. Parsing
// authenticates nothing; trust only what Verify returns.
type Evidence struct{ doc evidence }

// evidence is the JSON document in an evidence file.
type evidence struct {
	Format string `json:"format"`
	Reason string `json:"reason"`
	// Views has two for a fork or a rollback, and one for a leaf.
	Views []view `json:"views"`
	// Leaf is at Index in the view's tree, by Proof.
	Leaf  []byte        `json:"leaf,omitempty"`
	Index uint64        `json:"index,omitempty"`
	Proof []anchor.Hash `json:"proof,omitempty"`
}

// A view is a tree that a log vouched for: that of a signed checkpoint, or the
// smaller one to which its steps lead. A log signs only some sizes, so this is how
// a checkpoint of 500 leaves and one of 800 are shown to disagree about the first 500.
type view struct {
	Checkpoint string `json:"checkpoint"`
	Steps      []step `json:"steps,omitempty"`
}

// A step is a tree, and the proof that the one before it in a view extends it.
type step struct {
	Size  uint64        `json:"size"`
	Root  anchor.Hash   `json:"root"`
	Proof []anchor.Hash `json:"proof,omitempty"`
}

// narrow returns the view with one more step, unless it is of that size already.
func (v view) narrow(s step) view {
	head, _ := v.head()
	if head.Size != s.Size {
		v.Steps = append(slices.Clip(v.Steps), s) // clipped, so that the original view keeps its own steps
	}
	return v
}

// head checks the steps, though not the signature, and returns where they lead.
func (v view) head() (policy.Head, error) {
	head, err := policy.ParseHead([]byte(v.Checkpoint))
	if err != nil {
		return head, err
	}
	for _, s := range v.Steps {
		if err := anchor.VerifyConsistency(s.Size, head.Size, s.Proof, s.Root, head.Root); err != nil {
			return head, err
		}
		head.Size, head.Root = s.Size, s.Root
	}
	return head, nil
}

// viewsFor has the kinds of evidence, and the number of views in each.
var viewsFor = map[string]int{reasonFork: 2, reasonRollback: 2, reasonForged: 1, reasonWrongEpoch: 1}

// ParseEvidence reads an evidence file.
func ParseEvidence(file []byte) (*Evidence, error) {
	var e Evidence
	if len(file) > MaxEvidenceSize {
		return nil, fmt.Errorf("larger than %d bytes, so not a monitor's evidence", MaxEvidenceSize)
	}
	if err := decodeJSON(file, evidenceFormat, &e.doc); err != nil {
		return nil, err
	}
	views, known := viewsFor[e.doc.Reason]
	if !known || views != len(e.doc.Views) {
		return nil, fmt.Errorf("the reason %.40q with %d views is no kind of evidence; get the original file again",
			e.doc.Reason, len(e.doc.Views))
	}
	return &e, nil
}
