package compose

import (
	"cmp"
	"regexp"
	"strings"
	"sync"
)

// installCommand matches a command that installs packages, with single spaces between its words.
// It is compiled on demand, since every hook is a new process and few need it.
var installCommand = sync.OnceValue(func() *regexp.Regexp {
	commands := []string{
		`(?:npm|pnpm|yarn|bun) (?:install|i|add|ci)`,
		`(?:python3? -m |uv )?pip[3x]? install`,
		`(?:uv|poetry|cargo|bundle|apk) add`,
		`go get`,
		`composer require`,
		`(?:go|cargo|gem|bundle|poetry|composer|brew|apt|apt-get|dnf|yum|conda|winget|choco)(?: -y)? install`,
	}
	return regexp.MustCompile(`^(?:sudo )?(?:` + strings.Join(commands, "|") + `)(?: |$)`)
})

// harmlessRedirects removes the redirections that write to no file.
var harmlessRedirects = strings.NewReplacer("2>&1", "", ">/dev/null", "", "> /dev/null", "")

// CommandType says git or package_install only if every part of a command line is of that
// type, so that the narrower type never hides another command or a write. Else it says shell.
func CommandType(command string) string {
	command = harmlessRedirects.Replace(command)
	mayRunOrWriteMore := strings.ContainsAny(command, "`(>")
	if mayRunOrWriteMore {
		return "shell"
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(";&|\n", r) }
	var typeSoFar string
	for part := range strings.FieldsFuncSeq(command, isSeparator) {
		words := strings.Fields(part)
		if len(words) == 0 || words[0] == "cd" {
			continue
		}
		partType := simpleCommandType(words)
		isMixed := typeSoFar != "" && typeSoFar != partType
		if partType == "shell" || isMixed {
			return "shell"
		}
		typeSoFar = partType
	}
	return cmp.Or(typeSoFar, "shell")
}

// simpleCommandType returns the action type of one command with its arguments.
func simpleCommandType(words []string) string {
	switch {
	case words[0] == "git":
		return "git"
	case installCommand().MatchString(strings.Join(words, " ")):
		return "package_install"
	}
	return "shell"
}
