package hook

import (
	"strings"
	"time"
	"unicode"

	"github.com/anchorlog/anchorlog/internal/recorder"
)

// timeoutSeconds is how long an agent lets the hook run. It leaves time to write after the longest wait for the home's lock.
const timeoutSeconds = int(2 * recorder.LockWait / time.Second)

// An object is a JSON object that an agent is to read.
type object = map[string]any

// onEach gives each event an array with that one entry.
func onEach(entry object, events ...string) object {
	byEvent := object{}
	for _, event := range events {
		byEvent[event] = []any{entry}
	}
	return byEvent
}

// group puts a hook in a group of its own. With no matcher beside it, it runs for every tool.
func group(hook object) object { return object{"hooks": []any{hook}} }

// lineFor writes a command for the shell in which agents run hooks on that operating system.
func lineFor(goos string, command []string) string {
	if goos == "windows" {
		return powerShellLine(command)
	}
	return shLine(command)
}

// shLine writes a command for a POSIX shell. Unlike display.ShellWord, it keeps every character as it is.
func shLine(command []string) string {
	return quoteWords(command, "/._-:@+=,", strings.NewReplacer(`'`, `'\''`))
}

// powerShellLine writes a command for PowerShell, where curly quotes end a string as straight ones do.
func powerShellLine(command []string) string {
	line := quoteWords(command, "/._-:", strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛"))
	if strings.HasPrefix(line, "'") {
		// Without the call operator, a quoted program is only a string.
		return "& " + line
	}
	return line
}

// quoteWords joins words, with single quotes around each that has more than letters, digits and plain signs.
func quoteWords(words []string, plainSigns string, escaper *strings.Replacer) string {
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(plainSigns, r)
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.ContainsFunc(word, isSpecial) {
			quoted[i] = "'" + escaper.Replace(word) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
