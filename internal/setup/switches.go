package setup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/hook"
)

// switchedOff names the user's setting that keeps the agent from running this home's hooks, or returns "".
func (m *Machine) switchedOff(s *settings, path string) string {
	for _, setting := range s.agent.Switches {
		if setting.File == "" && isOffInJSON(s.document, setting, s.ours()) {
			return fmt.Sprintf("%s in %s", setting.Key, path)
		}
		other := filepath.Join(m.agentFolder(s.agent), setting.File)
		if setting.File != "" && isOffInFile(other, setting, s.ours()) {
			return fmt.Sprintf("%s in %s", setting.Key, other)
		}
	}
	return ""
}

// isOffInFile is false for a file that cannot be read.
func isOffInFile(path string, setting hook.Switch, ours []found) bool {
	f, err := readFile(path)
	if err != nil {
		return false
	}
	if filepath.Ext(path) == ".toml" {
		return isOffInTOML(string(f.data), setting)
	}
	d, err := parseDocument(f.data, true)
	return err == nil && isOffInJSON(d, setting, ours)
}

func isOffInJSON(d *document, setting hook.Switch, ours []found) bool {
	value := member(d.root, strings.Split(setting.Key, ".")...)
	if !setting.IsList {
		return decode(value) == setting.Off
	}
	for _, it := range items(value) {
		name, isText := decode(it.value).(string)
		isListed := func(f found) bool { return f.handler["name"] == name || f.handler["command"] == name }
		if isText && slices.ContainsFunc(ours, isListed) {
			return true
		}
	}
	return false
}

// isOffInTOML looks for a line such as "hooks = false" under [features], or for the same with a dotted key.
func isOffInTOML(text string, setting hook.Switch) bool {
	off := fmt.Sprint(setting.Key, "=", setting.Off)
	table := ""
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.Join(strings.Fields(line), "")
		if strings.HasPrefix(line, "[") {
			table = strings.Trim(line, "[]") + "."
		}
		if table+line == off {
			return true
		}
	}
	return false
}
