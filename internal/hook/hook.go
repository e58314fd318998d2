// Package hook turns what a coding agent gives its hooks into records.
//
// An agent runs a hook before and after each action, and describes the action to it in
// JSON of the agent's own design. An [Agent] knows that design, and how the agent is set up.
//
// To add an agent, write a file like claude.go, and put its Agent in the table
// [agents]. hook.go reads a hook's input, and package compose has the records to fill in.
//
// Look up, too, which exit codes the agent takes for "block this action". A hook that fails
// must not give one of them; the record command sees to that in neverBlockAgent.
package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// agents is every agent whose hooks can record.
var agents = []*Agent{
	claudeCode,
}

// An Agent is a coding agent whose hooks can record.
type Agent struct {
	// Name selects the agent, and is the source of its actions in the chain.
	Name string
	// Title is what people call the agent.
	Title string
	// Programs are the names under which the agent may be on the PATH.
	Programs []string
	// Folder returns the folder of a user's own settings for the agent. getenv is os.Getenv, or stands in for it.
	Folder func(userHome string, getenv func(string) string) string
	// SettingsFile is the JSON file in that folder which takes hooks, with slashes.
	SettingsFile string
	// Settings returns the JSON settings that make the agent run a command, given as its words, as its hook.
	// They are an object whose member "hooks" has an array for each event. The agent's other hooks may share those arrays.
	Settings func(command []string) any
	// SettingsFiles tells a person where those belong. It completes "Merge this into".
	SettingsFiles string
	// PointerHint tells a person, whose pointer named nothing, how the agent's payloads are laid out.
	PointerHint string

	// accepts reports whether a JSON object is a hook's input, and errNotInput says what is expected if it is not.
	accepts     func(input compose.Object) bool
	errNotInput error
	// translate makes the record for one input, which it may change. pointers name the values to redact in its payload.
	translate func(input compose.Object, pointers []string, now time.Time) (*Record, error)
}

// Find returns the agent with that name, or nil.
func Find(name string) *Agent {
	for _, agent := range agents {
		if agent.Name == name {
			return agent
		}
	}
	return nil
}

// All returns every agent.
func All() []*Agent { return slices.Clone(agents) }

// Names returns the names of all agents.
func Names() []string {
	var names []string
	for _, agent := range agents {
		names = append(names, agent.Name)
	}
	return names
}

// A Record is what one input of a hook becomes, before it is redacted.
type Record struct {
	Line []byte
	// Marks point to each place in Line where a value to redact may stand.
	Marks oatr.Marks

	// absent points to the parts of a payload that this kind of input does not have.
	absent []string
}

// MayMiss reports whether it is normal for a pointer to name nothing in this record. One set
// of pointers serves every input, and most inputs have no result or error to hide.
func (r *Record) MayMiss(pointer string) bool {
	return slices.ContainsFunc(r.absent, func(part string) bool { return pointsInto(pointer, part) })
}

// pointsInto reports whether a pointer names parent, or something inside it.
func pointsInto(pointer, parent string) bool {
	return pointer == parent || strings.HasPrefix(pointer, parent+"/")
}

// Read calls write with a record for each JSON object in a hook's stdin, however that is laid
// out. It stops at the first error. pointers are RFC 6901 pointers into the payload, to redact.
func (a *Agent) Read(stdin io.Reader, pointers []string, write func(*Record) error) error {
	text, err := io.ReadAll(io.LimitReader(stdin, oatr.MaxRecordSize+1))
	if err != nil {
		return err
	}
	if len(text) > oatr.MaxRecordSize {
		return fmt.Errorf("the hook's input is longer than %d MiB, the limit for a record", oatr.MaxRecordSize>>20)
	}
	// A tool's output can hold any bytes, and the action is worth more than they are.
	text = bytes.ToValidUTF8(text, []byte("\ufffd"))
	text = recorder.QuoteDeepValues(text)

	decoder := json.NewDecoder(bytes.NewReader(text))
	for written := 0; ; written++ {
		var input compose.Object
		err := decoder.Decode(&input)
		if errors.Is(err, io.EOF) && written > 0 {
			return nil
		}
		if err != nil || !a.accepts(input) {
			return stoppedAfter(written, a.errNotInput)
		}
		record, err := a.translate(input, pointers, time.Now())
		if err != nil {
			return stoppedAfter(written, err)
		}
		record.Marks.Salt = true
		if err := write(record); err != nil {
			return stoppedAfter(written, err)
		}
	}
}

// stoppedAfter adds to an error how many records were written before it, if any were.
func stoppedAfter(written int, err error) error {
	if written == 0 {
		return err
	}
	return fmt.Errorf("stdin object %d: %w; %s before it recorded, and none from there on",
		written+1, err, display.Count(written, "record"))
}
