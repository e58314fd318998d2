package setup

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/anchorlog/anchorlog/internal/hook"
)

// settings are one agent's settings, seen with an eye to the hooks that record in one home.
//
// Under "hooks", each event has an array of entries. An entry is a hook, or a group with an array "hooks" of its own.
type settings struct {
	*document
	agent          *hook.Agent
	home, userHome string
}

func (m *Machine) parseSettings(agent *hook.Agent, f *file, home string) (*settings, error) {
	d, err := parseDocument(f.data, agent.AllowsComments)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return &settings{document: d, agent: agent, home: home, userHome: m.UserHome}, nil
}

// A found is a hook that records its agent, with its place in the document.
type found struct {
	*call
	event   string
	handler map[string]any
	// value is the hook, and entry is the event's item that holds it: a group, or the hook itself.
	value, entry *hujson.Value
}

// calls returns the hooks that record this agent in any home.
func (s *settings) calls() []found {
	var all []found
	for _, event := range items(member(s.root, "hooks")) {
		for _, entry := range items(event.value) {
			for _, candidate := range append(items(member(entry.value, "hooks")), entry) {
				handler, _ := decode(candidate.value).(map[string]any)
				c := findCall(handler, s.userHome)
				if c != nil && c.agent == s.agent.Name {
					all = append(all, found{c, event.name, handler, candidate.value, entry.value})
				}
			}
		}
	}
	return all
}

func (s *settings) isOurs(f found) bool {
	return filepath.IsAbs(f.home) && resolve(filepath.Clean(f.home)) == resolve(s.home)
}

// ours returns the hooks that record in this home.
func (s *settings) ours() []found {
	return slices.DeleteFunc(s.calls(), func(f found) bool { return !s.isOurs(f) })
}

// plain returns those of an event's hooks for this home that may be rewritten. The others
// are wrapped in something of the user's, which may be a filter that keeps secrets out.
func (s *settings) plain(event string, model *settings) []found {
	return slices.DeleteFunc(s.ours(), func(f found) bool { return f.event != event || isWrapped(f, model) })
}

func isWrapped(f found, model *settings) bool {
	return f.wrapping != "" && f.wrapping != model.hookFor(f.event).wrapping
}

// hookFor returns a model's hook for an event. For an event that it does not have, any of its hooks serves.
func (s *settings) hookFor(event string) found {
	all := s.calls()
	return all[max(0, slices.IndexFunc(all, func(f found) bool { return f.event == event }))]
}

// model returns the settings that the agent should have, were there nothing else in them.
func (s *settings) model(command []string) (*settings, error) {
	text, err := json.Marshal(s.agent.Settings(command))
	if err != nil {
		return nil, err
	}
	model := *s
	model.document, err = parseDocument(text, false)
	if err != nil {
		return nil, err
	}
	if len(model.ours()) == 0 {
		return nil, fmt.Errorf("a hook of %s cannot name the path %s; use a plainer one", s.agent.Title, s.home)
	}
	return &model, nil
}

// command returns the words of the hook, with every flag that this home's hooks have been given by hand.
func (s *settings) command(program string) []string {
	command := []string{filepath.ToSlash(program), "record", filepath.ToSlash(s.home), "--from", s.agent.Name}
	var flags [][]string
	for _, f := range s.ours() {
		for _, flag := range f.flags {
			if !slices.ContainsFunc(flags, func(kept []string) bool { return slices.Equal(kept, flag) }) {
				flags = append(flags, flag)
			}
		}
	}
	return append(command, slices.Concat(flags...)...)
}

func eventsOf(hooks []found) []string {
	var events []string
	for _, f := range hooks {
		if !slices.Contains(events, f.event) {
			events = append(events, f.event)
		}
	}
	return events
}

// merge gives each of the model's events a hook, and brings this home's hooks up to date. It returns the events that changed.
func (s *settings) merge(model *settings) (added, replaced []string, err error) {
	if err := s.checkShape(model); err != nil {
		return nil, nil, err
	}
	for _, event := range eventsOf(s.ours()) {
		before := s.text
		s.update(event, model)
		if s.text != before {
			replaced = append(replaced, event)
		}
	}
	for _, it := range items(model.root) {
		if it.name != "hooks" && member(s.root, it.name) == nil {
			s.add(s.root, it.name, decode(it.value))
		}
	}
	if member(s.root, "hooks") == nil {
		s.add(s.root, "hooks", map[string]any{})
	}
	covered := eventsOf(s.ours())
	for _, event := range items(member(model.root, "hooks")) {
		if slices.Contains(covered, event.name) {
			continue
		}
		added = append(added, event.name)
		entries := member(s.root, "hooks", event.name)
		if entries == nil {
			s.add(member(s.root, "hooks"), event.name, decode(event.value))
		} else {
			s.add(entries, "", decode(model.hookFor(event.name).entry))
		}
	}
	return added, replaced, s.err
}

// checkShape refuses settings in which it is not clear where a hook belongs.
func (s *settings) checkShape(model *settings) error {
	hooks := member(s.root, "hooks")
	if hooks != nil && !isObject(hooks) {
		return fmt.Errorf(`line %d: "hooks" is not an object`, s.lineOf(hooks.StartOffset))
	}
	for _, it := range items(s.root) {
		if it.name == "hooks" && it.value != hooks {
			return fmt.Errorf(`line %d: "hooks" comes again later, and only one can count; join the two`, s.lineOf(it.start))
		}
	}
	for _, event := range items(hooks) {
		if event.value != member(hooks, event.name) {
			return fmt.Errorf("line %d: this event comes again later, and only one can count; join the two", s.lineOf(event.start))
		}
		if !isArray(event.value) && member(model.root, "hooks", event.name) != nil {
			return fmt.Errorf("line %d: %q is not an array", s.lineOf(event.start), event.name)
		}
	}
	return nil
}

// update rewrites an event's hooks in their places, and drops one that would only record the same again.
// It goes from the last to the first, so that a removal moves none of those that are still to come.
func (s *settings) update(event string, model *settings) {
	for i := len(s.plain(event, model)) - 1; i >= 0; i-- {
		hooks := s.plain(event, model)
		f := hooks[i]
		if slices.ContainsFunc(hooks[:i], func(earlier found) bool { return matcherOf(earlier) == matcherOf(f) }) {
			s.removeHook(f)
			continue
		}
		updated := updatedHandler(f.handler, model.hookFor(event).handler)
		if !reflect.DeepEqual(updated, f.handler) {
			s.replace(f.value, updated)
		}
	}
}

// matcherOf returns the pattern for the tools to which a hook is limited, or "" if it runs for all.
func matcherOf(f found) string {
	matcher, _ := decode(member(f.entry, "matcher")).(string)
	if matcher == "*" || matcher == ".*" {
		return ""
	}
	return matcher
}

// updatedHandler takes the command from wanted. Of the rest, such as a timeout, it keeps what the user has set.
func updatedHandler(old, wanted map[string]any) map[string]any {
	updated := maps.Clone(wanted)
	for name, value := range old {
		if name != "args" && !slices.Contains(commandMembers, name) {
			updated[name] = value
		}
	}
	return updated
}

// removeHook takes a hook out, with its group if that has no other.
func (s *settings) removeHook(f found) {
	group := member(f.entry, "hooks")
	if f.value != f.entry && len(items(group)) > 1 {
		s.remove(group, f.value)
		return
	}
	s.remove(member(s.root, "hooks", f.event), f.entry)
}

// unmerge takes back what merge did to these events. original is the settings as they were before.
func (s *settings) unmerge(events []string, original, model *settings) error {
	// A pasted hook that has been given a flag since is not put back, as it would then stop redacting.
	originalCommand := original.command("")
	isNewFlag := func(flag []string) bool { return !slices.Contains(originalCommand, flag[len(flag)-1]) }
	for _, event := range events {
		earlier := original.plain(event, model)
		for i := len(s.plain(event, model)) - 1; i >= 0; i-- {
			f := s.plain(event, model)[i]
			if i >= len(earlier) {
				s.removeHook(f)
			} else if !slices.ContainsFunc(f.flags, isNewFlag) {
				s.replaceText(f.value, original.textOf(earlier[i].value))
			}
		}
		entries := member(s.root, "hooks", event)
		if s.isBlank(entries) && member(original.root, "hooks", event) == nil {
			s.remove(member(s.root, "hooks"), entries)
		}
	}
	if !s.isBlank(member(s.root, "hooks")) {
		return s.err // the hooks that remain may need what came with ours, such as a version
	}
	for _, it := range items(model.root) {
		value := member(s.root, it.name)
		isAsAdded := it.name == "hooks" || reflect.DeepEqual(decode(value), decode(it.value))
		if isAsAdded && member(original.root, it.name) == nil {
			s.remove(s.root, value)
		}
	}
	return s.err
}
