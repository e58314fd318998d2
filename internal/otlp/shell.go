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

// maxCommandWords keeps a list of a million empty words from being decoded. A longer one stays in the arguments.
const maxCommandWords = 10_000

var (
	// shellWords are the words by which a tool's name says that it runs commands.
	shellWords = []string{"bash", "sh", "zsh", "shell", "powershell", "pwsh", "cmd", "terminal", "exec", "command", "commands"}
	// commandNames are the arguments that can hold the command, best first.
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

// takeCommand moves the command line out of the arguments, and reports whether there was one. It avoids a copy,
// since a password that is plain to see in a command line is not in a list of its words.
func (p *payload) takeCommand() bool {
	if line, isText := p.Arguments.(string); isText && line != "" {
		p.Command, p.Arguments, p.commandFrom = line, nil, "/arguments"
		return true
	}
	arguments, _ := compose.Encode(p.Arguments) // plainValue returns only what encodes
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
		return true
	}
	return false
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

// stringsIn returns nil for anything but an array of strings.
func stringsIn(value []byte) []string {
	var words []string
	for element := range jsonskim.Elements(value) {
		if element[0] != '"' || len(words) == maxCommandWords {
			return nil
		}
		words = append(words, string(jsonskim.Text(element)))
	}
	return words
}

// withoutMember returns an object less its first member of that name, or nil if that leaves none.
func withoutMember(object []byte, name string) any {
	var members bytes.Buffer
	isRemoved := false
	for rawName, value := range jsonskim.Members(object) {
		if !isRemoved && string(jsonskim.Text(rawName)) == name {
			isRemoved = true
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
