package pages

import (
	"context"
	"net/http"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

const (
	// OverviewLife is how long one overview serves everybody.
	OverviewLife = time.Second
	// overviewReadTimeout is half of what a request may take, so that the page still arrives if storage is slow.
	overviewReadTimeout = 5 * time.Second
	recentLeaves        = 10
)

// An overview is the page at the log's own URL.
type overview struct {
	frame
	// Trouble is why the log is not ready, if it is not.
	Trouble    string
	NeedsToken bool
	Policy     string
	Warnings   []string
	Witnesses  []witnessRow

	Installs, Statements, Leaves uint64
	// Cosigned is when the latest checkpoint had its quorum.
	Cosigned time.Time
	Growth   *chart
	Recent   []leafRow
	// Unreadable says that storage failed, so the page has no growth and no leaves.
	Unreadable bool
}

type witnessRow struct {
	Name, KeyName string
	Asked         bool // it has a URL
	Failing       bool
	Behind        uint64    // the number of leaves that it has not cosigned
	Seen          time.Time // when it last cosigned
}

type leafRow struct {
	Index uint64
	Time  time.Time
	// Statement is nil for an epoch, whose checkpoint has EpochSize leaves.
	Statement *anchor.Statement
	Epoch     bool
	EpochSize uint64
}

// ServeOverview sends the page at the log's own URL.
func (p *Pages) ServeOverview(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	var page []byte
	err := p.making.Do(ctx, func() error {
		if p.Now().Sub(p.overviewAt) > OverviewLife {
			fresh, err := render("overview.tmpl", p.newOverview(r))
			if err != nil {
				return err
			}
			p.overview = fresh
			p.overviewAt = p.Now()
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
func (p *Pages) newOverview(r *http.Request) *overview {
	o := &overview{
		frame:      p.frame(r, ""),
		NeedsToken: p.cfg.NeedsToken,
		Policy:     p.publicPolicy,
		Warnings:   p.cfg.OwnPolicy.Warnings(),
	}
	if err := p.cfg.Source.Ready(); err != nil {
		o.Trouble = err.Error()
	}
	latest, leaves, installs := p.cfg.Source.Totals()
	o.Leaves = leaves
	o.Installs = installs
	o.Witnesses = p.witnessRows(leaves)
	if latest == nil || leaves == 0 {
		return o
	}
	o.Cosigned, _ = latest.Time()

	// Others will get this page too, so it must not fail because this visitor leaves.
	ctx, cancel := context.WithTimeout(p.life, overviewReadTimeout)
	defer cancel()
	if err := p.read(ctx, latest, o.fill); err != nil {
		o.Unreadable = true
		if p.cfg.Complaints.Due() {
			p.cfg.Logger.Warn("cannot read the leaves for the log's web page", "cause", err)
		}
	}
	return o
}

func (p *Pages) witnessRows(leaves uint64) []witnessRow {
	var rows []witnessRow
	for _, w := range p.cfg.OwnPolicy.Witnesses {
		status := p.cfg.Source.Witness(w)
		rows = append(rows, witnessRow{
			Name:    w.Name,
			KeyName: w.Key.Name(),
			Asked:   status.Asked,
			Failing: status.Failing,
			Behind:  leaves - min(leaves, status.Cosigned),
			Seen:    status.LastSeen,
		})
	}
	return rows
}

// fill adds the figures that have to be read from storage.
func (o *overview) fill(past *reader) error {
	last, err := past.derived.Link(o.Leaves - 1)
	if err != nil {
		return err
	}
	epochs := uint64(last.Epochs)
	o.Statements = o.Leaves - epochs
	for back := range min(recentLeaves, o.Leaves) {
		row, err := past.leafRow(o.Leaves - 1 - back)
		if err != nil {
			return err
		}
		o.Recent = append(o.Recent, row)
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

func (r *reader) leafRow(index uint64) (leafRow, error) {
	leaf, err := r.leaves.Leaf(index)
	if err != nil {
		return leafRow{}, err
	}
	row := leafRow{Index: index}
	_, head, err := anchor.ParseEpoch(leaf)
	if err == nil {
		row.Epoch = true
		row.EpochSize = head.Size
	} else {
		row.Statement, _ = anchor.ParseStatement(leaf) // the page calls anything else unknown
	}
	row.Time, err = r.leafTime(index)
	return row, err
}

// statementsAtEpoch returns how many statements the checkpoint in the log's nth epoch held, and when.
func (r *reader) statementsAtEpoch(n uint64) (point, error) {
	epoch, err := r.derived.Epoch(n)
	if err != nil {
		return point{}, err
	}
	var statements uint64
	// An epoch that claims a checkpoint from after itself is not believed.
	size := min(epoch.CheckpointSize, epoch.Index)
	if size > 0 {
		last, err := r.derived.Link(size - 1)
		if err != nil {
			return point{}, err
		}
		statements = size - uint64(last.Epochs)
	}
	cosigned, err := r.epochTime(epoch.Index)
	return point{cosigned, statements}, err
}
