package setup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/hook"
)

// quirks are what editing an agent's settings has to know about the agent.
type quirks struct {
	allowsComments, allowsMark bool
	// switchFile is another file in the agent's folder that can turn hooks off.
	switchFile string
}

func quirksOf(agent *hook.Agent) quirks {
	switch agent.Name {
	case "claude-code":
		return quirks{allowsMark: true}
	case "gemini":
		return quirks{allowsComments: true}
	case "codex":
		return quirks{switchFile: "config.toml"}
	case "copilot":
		return quirks{switchFile: "settings.json"}
	}
	return quirks{}
}

// switchedOff names the user's setting that keeps the agent from running this home's hooks, or returns "".
func (m *Machine) switchedOff(s *settings, path string) string {
	if setting := offInJSON(s.document, s.ours()); setting != "" {
		return fmt.Sprintf("%s in %s", setting, path)
	}
	name := quirksOf(s.agent).switchFile
	if name == "" {
		return ""
	}
	// A file that cannot be read shows no such setting.
	other, err := readFile(filepath.Join(m.agentFolder(s.agent), name))
	if err != nil {
		return ""
	}
	setting := ""
	if filepath.Ext(name) == ".toml" {
		setting = offInTOML(string(other.data))
	} else if d, err := parseDocument(other.data, true); err == nil {
		setting = offInJSON(d, nil)
	}
	if setting == "" {
		return ""
	}
	return fmt.Sprintf("%s in %s", setting, other.path)
}

func offInJSON(d *document, ours []found) string {
	if decode(member(d.root, "disableAllHooks")) == true {
		return "disableAllHooks"
	}
	if decode(member(d.root, "hooksConfig", "enabled")) == false {
		return "hooksConfig.enabled"
	}
	// Gemini CLI lists single hooks by their name or, if they have none, by their command.
	for _, it := range items(member(d.root, "hooksConfig", "disabled")) {
		name, isText := decode(it.value).(string)
		isListed := func(f found) bool { return f.handler["name"] == name || f.handler["command"] == name }
		if isText && slices.ContainsFunc(ours, isListed) {
			return "hooksConfig.disabled"
		}
	}
	return ""
}

// offInTOML looks for Codex's "hooks = false" under [features], or for the same with the key's older name.
func offInTOML(text string) string {
	table := ""
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.Join(strings.Fields(line), "")
		if strings.HasPrefix(line, "[") {
			table = strings.Trim(line, "[]") + "."
		}
		key, isFalse := strings.CutSuffix(table+line, "=false")
		if isFalse && (key == "features.hooks" || key == "features.codex_hooks") {
			return key
		}
	}
	return ""
}
