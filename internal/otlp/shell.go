package otlp

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// maxListSize limits a list of words that is joined, in bytes, since quoting can multiply that. Systems start no longer command.
const maxListSize = 2 << 20

var (
	// shellWords are the words by which a tool's name says that it runs commands.
	shellWords = []string{"bash", "sh", "zsh", "shell", "powershell", "pwsh", "cmd", "terminal", "exec", "command", "commands"}
	// commandNames are the arguments that can hold the command.
	commandNames = []string{"command", "cmd", "commands", "command_line", "commandLine", "CommandLine", "script"}
)

// runsCommands is true of names such as Bash, run_shell_command and runInTerminal, and of a span that tells of a process.
func runsCommands(tool string, a attributes) bool {
	if a.text("process.executable.name", "process.exit.code") != "" {
		return true
	}
	var spaced strings.Builder
	var previous rune
	for _, r := range tool {
		if !unicode.IsLetter(r) || unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		if unicode.IsLetter(r) {
			spaced.WriteRune(unicode.ToLower(r))
		}
		previous = r
	}
	for word := range strings.FieldsSeq(spaced.String()) {
		if slices.Contains(shellWords, word) {
			return true
		}
	}
	return false
}

// takeCommand moves the command line out of the arguments, and returns its action type, or "" if there is none.
// It avoids a copy, since a password that is plain to see in a command line is not in a list of its words.
func (p *payload) takeCommand() (actionType string) {
	if line, isText := p.Arguments.(string); isText && line != "" {
		p.Command, p.Arguments, p.commandFrom = line, nil, "/arguments"
		return compose.CommandType(line)
	}
	arguments, _ := compose.Encode(p.Arguments) // plainValue returns only what encodes
	if countCommands(arguments) > 1 {
		// Only the tool knows which it ran. So they all stay in view, and none can hide behind a harmless one.
		return "shell"
	}
	for _, name := range commandNames {
		isChanged := p.setCommand(name, jsonskim.Field(arguments, name))
		if p.Command == "" {
			continue
		}
		p.commandFrom = "/arguments/" + name
		// Where quoting has changed a word, redaction may know a secret only in the original. It then finds it in the line too.
		if !isChanged {
			p.Arguments = withoutMember(arguments, name)
		}
		return compose.CommandType(p.Command)
	}
	return ""
}

// countCommands counts the arguments that could be the command.
func countCommands(arguments []byte) int {
	count := 0
	for name := range jsonskim.Members(arguments) {
		if slices.Contains(commandNames, string(jsonskim.Text(name))) {
			count++
		}
	}
	return count
}

// setCommand takes the raw value of an argument, which is a command line or a list of strings.
// It reports whether it had to escape a quote within a word.
func (p *payload) setCommand(name string, value []byte) (isChanged bool) {
	words := stringsIn(value)
	switch {
	case len(words) == 0:
		p.Command = string(jsonskim.Text(value))
	case name == "commands":
		p.Command = strings.Join(words, "\n")
	case isScriptForShell(words):
		p.Shell, p.Command = words[0]+" "+words[1], words[2]
	default:
		for i, word := range words {
			isChanged = isChanged || strings.Contains(word, "'")
			words[i] = quoteWord(word)
		}
		p.Command = strings.Join(words, " ")
	}
	return isChanged
}

// quoteWord quotes as display.ShellWord does, but keeps line breaks and other control characters as they are.
func quoteWord(word string) string {
	if display.ShellWord(word) == word {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// isScriptForShell is true of ["/bin/bash", "-lc", "ls"]. Only the system's own shells count, since listings show just the script.
func isScriptForShell(words []string) bool {
	if len(words) != 3 || words[2] == "" {
		return false
	}
	folder, program := path.Split(words[0])
	isShell := slices.Contains([]string{"", "/bin/", "/usr/bin/"}, folder) && slices.Contains([]string{"sh", "bash", "zsh"}, program)
	return isShell && (words[1] == "-c" || words[1] == "-lc")
}

// stringsIn returns nil for anything but an array of strings, within the limit.
func stringsIn(value []byte) []string {
	if len(value) > maxListSize {
		return nil
	}
	var words []string
	for element := range jsonskim.Elements(value) {
		if element[0] != '"' {
			return nil
		}
		words = append(words, string(jsonskim.Text(element)))
	}
	return words
}

// withoutMember returns an object less its members of that name, or nil if that leaves none.
func withoutMember(object []byte, name string) any {
	var members bytes.Buffer
	for rawName, value := range jsonskim.Members(object) {
		if string(jsonskim.Text(rawName)) == name {
			continue
		}
		members.WriteByte(',')
		members.Write(rawName)
		members.WriteByte(':')
		members.Write(value)
	}
	if members.Len() == 0 {
		return nil
	}
	return json.RawMessage(slices.Concat([]byte("{"), members.Bytes()[1:], []byte("}")))
}
