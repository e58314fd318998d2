package pages

import (
	"context"
	"net/http"
	"slices"
	"time"
)

const (
	// OverviewLife is how long one overview serves everybody.
	OverviewLife = time.Second
	// overviewReadTimeout is half of what a request may take, so that the page still arrives if storage is slow.
	overviewReadTimeout = 5 * time.Second
)

// An overview is the page at the log's own URL.
type overview struct {
	frame
	// Trouble is why the log is not ready, if it is not.
	Trouble    string
	NeedsToken bool
	Policy     string
	Warnings   []string
	Quorum     quorumPanel

	Installs, Statements, Leaves uint64
	// Cosigned is when the latest checkpoint had its quorum.
	Cosigned time.Time
	Growth   *chart
	Recent   []recentRow
	// Unreadable says that storage failed, so the page has no growth and no statements.
	Unreadable bool
}

// ServeOverview sends the page at the log's own URL.
func (p *Pages) ServeOverview(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	var page []byte
	err := p.making.Do(ctx, func() error {
		shown := p.policy.Load()
		if p.Now().Sub(p.overviewAt) > OverviewLife || p.overviewOf != shown {
			fresh, err := render("overview.tmpl", p.newOverview(r, shown))
			if err != nil {
				return err
			}
			p.overview = fresh
			p.overviewAt = p.Now()
			p.overviewOf = shown
		}
		page = p.overview
		return nil
	})
	if err != nil {
		return err
	}
	return sendPage(w, http.StatusOK, page)
}

// newOverview does not fail: the page is needed most when the log is in trouble.
func (p *Pages) newOverview(r *http.Request, shown *shownPolicy) *overview {
	o := &overview{
		frame:      p.frame(r, ""),
		NeedsToken: p.cfg.NeedsToken,
		Policy:     shown.public,
		Warnings:   shown.own.Warnings(),
	}
	if err := p.cfg.Source.Ready(); err != nil {
		o.Trouble = err.Error()
	}
	now := p.cfg.Source.Totals()
	o.Leaves = now.Leaves
	o.Installs = now.Installs
	o.Quorum = newQuorumPanel(shown.own, now, p.cfg.Source.Witness)
	if now.Latest == nil || now.Leaves == 0 {
		return o
	}
	o.Cosigned, _ = now.Latest.Time()

	// Others will get this page too, so it must not fail because this visitor leaves.
	ctx, cancel := context.WithTimeout(p.life, overviewReadTimeout)
	defer cancel()
	err := p.read(ctx, now.Latest, func(past *reader) error { return o.fill(past, p.cfg.Source) })
	if err != nil {
		o.Unreadable = true
		if p.cfg.Complaints.Due() {
			p.cfg.Logger.Warn("cannot read the leaves for the log's web page", "cause", err)
		}
	}
	return o
}

// fill adds the figures that have to be read from storage.
func (o *overview) fill(past *reader, source Source) error {
	last, err := past.derived.Link(o.Leaves - 1)
	if err != nil {
		return err
	}
	epochs := uint64(last.Epochs)
	o.Statements, err = past.derived.Statements(o.Leaves)
	if err != nil {
		return err
	}
	o.Recent, err = past.recent(o.Statements, o.Leaves, source.Latest)
	if err != nil {
		return err
	}
	var points []point
	for _, n := range sample(epochs) {
		p, err := past.statementsAtEpoch(n)
		if err != nil {
			return err
		}
		points = append(points, p)
	}
	o.Growth = newChart("statement", append(points, point{o.Cosigned, o.Statements}))
	return nil
}

// Redated reports whether a listed statement has a later time than it first had.
func (o *overview) Redated() bool {
	return slices.ContainsFunc(o.Recent, func(row recentRow) bool { return row.Redated() })
}

// statementsAtEpoch returns how many statements the checkpoint in the log's nth epoch held, and when.
func (r *reader) statementsAtEpoch(n uint64) (point, error) {
	epoch, err := r.derived.Epoch(n)
	if err != nil {
		return point{}, err
	}
	// An epoch that claims a checkpoint from after itself is not believed.
	statements, err := r.derived.Statements(min(epoch.CheckpointSize, epoch.Index))
	if err != nil {
		return point{}, err
	}
	judged, err := r.judgeEpoch(epoch.Index)
	return point{judged.Time, statements}, err
}
