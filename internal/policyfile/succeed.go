package policyfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// maxClockLead is how far a witness's clock may be ahead of ours, and still move the time of the replacement.
const maxClockLead = 10 * time.Minute

var (
	// ErrUnsettled means that a log's pin could not be established, though the call was right.
	ErrUnsettled = errors.New("cannot be pinned")
	// ErrTwoHistories means that a log has signed trees of which neither starts with the other.
	ErrTwoHistories = errors.New("has shown two histories")
)

// A Change is the replacement of a policy by another.
type Change struct {
	// Old is a policy or a history, and New a policy.
	Old, New *policy.Policy
	// Mirrors has folders or URLs, among which is a copy of each log that leaves.
	Mirrors []string
	// Archives has the URLs at which logs that leave will be served. Each is ORIGIN=URL or, if only one leaves, a URL.
	Archives []string
	// Unconfirmed ends a log although it still takes statements, or may have gone further than its mirror.
	Unconfirmed bool
	// LastCosigned reads a log's checkpoint from a witness's folder, whose format only the witness knows.
	LastCosigned func(dir, origin string) ([]byte, error)
	// HTTP and Progress may be nil.
	HTTP     *http.Client
	Progress func(done, total int64)
}

// A Succession is a new history. Its file is History.Source.
type Succession struct {
	History  *policy.Policy
	Warnings []string
}

// A pinner does the work of one change.
type pinner struct {
	Change
	// old is the policy that is being replaced, without any before it.
	old      *policy.Policy
	warnings []string
}

// A pinned is a log's state at the change.
type pinned struct {
	checkpoint *policy.Checkpoint
	// end is nil for a log that stays.
	end *policy.End
}

// Succeed makes the history in which c.New follows c.Old.
func Succeed(ctx context.Context, c Change) (*Succession, error) {
	p := &pinner{Change: c, old: c.Old.Today()}
	if err := p.checkPolicies(); err != nil {
		return nil, err
	}
	leaving := slices.DeleteFunc(slices.Clone(p.old.Logs), func(log *policy.Log) bool { return c.New.Log(log.Origin) != nil })
	archives, err := archivesOf(leaving, c.Archives)
	if err != nil {
		return nil, err
	}
	mirrors, err := p.findMirrors(ctx, leaving)
	if err != nil {
		return nil, err
	}
	var pins []pinned
	for _, log := range p.old.Logs {
		var pin pinned
		if slices.Contains(leaving, log) {
			pin, err = p.pinLeaving(ctx, log, mirrors[log.Origin])
		} else {
			pin, err = p.pinStaying(ctx, log)
		}
		if err != nil {
			return nil, fmt.Errorf("the log %s %w", log.Origin, err)
		}
		pins = append(pins, pin)
	}
	replaced, err := p.replacementTime(pins, time.Now())
	if err != nil {
		return nil, err
	}
	history, err := policy.Parse(historyText(c.Old, c.New, replaced, pins, archives))
	if err != nil {
		return nil, fmt.Errorf("the new history would be refused: %w", err)
	}
	return &Succession{History: history, Warnings: p.warnings}, nil
}

func (p *pinner) warnf(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// unsettled makes an error that reads on from "the log ORIGIN".
func unsettled(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnsettled, fmt.Errorf(format, args...))
}

func (p *pinner) checkPolicies() error {
	if len(p.New.Earlier) > 0 {
		return errors.New("the new policy is a history; name the old policy or history first, and then the new policy alone")
	}
	if bytes.Equal(bytes.TrimSpace(plainText(p.old)), bytes.TrimSpace(plainText(p.New))) {
		return errors.New("the new policy is the one in force already, so there is nothing to replace")
	}
	for _, log := range p.Old.Logs {
		if log.End != nil && p.New.Log(log.Origin) != nil {
			return fmt.Errorf("the log %s has ended, and cannot come back; take it out of the new policy", log.Origin)
		}
	}
	return nil
}

// archivesOf returns the archives' URLs by origin.
func archivesOf(leaving []*policy.Log, given []string) (map[string]string, error) {
	archives := map[string]string{}
	for _, value := range given {
		i := slices.IndexFunc(leaving, func(log *policy.Log) bool { return strings.HasPrefix(value, log.Origin+"=") })
		if i < 0 && len(leaving) != 1 {
			return nil, fmt.Errorf("an archive has to be ORIGIN=URL for a log that leaves the policy, and %d leave", len(leaving))
		}
		origin := leaving[max(i, 0)].Origin
		address := strings.TrimPrefix(value, origin+"=")
		if !isPublicURL(address) {
			return nil, fmt.Errorf("the archive of %s has to be an http(s) URL with no password, space or query", origin)
		}
		if archives[origin] != "" {
			return nil, fmt.Errorf("the log %s can have only one archive", origin)
		}
		archives[origin] = strings.TrimRight(address, "/")
	}
	return archives, nil
}

// earlierPins returns the pins that the old history has for a log.
func (p *pinner) earlierPins(origin string) []policy.Head {
	var pins []policy.Head
	for _, earlier := range p.Old.Earlier {
		if pin, ok := earlier.Pins[origin]; ok {
			pins = append(pins, pin)
		}
	}
	return pins
}

// replacementTime is now, or later if a witness's clock is a little ahead: a cosignature from after
// the replacement would not count. It does not follow a clock that is far off, since the old keys
// can vouch for any time until then.
func (p *pinner) replacementTime(pins []pinned, now time.Time) (time.Time, error) {
	replaced := now.Truncate(time.Second)
	if len(p.Old.Earlier) > 0 && p.Old.Earlier[0].Replaced.After(replaced) {
		replaced = p.Old.Earlier[0].Replaced
	}
	limit := now.Add(maxClockLead)
	for _, pin := range pins {
		witnessed, _ := pin.checkpoint.Time()
		if witnessed.After(limit) {
			return time.Time{}, fmt.Errorf("the log %s %w", pin.checkpoint.Origin, unsettled(
				"its checkpoint was cosigned at %s; check this machine's clock, which says %s", display.Time(witnessed), display.Time(now)))
		}
		for _, s := range pin.checkpoint.Cosignatures {
			switch {
			case s.Time.After(limit):
				p.warnf("the clock of the witness %s is far ahead, at %s, so its latest cosignatures will not count",
					s.Witness.Name, display.Time(s.Time))
			case s.Time.After(replaced):
				replaced = s.Time
			}
		}
	}
	return replaced.UTC(), nil
}

// findMirrors returns the copies of each log that leaves, by origin.
func (p *pinner) findMirrors(ctx context.Context, leaving []*policy.Log) (map[string][]mirror, error) {
	mirrors := map[string][]mirror{}
	for _, place := range p.Mirrors {
		if len(leaving) == 0 {
			return nil, errors.New("a mirror is for a log that leaves, but the new policy has every log of the old one")
		}
		var failures []error
		for _, log := range leaving {
			m, err := p.openMirror(ctx, place, log)
			if err != nil {
				failures = append(failures, err)
				continue
			}
			mirrors[log.Origin] = append(mirrors[log.Origin], m)
		}
		if len(failures) == len(leaving) {
			return nil, errors.Join(failures...)
		}
	}
	for _, log := range leaving {
		if len(mirrors[log.Origin]) == 0 {
			return nil, remedy.Errorf(remedy.LogDropped,
				"the new policy lacks the log %s, and without a pin what was anchored there would go unchecked", log.Origin)
		}
	}
	return mirrors, nil
}
