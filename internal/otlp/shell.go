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
	// argumentNames are the arguments that can hold the words which follow the command.
	argumentNames = []string{"args", "argv", "arguments"}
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
	arguments := compose.Raw(p.Arguments) // plainValue returns only what encodes
	commands, lists := membersAmong(arguments, commandNames), membersAmong(arguments, argumentNames)
	if len(commands) == 0 {
		return ""
	}
	if len(commands) > 1 || len(lists) > 1 {
		// Only the tool knows which it ran. So they all stay in view, and none can hide behind a harmless one.
		return "shell"
	}
	name := commands[0]
	command := jsonskim.Field(arguments, name)
	line, words := string(jsonskim.Text(command)), stringsIn(command)
	if line == "" && len(words) == 0 {
		return ""
	}
	if len(lists) == 1 {
		list := jsonskim.Field(arguments, lists[0])
		more, isList := wordsIn(list)
		switch {
		case list[0] == '"' && line != "":
			line = strings.TrimSpace(line + " " + string(jsonskim.Text(list)))
		case !isList || name == "commands":
			return "shell" // the command alone would tell half of it
		}
		words = append(words, more...)
		p.argumentsFrom = "/arguments/" + lists[0]
	}
	isChanged := p.setCommand(name, line, words)
	if p.Command == "" {
		return ""
	}
	p.commandFrom = "/arguments/" + name
	kept := membersExcept(arguments, append(lists, name))
	// Where quoting has changed a word, redaction may know a secret only in the original. It then finds it in the line too.
	if isChanged {
		original := compose.Raw(withProgram(line, words))
		kept = append(kept, slices.Concat([]byte(`"`+name+`":`), original))
	}
	p.Arguments = nil
	if len(kept) > 0 {
		p.Arguments = json.RawMessage(slices.Concat([]byte("{"), bytes.Join(kept, []byte(",")), []byte("}")))
	}
	return compose.CommandType(p.Command)
}

// membersAmong returns the names of an object's members that are among those given, each as often as it comes.
func membersAmong(object []byte, names []string) []string {
	var found []string
	for rawName := range jsonskim.Members(object) {
		if name := string(jsonskim.Text(rawName)); slices.Contains(names, name) {
			found = append(found, name)
		}
	}
	return found
}

// setCommand takes a command line and the words that follow it, either of which may be empty.
// It reports whether it had to escape a quote within a word.
func (p *payload) setCommand(name, line string, words []string) (isChanged bool) {
	all := withProgram(line, words)
	switch {
	case name == "commands":
		p.Command = strings.Join(all, "\n")
	case isScriptForShell(all):
		p.Shell, p.Command = all[0]+" "+all[1], all[2]
	default:
		var quoted []string
		for _, word := range words {
			isChanged = isChanged || strings.Contains(word, "'")
			quoted = append(quoted, quoteWord(word))
		}
		p.Command = strings.Join(withProgram(line, quoted), " ")
	}
	return isChanged
}

// withProgram puts line before the words, unless it is empty.
func withProgram(line string, words []string) []string {
	if line == "" {
		return words
	}
	return append([]string{line}, words...)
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

// wordsIn reads the words that follow a command. Those may be null, and a model may give one as a number.
func wordsIn(value []byte) (words []string, ok bool) {
	if len(value) > maxListSize || (value[0] != '[' && string(value) != "null") {
		return nil, false
	}
	for element := range jsonskim.Elements(value) {
		if element[0] == '"' {
			element = jsonskim.Text(element)
		}
		words = append(words, string(element))
	}
	return words, true
}

// membersExcept returns the text of each member of an object that has none of the names.
func membersExcept(object []byte, names []string) [][]byte {
	var members [][]byte
	for rawName, value := range jsonskim.Members(object) {
		if !slices.Contains(names, string(jsonskim.Text(rawName))) {
			members = append(members, slices.Concat(rawName, []byte(":"), value))
		}
	}
	return members
}
