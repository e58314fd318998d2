// Package pages makes a log's web pages. They are for people, and prove nothing.
//
// overview.go is the page at the log's own URL, and install.go that of one install. Both get
// their figures from a reader (reader.go) and draw a chart (chart.go). render.go fills in the
// templates under web/, and policy.go prepares the policy that visitors can download.
//
// One page is made at a time, from a fixed number of reads, whatever the size of the log.
package pages

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

const (
	// cachedEpochTimes take well under a megabyte.
	cachedEpochTimes = 4096
	// maxEchoed bounds how much of a wrong search is put back in the search box.
	maxEchoed = 100
)

// A Source tells the pages how a log stands now.
type Source interface {
	// Ready returns nil if the log takes statements, and otherwise says why not.
	Ready() error
	// Totals returns the latest checkpoint, or nil, with the numbers of folded leaves and of installs.
	Totals() (latest *policy.Checkpoint, leaves, installs uint64)
	// Install returns an install's latest statement, or nil, and a checkpoint that holds it.
	Install(ctx context.Context, id anchor.ID) (*registry.Latest, *policy.Checkpoint, error)
	// Witness returns the status of one of the policy's witnesses.
	Witness(w *policy.Witness) cosign.Status
}

// Config is what [New] needs.
type Config struct {
	Source Source
	// Policy is the one that the operator gave, and OwnPolicy the same with this log alone.
	Policy, OwnPolicy *policy.Policy
	// NeedsToken says that the log takes a new install only with a token.
	NeedsToken bool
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

	cfg          Config
	life         context.Context // for reads whose result outlasts the request
	publicPolicy string
	epochTimes   *lru.Cache[uint64, time.Time] // by the epoch's index

	making     limit.Gate // has one place, and guards the rest
	overview   []byte     // as it was last made
	overviewAt time.Time
}

// New returns the pages of a log that runs until life ends.
func New(life context.Context, cfg Config) *Pages {
	epochTimes, _ := lru.New[uint64, time.Time](cachedEpochTimes) // fails only for a size below 1
	return &Pages{
		Now:          time.Now,
		cfg:          cfg,
		life:         life,
		publicPolicy: publicPolicy(cfg.Policy.Source),
		epochTimes:   epochTimes,
		making:       make(limit.Gate, 1),
	}
}

// ServePolicy sends the policy that the log runs under.
func (p *Pages) ServePolicy(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
	return reply.Send(w, reply.TextPlain, reply.NoCache, []byte(p.publicPolicy))
}

// ServeVerifier sends verify.html as it is in the source, so that the two can be compared.
// The page carries its own content security policy, but for the one rule that only a header can give.
func (p *Pages) ServeVerifier(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
	return reply.Send(w, reply.TextHTML, reply.NoCache, p.cfg.Verifier)
}

// A problemPage tells a person what a problem document tells a program.
type problemPage struct {
	frame
	Detail string
	// Others are the policy's other logs, where an unknown install may be.
	Others []otherLog
}

type otherLog struct{ Origin, URL string }

// explain shows a wrong request as a page. It passes on other errors, which must stay cheap to refuse.
func (p *Pages) explain(w http.ResponseWriter, r *http.Request, typed string, err error) error {
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok || problem.Status >= http.StatusInternalServerError {
		return err
	}
	data := problemPage{frame: p.frame(r, "That cannot be looked up"), Detail: problem.Detail}
	data.Typed = typed[:min(len(typed), maxEchoed)]
	if problem.Status == http.StatusNotFound {
		data.Title = "No such install here"
		for _, other := range p.cfg.Policy.Logs {
			address := publicURL(other.URL)
			if other.Origin != data.Origin && address != "" {
				data.Others = append(data.Others, otherLog{other.Origin, address})
			}
		}
	}
	page, err := render("problem.tmpl", data)
	if err != nil {
		return err
	}
	return sendPage(w, problem.Status, page)
}
