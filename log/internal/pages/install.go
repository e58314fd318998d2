package pages

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// AnchorsPerPage is the number of statements that an install's page lists.
const AnchorsPerPage = 20

// An installPage shows an install's accepted statements, newest first.
type installPage struct {
	frame
	ID     anchor.ID
	Closed bool
	// Latest's Number is how many statements there are.
	First, Latest anchorRow
	Growth        *chart
	Rows          []anchorRow
	// Record is the one that was asked for, if any. The first row covers it, unless it is not anchored.
	Record uint64
	// Newer and Older are the numbers of the statements that open the pages on either side, or 0.
	Newer, Older uint64
}

// An anchorRow is one statement.
type anchorRow struct {
	receiptLink
	Number  uint64 // counts the install's statements from 1; only an install's page sets it
	Records uint64 // how many it covers
	Added   uint64 // how many of those the statement before did not
}

func (r *reader) anchorRow(link derived.Link) (anchorRow, error) {
	before, err := r.derived.Previous(link)
	if err != nil {
		return anchorRow{}, err
	}
	receipt, err := r.receiptLink(link.Index)
	return anchorRow{receiptLink: receipt, Records: link.Seq, Added: link.Seq - before.Seq}, err
}

// point has no time for a statement that was redated, since the chart would show old records as new.
func (a anchorRow) point() point {
	if a.Redated() {
		return point{value: a.Records}
	}
	return point{a.Time, a.Records}
}

// FirstAdded is the first record that the statement before did not cover.
func (a anchorRow) FirstAdded() uint64 { return a.Records - a.Added + 1 }

// Redated reports whether a listed statement has a later time than it first had.
func (p *installPage) Redated() bool { return slices.ContainsFunc(p.Rows, anchorRow.Redated) }

// ServeInstall sends the page of the install whose id is in the path.
func (p *Pages) ServeInstall(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	id, err := anchor.ParseID(r.PathValue("id"))
	if err != nil {
		// A link in a message easily takes in a quote, a full stop or a slash.
		return p.search(w, r, r.PathValue("id"), r.URL.RawQuery)
	}
	page, err := p.makeInstallPage(ctx, r, id)
	if err != nil {
		return p.explain(w, r, id.String(), err)
	}
	return sendPage(w, http.StatusOK, page)
}

func (p *Pages) makeInstallPage(ctx context.Context, r *http.Request, id anchor.ID) ([]byte, error) {
	record, err := typedNumber(r, "record", 0)
	if err != nil {
		return nil, err
	}
	top, err := typedNumber(r, "statement", math.MaxUint64)
	if err != nil {
		return nil, err
	}
	latest, checkpoint, err := p.cfg.Source.Install(ctx, id)
	if err != nil {
		return nil, err
	}
	if latest == nil {
		return nil, reply.NotFound("this log has no statement from that install")
	}
	data := &installPage{frame: p.frame(r, "Install "+id.String()[:12]), ID: id, Closed: latest.Closed, Record: record}

	var page []byte
	err = p.making.Do(ctx, func() error {
		err := p.read(ctx, checkpoint, func(past *reader) error { return data.fill(past, latest.Index, top) })
		if err != nil {
			return err
		}
		page, err = render("install.tmpl", data)
		return err
	})
	return page, err
}

// typedNumber reads a number from 1 up, also with the commas that these pages print.
func typedNumber(r *http.Request, name string, absent uint64) (uint64, error) {
	typed := strings.ReplaceAll(strings.TrimSpace(r.URL.Query().Get(name)), ",", "")
	if typed == "" {
		return absent, nil
	}
	n, err := strconv.ParseUint(typed, 10, 63)
	if err != nil || n == 0 {
		return 0, reply.Malformed("a %s's number is a whole number from 1 up", name)
	}
	return n, nil
}

// fill lists the statements from number top back, or from the one that covers p.Record.
func (p *installPage) fill(past *reader, latestIndex, top uint64) error {
	s, err := readSeries(past, latestIndex)
	if err != nil {
		return err
	}
	if p.Record > 0 {
		top, err = s.firstCovering(p.Record)
		if err != nil {
			return err
		}
	}
	top = min(top, s.length)
	if top < s.length {
		p.Newer = min(top+AnchorsPerPage, s.length)
	}
	p.Older = top - min(top, AnchorsPerPage)

	p.First, err = s.row(1)
	if err != nil {
		return err
	}
	p.Latest, err = s.row(s.length)
	if err != nil {
		return err
	}
	for number := top; number > p.Older; number-- {
		row, err := s.row(number)
		if err != nil {
			return err
		}
		p.Rows = append(p.Rows, row)
	}
	var points []point
	for _, position := range sample(s.length) {
		row, err := s.row(position + 1)
		if err != nil {
			return err
		}
		points = append(points, row.point())
	}
	p.Growth = newChart("record", append(points, p.Latest.point()))
	return nil
}

// A series is one install's accepted statements, numbered from 1.
type series struct {
	*reader
	last   derived.Link
	length uint64
}

func readSeries(past *reader, latestIndex uint64) (series, error) {
	last, err := past.derived.Link(latestIndex)
	if err != nil {
		return series{}, err
	}
	_, earlier, err := past.derived.Rewind(last, func(derived.Link, uint64) bool { return true })
	return series{reader: past, last: last, length: earlier + 1}, err
}

// firstCovering returns the number of the first statement that covers a record, or else that of the last.
func (s series) firstCovering(record uint64) (uint64, error) {
	_, distance, err := s.derived.Rewind(s.last, func(k derived.Link, _ uint64) bool { return k.Seq >= record })
	return s.length - distance, err
}

func (s series) row(number uint64) (anchorRow, error) {
	link, err := s.derived.Back(s.last, s.length-number)
	if err != nil {
		return anchorRow{}, err
	}
	row, err := s.anchorRow(link)
	row.Number = number
	return row, err
}
