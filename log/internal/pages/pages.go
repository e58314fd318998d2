// Package pages makes a log's web pages. They are for people, and prove nothing.
//
// overview.go is the page at the log's own URL, with witnesses.go and recent.go for its two lists, and
// install.go is that of one install, which search.go finds. Both get their figures from a reader (reader.go)
// and draw a chart (chart.go). problem.go is the page for an error. render.go fills in the templates
// under web/, and policy.go prepares the policy that visitors can download.
//
// One page is made at a time, from a number of reads that grows only with the logarithm of the log's size.
package pages

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

const (
	// DevOriginPrefix starts the origin of every dev log. The pages know one by it, whichever command serves it.
	DevOriginPrefix = "dev.anchorlog.invalid/"
	// cachedEpochs take well under a megabyte.
	cachedEpochs = 4096
)

// A Source tells the pages how a log stands now.
type Source interface {
	// Ready returns nil if the log takes statements, and otherwise says why not.
	Ready() error
	// Retired reports whether the log has stopped taking statements for good.
	Retired() bool
	// Totals returns the log's figures at one moment.
	Totals() Totals
	// Latest returns the latest of an install's statements that have been folded, or nil. It never waits.
	Latest(id anchor.ID) *registry.Latest
	// Install returns an install's latest statement, or nil, and a checkpoint that holds it.
	Install(ctx context.Context, id anchor.ID) (*registry.Latest, *policy.Checkpoint, error)
	// Witness returns the status of one of the policy's witnesses.
	Witness(w *policy.Witness) cosign.Status
}

// Totals are a log's figures at one moment.
type Totals struct {
	// Latest is nil until the log has read a checkpoint.
	Latest *policy.Checkpoint
	// Leaves counts those that are folded.
	Leaves, Installs uint64
	HasQuorum        bool
}

// Config is what [New] needs.
type Config struct {
	Source Source
	// Policy is the one that the operator gave, and OwnPolicy today's with this log alone. [Pages.SetPolicy] replaces them.
	Policy, OwnPolicy *policy.Policy
	// NeedsToken says that the log takes a new install only with a token.
	NeedsToken bool
	// IsArchive says that the pages are served from a mirror of a log that has ended, which no witness cosigns any more.
	IsArchive bool
	// Verifier is the content of verify.html.
	Verifier []byte

	// Tiles and Derived are where past leaves are found. They are read with a place in the gate Reading.
	Tiles   *registry.Tiles
	Derived *derived.Files
	Reading limit.Gate

	Logger     *slog.Logger
	Complaints *complaint.Throttle
}

// Pages serves one log's pages. Each Serve method answers, or returns the error to refuse the request with.
type Pages struct {
	// Now is the clock by which the overview ages. A test may replace it.
	Now func() time.Time

	cfg    Config
	life   context.Context             // for reads whose result outlasts the request
	policy atomic.Pointer[shownPolicy] // takes the place of the two in cfg

	making     limit.Gate // has one place, and guards the rest
	overview   []byte     // as it was last made
	overviewAt time.Time
	overviewOf *shownPolicy
}

// New returns the pages of a log that runs until life ends.
func New(life context.Context, cfg Config) *Pages {
	p := &Pages{Now: time.Now, cfg: cfg, life: life, making: make(limit.Gate, 1)}
	p.SetPolicy(cfg.Policy, cfg.OwnPolicy)
	return p
}

// ServePolicy sends the policy that the log runs under.
func (p *Pages) ServePolicy(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
	return reply.Send(w, reply.TextPlain, reply.NoCache, []byte(p.policy.Load().public))
}

// ServeVerifier sends verify.html as it is in the source, so that the two can be compared.
// The page carries its own content security policy, but for the one rule that only a header can give.
func (p *Pages) ServeVerifier(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
	return reply.Send(w, reply.TextHTML, reply.NoCache, p.cfg.Verifier)
}
