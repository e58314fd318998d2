// Package hook turns what a coding agent gives its hooks into records.
//
// An agent runs a hook before and after each action, and describes the action to it in
// JSON of the agent's own design. An [Agent] knows that design, and how the agent is set up.
//
// Each agent has a file, such as claude.go, and a row in [agents]. The other files serve them all:
//
//   - input.go reads a hook's input, and sender.go tells which agent wrote it.
//   - dialect.go describes an input. translate.go and payload.go make a record of it.
//   - marks.go follows a value to redact to every place where it stands.
//   - answer.go has what a hook prints and how it exits, so that it never blocks its agent.
//   - settings.go has the parts of an agent's settings, and quotes commands for them.
package hook

import (
	"slices"
)

// agents is every agent whose hooks can record.
var agents = []*Agent{claudeCode, codex, gemini, cursor, copilot}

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
	// Any other member, such as "version", is one that the file must have.
	Settings func(command []string) any
	// SettingsFiles tells a person where those belong. It completes "Merge this into".
	SettingsFiles string
	// NextStep tells a person what is left to do once the settings are in place, in whole sentences. It is empty if nothing is.
	NextStep string
	// AllowsComments and AllowsMark say that the agent is known to read settings with comments, or with a byte-order mark.
	AllowsComments, AllowsMark bool
	// Switches are the user's settings that keep the agent from running hooks.
	Switches []Switch
	// RunsHooksOf is another agent whose hooks this one can run beside its own, or nil.
	RunsHooksOf *Agent

	dialect dialect
	answers answers
}

// A Switch is a setting that turns hooks off.
type Switch struct {
	// File is a JSON or TOML file in the agent's folder. If it is empty, it is the one with the hooks.
	File string
	// Key leads to the setting, with dots between the names.
	Key string
	// Off is the value that turns all hooks off, unless the setting is a list.
	Off bool
	// IsList says that the setting lists single hooks, by their name or their command.
	IsList bool
}

// PointerHint tells a person, whose pointer named nothing, how payloads are laid out.
const PointerHint = "A pointer starts inside the tool's input or, for an MCP tool, with /arguments"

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
