package policy

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	// MaxHistorySize is the size of the largest history, in bytes, and so of any file that [Parse] takes.
	MaxHistorySize = 16 << 20

	historyHeader  = "anchorlog/history/v1"
	maxEarlier     = 64
	replacedLayout = "2006-01-02T15:04:05Z"
)

// A historyParser reads the lines that only a history has, and hands the others to the parser of the part that they are in.
type historyParser struct {
	// parts has today's policy, and then each earlier one.
	parts []*historyPart
	// ends has the logs that have ended, in the order of their lines.
	ends []*endLine
}

type historyPart struct {
	*parser
	firstLine int
	// earlier is nil for today's policy.
	earlier *Earlier
	ends    map[string]*endLine
}

// An endLine is an End whose checkpoint can be verified only once its part has been read.
type endLine struct {
	*End
	origin     string
	checkpoint []byte
	line       int
	part       *historyPart
}

// parseHistory takes the lines of a file, of which the one numbered headerLine is a history's header.
func parseHistory(lines []string, headerLine int) (*Policy, error) {
	h := &historyParser{}
	h.startPart(headerLine, nil)
	for i := headerLine; i < len(lines); i++ {
		if err := h.parseLine(i+1, lines[i]); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return h.finish()
}

func (h *historyParser) startPart(line int, earlier *Earlier) {
	part := &historyPart{parser: newParser(), firstLine: line, earlier: earlier, ends: map[string]*endLine{}}
	if earlier != nil {
		earlier.Policy = part.policy
	}
	h.parts = append(h.parts, part)
}

func (h *historyParser) parseLine(number int, line string) error {
	part := h.parts[len(h.parts)-1]
	part.line = number
	fields, err := splitLine(line)
	if err != nil {
		return err
	}
	keyword := ""
	if len(fields) > 0 {
		keyword = fields[0]
	}
	switch keyword {
	case "earlier":
		return h.earlier(number, fields[1:])
	case "pin":
		return part.pin(fields[1:])
	case "end":
		return h.end(part, fields[1:])
	case "late":
		return part.late(fields[1:])
	}
	part.policy.Source = append(append(part.policy.Source, line...), '\n')
	return part.parseLine(line)
}

func (h *historyParser) earlier(line int, args []string) error {
	if len(h.parts) > maxEarlier {
		return fmt.Errorf("more than %d earlier policies", maxEarlier)
	}
	errForm := errors.New(`expected "earlier TIME", with a time such as 2026-03-02T14:05:00Z`)
	if len(args) != 1 {
		return errForm
	}
	replaced, err := time.Parse(replacedLayout, args[0])
	if err != nil || replaced.Format(replacedLayout) != args[0] {
		return errForm
	}
	h.startPart(line, &Earlier{Replaced: replaced, Pins: map[string]Head{}})
	return nil
}

func (part *historyPart) pin(args []string) error {
	errForm := errors.New(`expected "pin ORIGIN SIZE ROOT"`)
	if len(args) != 3 {
		return errForm
	}
	pin, err := ParseHead([]byte(args[0] + "\n" + args[1] + "\n" + args[2] + "\n"))
	switch {
	case err != nil:
		return errForm
	case part.earlier == nil:
		return errors.New("only an earlier policy has pins")
	case part.policy.Log(pin.Origin) == nil:
		return fmt.Errorf("no log line of this policy, before this line, has the origin %.200q", pin.Origin)
	}
	if _, ok := part.earlier.Pins[pin.Origin]; ok {
		return fmt.Errorf("a second pin for the log %s", pin.Origin)
	}
	part.earlier.Pins[pin.Origin] = pin
	return nil
}

func (h *historyParser) end(part *historyPart, args []string) error {
	unconfirmed := len(args) == 5 && args[4] == "unconfirmed"
	errForm := errors.New(`expected "end ORIGIN INDEX HASH CHECKPOINT [unconfirmed]"`)
	if len(args) != 4 && !unconfirmed {
		return errForm
	}
	origin := args[0]
	index, err := part.indexWithinPin(origin, args[1])
	if err != nil {
		return err
	}
	hash, isHash := parseExactBase64(args[2])
	checkpoint, isBase64 := parseExactBase64(args[3])
	if !isHash || len(hash) != tlog.HashSize || !isBase64 {
		return errForm
	}
	if part.ends[origin] != nil {
		return fmt.Errorf("a second end for the log %s", origin)
	}
	end := &End{EpochIndex: index, EpochHash: tlog.Hash(hash), Late: map[[32]byte]LateStatement{}, Unconfirmed: unconfirmed}
	part.ends[origin] = &endLine{End: end, origin: origin, checkpoint: checkpoint, line: part.line, part: part}
	h.ends = append(h.ends, part.ends[origin])
	return nil
}

func (part *historyPart) late(args []string) error {
	errForm := errors.New(`expected "late ORIGIN ID INDEX STATEMENT"`)
	if len(args) != 4 {
		return errForm
	}
	end := part.ends[args[0]]
	if end == nil {
		return fmt.Errorf("no end line of this policy, before this line, has the origin %.200q", args[0])
	}
	index, err := part.indexWithinPin(args[0], args[2])
	if err != nil {
		return err
	}
	id, err := hex.DecodeString(args[1])
	leaf, isBase64 := parseExactBase64(args[3])
	if err != nil || len(id) != len([32]byte{}) || hex.EncodeToString(id) != args[1] || !isBase64 {
		return errForm
	}
	if _, ok := end.Late[[32]byte(id)]; ok {
		return fmt.Errorf("a second late statement of the install %s", args[1])
	}
	end.Late[[32]byte(id)] = LateStatement{Index: index, Leaf: leaf}
	return nil
}

func (part *historyPart) indexWithinPin(origin, text string) (uint64, error) {
	var pin Head
	if part.earlier != nil {
		pin = part.earlier.Pins[origin]
	}
	if pin.Origin == "" {
		return 0, fmt.Errorf("no pin line of this policy, before this line, has the origin %.200q", origin)
	}
	index, err := strconv.ParseUint(text, 10, 64)
	if err != nil || strconv.FormatUint(index, 10) != text || index >= pin.Size {
		return 0, fmt.Errorf("%.30q is not an index below the pin's size, %d", text, pin.Size)
	}
	return index, nil
}

func parseExactBase64(text string) ([]byte, bool) {
	data, err := base64.StdEncoding.Strict().DecodeString(text)
	return data, err == nil
}

// finish checks the parts against each other, and joins them.
func (h *historyParser) finish() (*Policy, error) {
	today := h.parts[0].policy
	history := &Policy{Logs: slices.Clone(today.Logs), Witnesses: today.Witnesses, quorum: today.quorum, today: today}
	for i, part := range h.parts {
		if err := h.checkPart(i); err != nil {
			return nil, fmt.Errorf("the policy that starts at line %d: %w", part.firstLine, err)
		}
		if part.earlier != nil {
			part.earlier.Number = len(h.parts) - i
			history.Earlier = append(history.Earlier, part.earlier)
		}
	}
	for _, end := range h.ends {
		ended := *end.part.policy.Log(end.origin)
		ended.End = end.End
		history.Logs = append(history.Logs, &ended)

		last, err := end.part.policy.Verify(end.checkpoint)
		if err != nil {
			return nil, fmt.Errorf("line %d: the last checkpoint of %s: %v", end.line, end.origin, err) //nolint:errorlint // the file is at fault
		}
		if last.Head != end.part.earlier.Pins[end.origin] {
			return nil, fmt.Errorf("line %d: the last checkpoint of %s is not its pin", end.line, end.origin)
		}
		last.Log = &ended
		last.under = end.part.earlier
		end.Checkpoint = last
	}
	return history, nil
}

// checkPart makes sure that a part is a whole policy, and that none of its logs is dropped unseen or comes back.
func (h *historyParser) checkPart(i int) error {
	part := h.parts[i]
	if part.quorumLine == 0 {
		return errNoQuorumLine
	}
	if part.earlier == nil {
		return nil
	}
	for _, log := range part.policy.Logs {
		hasLog := func(newer *historyPart) bool { return newer.policy.Log(log.Origin) != nil }
		_, isPinned := part.earlier.Pins[log.Origin]
		hasEnded := part.ends[log.Origin] != nil
		switch {
		case !isPinned:
			return fmt.Errorf("its log %s has no pin line", log.Origin)
		case hasEnded && slices.ContainsFunc(h.parts[:i], hasLog):
			return fmt.Errorf("its log %s has ended, and a newer policy has it again", log.Origin)
		case !hasEnded && !hasLog(h.parts[i-1]):
			return fmt.Errorf("its log %s is not in the next newer policy and has no end line, "+
				"so what was anchored there would go unchecked; put the missing lines back", log.Origin)
		}
	}
	return nil
}
