package policy

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	// A note holds at most 100 signatures, so more witnesses could never all cosign.
	maxWitnesses = 64
	maxLogs      = 256
	maxGroups    = 256
)

var errNoQuorumLine = errors.New(`no quorum line; end the policy with "quorum NAME", naming a witness or a group`)

// Parse reads a policy file, or a history of policies. Its errors name the line.
func Parse(file []byte) (*Policy, error) {
	if len(file) > MaxHistorySize {
		return nil, fmt.Errorf("larger than %d bytes, so not a policy", MaxHistorySize)
	}
	text, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	var p *Policy
	headerLine := findHistoryHeader(lines)
	switch {
	case headerLine > 0:
		p, err = parseHistory(lines, headerLine)
	case len(file) > MaxSize:
		err = fmt.Errorf("larger than %d bytes, so not a policy", MaxSize)
	default:
		p, err = parsePolicy(lines)
	}
	if err != nil {
		return nil, err
	}
	p.Source = bytes.Clone(file)
	return p, nil
}

// findHistoryHeader returns the number of the first line that says anything, if that makes the file a history, and otherwise 0.
func findHistoryHeader(lines []string) int {
	for i, line := range lines {
		fields, err := splitLine(line)
		if slices.Equal(fields, []string{historyHeader}) {
			return i + 1
		}
		if err != nil || len(fields) > 0 {
			break
		}
	}
	return 0
}

func parsePolicy(lines []string) (*Policy, error) {
	ps := newParser()
	for _, line := range lines {
		ps.line++
		if err := ps.parseLine(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", ps.line, err)
		}
	}
	if ps.quorumLine == 0 {
		return nil, errNoQuorumLine
	}
	return ps.policy, nil
}

// A parser builds a policy line by line. It remembers line numbers so that an
// error about a repetition can point at the first occurrence.
type parser struct {
	policy     *Policy
	line       int // the number of the line being read
	quorumLine int // 0 until the quorum line has been read
	groups     int // how many have been read

	defined     map[string]*member // witnesses and groups, by name
	memberLines map[string]int     // by name, the line that put it in a group
	keyLines    map[string]int     // by role and public key, the line that has the key
}

func isControl(r rune) bool { return (r < ' ' && r != '\t') || r == 0x7f }

func newParser() *parser {
	return &parser{policy: &Policy{}, defined: map[string]*member{}, memberLines: map[string]int{}, keyLines: map[string]int{}}
}

// splitLine returns a line's fields, or none if it is a comment.
func splitLine(line string) ([]string, error) {
	control := strings.IndexFunc(line, isControl)
	if control >= 0 {
		return nil, fmt.Errorf("control character 0x%02x; save the policy as plain UTF-8 text with LF or CRLF line ends",
			line[control])
	}
	fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(fields) == 0 || startsComment(fields[0]) {
		return nil, nil
	}
	return fields, nil
}

func (ps *parser) parseLine(line string) error {
	fields, err := splitLine(line)
	if len(fields) == 0 {
		return err
	}
	err = ps.parseFields(fields[0], fields[1:])
	switch {
	case err == nil:
		return nil
	case slices.ContainsFunc(fields, startsComment):
		return fmt.Errorf("%w (a comment needs a line of its own)", err)
	case strings.Contains(line, "\u00a0"):
		return fmt.Errorf("%w (the line has a no-break space; retype it with plain spaces)", err)
	}
	return err
}

func startsComment(field string) bool { return field[0] == '#' }

func (ps *parser) parseFields(keyword string, args []string) error {
	switch keyword {
	case "log":
		return ps.log(args)
	case "witness":
		return ps.witness(args)
	case "group":
		return ps.group(args)
	case "quorum":
		return ps.quorum(args)
	}
	if strings.HasPrefix(keyword, "anchorlog/history/") {
		return fmt.Errorf("a history has to start with the line %q; if this one has a later version, upgrade anchorlog", historyHeader)
	}
	// The word is not quoted: a key file given by mistake must not be printed.
	return errors.New(`expected "log", "witness", "group" or "quorum" at the start of the line`)
}

func (ps *parser) log(args []string) error {
	if len(args) < 1 || len(args) > 2 {
		return errors.New(`expected "log VKEY [URL]"`)
	}
	key, public, err := parseLogKey(args[0])
	if err != nil {
		return err
	}
	if err := ps.claimKey("log", public); err != nil {
		return err
	}
	url, err := optionalURL(args[1:])
	if err != nil {
		return err
	}
	log := ps.policy.Log(key.Name())
	if log == nil {
		if len(ps.policy.Logs) == maxLogs {
			return fmt.Errorf("more than %d logs", maxLogs)
		}
		log = &Log{Origin: key.Name()}
		ps.policy.Logs = append(ps.policy.Logs, log)
	}
	if log.URL == "" {
		log.URL = url
	}
	log.Keys = append(log.Keys, key)
	return nil
}

func (ps *parser) witness(args []string) error {
	if len(args) < 2 || len(args) > 3 {
		return errors.New(`expected "witness NAME VKEY [URL]"`)
	}
	if len(ps.policy.Witnesses) == maxWitnesses {
		return fmt.Errorf("more than %d witnesses", maxWitnesses)
	}
	key, public, err := parseWitnessKey(args[1])
	if err != nil {
		return err
	}
	if err := ps.claimKey("witness", public); err != nil {
		return err
	}
	url, err := optionalURL(args[2:])
	if err != nil {
		return err
	}
	w := &Witness{Name: args[0], URL: url, Key: key}
	ps.policy.Witnesses = append(ps.policy.Witnesses, w)
	return ps.define(w.Name, &member{witness: w})
}

func (ps *parser) group(args []string) error {
	if len(args) < 3 {
		return errors.New(`expected "group NAME all|any|K MEMBER..."`)
	}
	ps.groups++
	if ps.groups > maxGroups {
		return fmt.Errorf("more than %d groups", maxGroups)
	}
	var members []*member
	for _, name := range args[2:] {
		m, err := ps.resolve(name)
		if err != nil {
			return err
		}
		if line, ok := ps.memberLines[name]; ok {
			return fmt.Errorf("%q is already a member on line %d; it would count twice", name, line)
		}
		ps.memberLines[name] = ps.line
		members = append(members, m)
	}
	threshold, err := parseThreshold(args[1], len(members))
	if err != nil {
		return err
	}
	return ps.define(args[0], &member{threshold: threshold, members: members})
}

// parseThreshold returns how many of a group's members have to cosign.
func parseThreshold(word string, members int) (int, error) {
	switch word {
	case "any":
		return 1, nil
	case "all":
		return members, nil
	}
	threshold, err := strconv.ParseUint(word, 10, 16)
	if err != nil || threshold < 1 || int(threshold) > members {
		return 0, fmt.Errorf(`threshold %.20q is not "all", "any" or a number from 1 to %d`, word, members)
	}
	return int(threshold), nil
}

func (ps *parser) quorum(args []string) error {
	if len(args) != 1 {
		return errors.New(`expected "quorum NAME"; for several witnesses, define a group and name that`)
	}
	if ps.quorumLine != 0 {
		return fmt.Errorf("a second quorum line; the first is line %d", ps.quorumLine)
	}
	ps.quorumLine = ps.line
	if args[0] == "none" {
		return nil
	}
	quorum, err := ps.resolve(args[0])
	if err != nil {
		return err
	}
	ps.policy.quorum = quorum
	return nil
}

// define gives a witness or a group the name by which later lines refer to it.
func (ps *parser) define(name string, m *member) error {
	if name == "none" || ps.defined[name] != nil {
		return fmt.Errorf("the name %.80q is taken", name)
	}
	ps.defined[name] = m
	return nil
}

func (ps *parser) resolve(name string) (*member, error) {
	if m, ok := ps.defined[name]; ok {
		return m, nil
	}
	return nil, fmt.Errorf("%.80q is not a witness or a group defined on an earlier line", name)
}

// claimKey refuses a public key that an earlier line has in the same role.
// One witness under two names could otherwise count twice towards a quorum.
func (ps *parser) claimKey(role string, public []byte) error {
	key := role + string(public)
	if line, ok := ps.keyLines[key]; ok {
		return fmt.Errorf("the %s on line %d has the same public key", role, line)
	}
	ps.keyLines[key] = ps.line
	return nil
}

func optionalURL(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	if startsComment(args[0]) {
		return "", errors.New("expected a URL after the key")
	}
	return strings.TrimRight(args[0], "/"), nil
}
