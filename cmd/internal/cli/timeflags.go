package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Every flag reads times and durations by the grammar in this file. The browser
// has the same one, and both are tested on docs/spec/typed-times.json.

var (
	// typedTime matches a date, and optionally a time of day and a zone, in upper case.
	// ISO 8601 allows the dashes and colons to be left out.
	typedTime = regexp.MustCompile(`^(\d{4})-?(\d\d)-?(\d\d)` + `(?:[T ](\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?)?` +
		` ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?(?: UTC)?)?$`)
	// leadingDays matches the days that a duration may start with.
	leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d`)

	errDuration = errors.New("expected a duration such as 30s, 1h30m or 30d")
	errTime     = errors.New(`not a time such as 2026-03-02T16:05:00+02:00 or "2026-03-02 14:05 UTC", ` +
		"a date in UTC such as 2026-03-02, or a duration before now such as 36h or 30d")
)

// parseDuration reads what [time.ParseDuration] does, and days. It refuses a negative one.
func parseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	var days time.Duration
	match := leadingDays.FindStringSubmatch(text)
	if match != nil {
		hours, err := time.ParseDuration(match[1] + "h")
		if err != nil || hours > math.MaxInt64/24 {
			return 0, errDuration
		}
		days = 24 * hours
		text = "0s" + text[len(match[0]):]
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || rest > math.MaxInt64-days {
		return 0, errDuration
	}
	return days + rest, nil
}

// parseTime reads a time, a date, or a duration before now.
func parseTime(text string, now time.Time) (time.Time, error) {
	ago, err := parseDuration(text)
	if err == nil {
		return Before(now, ago), nil
	}
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	match := typedTime.FindStringSubmatch(text)
	if match == nil {
		return time.Time{}, errTime
	}
	year, month, day := match[1], match[2], match[3]
	hour, minute, second := match[4], match[5], match[6]
	zone := match[7]
	// A time of day without a zone is refused. People mean their own zone by it, servers
	// mean UTC, and a few hours can decide a verdict.
	if hour != "" && zone == "" {
		return time.Time{}, fmt.Errorf(`expected a time with a zone, such as "%s UTC" or "%[1]s +02:00"`, text)
	}
	clock := cmp.Or(hour, "00") + ":" + cmp.Or(minute, "00") + ":" + cmp.Or(second, "00")
	t, err := time.Parse("20060102 15:04:05 -0700", year+month+day+" "+clock+" "+offsetOf(zone))
	// The zero time means that a flag was not given, and no witness or record is older than 1970.
	if err != nil || t.Unix() < 0 {
		return time.Time{}, errTime
	}
	return t, nil
}

// offsetOf writes a zone that typedTime matched as a sign and four digits.
func offsetOf(zone string) string {
	if !strings.ContainsAny(zone, "+-") {
		return "+0000"
	}
	digits := strings.ReplaceAll(strings.TrimSuffix(zone, " UTC"), ":", "")
	return (digits + "00")[:len("+0000")]
}

// Before counts back from the last whole second, since witnesses' times are whole seconds.
func Before(now time.Time, ago time.Duration) time.Time { return now.Truncate(time.Second).Add(-ago) }

// A durationFlag is read by parseDuration.
type durationFlag struct{ d *time.Duration }

// DurationValue returns a flag's value that stores a duration such as "90s" or "30d" in d.
func DurationValue(d *time.Duration) pflag.Value { return durationFlag{d} }

// AddDurationFlag gives cmd a flag with a [DurationValue] and a default.
func AddDurationFlag(cmd *cobra.Command, d *time.Duration, name string, byDefault time.Duration, usage string) {
	*d = byDefault
	cmd.Flags().Var(durationFlag{d}, name, usage)
}

func (durationFlag) Type() string { return "DURATION" }

func (f durationFlag) String() string {
	if f.d == nil || *f.d == 0 {
		return ""
	}
	return f.d.String()
}

func (f durationFlag) Set(text string) (err error) {
	*f.d, err = parseDuration(text)
	return err
}

// A timeFlag is read by parseTime.
type timeFlag struct{ t *time.Time }

// TimeValue returns a flag's value that stores a time, a date or a duration before now in t.
func TimeValue(t *time.Time) pflag.Value { return timeFlag{t} }

func (timeFlag) Type() string   { return "TIME" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) (err error) {
	*f.t, err = parseTime(text, time.Now())
	return err
}

// A filterTimeFlag also takes the empty text, for no limit.
type filterTimeFlag struct{ timeFlag }

// OptionalTimeValue is a [TimeValue] that stores the zero time for the empty text.
func OptionalTimeValue(t *time.Time) pflag.Value { return filterTimeFlag{timeFlag{t}} }

func (f filterTimeFlag) Set(text string) error {
	if text == "" {
		*f.t = time.Time{}
		return nil
	}
	return f.timeFlag.Set(text)
}
