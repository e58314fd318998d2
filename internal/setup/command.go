package setup

import (
	"path/filepath"
	"slices"
	"strings"
)

// commandMembers are the members of a hook that can hold its command. If the hook has "args", that is a program alone.
var commandMembers = []string{"command", "exec", "bash", "powershell", "commandWindows"}

// A call is a hook's command that runs "PROGRAM record HOME --from AGENT". It is known by
// that shape and not by the program's name, since the program may have been moved or renamed.
type call struct {
	program     word
	home, agent string
	// flags has every other flag, each with its value if it has one.
	flags [][]string
	// wrapping is whatever else the command holds, such as a filter before it or a redirection after.
	wrapping string
}

// findCall returns the call in a hook, or nil.
func findCall(handler map[string]any, userHome string) *call {
	args, hasArgs := handler["args"].([]any)
	for _, name := range commandMembers {
		line, _ := handler[name].(string)
		// PowerShell needs the & to run a program whose path is in quotes.
		words := splitWords(strings.TrimPrefix(line, "& "), userHome)
		if hasArgs && line != "" {
			words = []word{{text: line}}
			for _, arg := range args {
				text, _ := arg.(string)
				words = append(words, word{text: text})
			}
		}
		if c := parseCall(words); c != nil {
			return c
		}
		// The call may be the argument of a shell, as in: sh -c "anchorlog record …".
		for _, w := range words {
			if c := parseCall(splitWords(w.text, userHome)); c != nil {
				c.wrapping += " in a shell"
				return c
			}
		}
	}
	return nil
}

func parseCall(words []word) *call {
	at := slices.IndexFunc(words, func(w word) bool { return w.text == "record" })
	if at < 1 {
		return nil
	}
	c := &call{program: words[at-1]}
	wrapping := slices.Clone(words[:at-1])
	rest := words[at+1:]
	for len(rest) > 0 && !rest[0].isOperator {
		taken := rest[:argumentLength(rest)]
		rest = rest[len(taken):]
		name, value, hasValue := strings.Cut(taken[0].text, "=")
		if len(taken) == 2 {
			value, hasValue = taken[1].text, true
		}
		isFlag := strings.HasPrefix(name, "--")
		switch {
		case name == "--from":
			c.agent = value
		case !isFlag && c.home == "":
			c.home = filepath.FromSlash(taken[0].text)
		case !isFlag || taken[len(taken)-1].hasVariable:
			wrapping = append(wrapping, taken...)
		case hasValue:
			c.flags = append(c.flags, []string{name, value})
		default:
			c.flags = append(c.flags, []string{name})
		}
	}
	if c.home == "" || c.agent == "" {
		return nil
	}
	for _, w := range append(wrapping, rest...) {
		c.wrapping += " " + w.text
	}
	return c
}

// argumentLength is 2 if words start with a flag and its value, and otherwise 1.
func argumentLength(words []word) int {
	first := words[0].text
	takesValue := strings.HasPrefix(first, "--") && !strings.Contains(first, "=") && first != "--salt" && first != "--tee"
	if takesValue && len(words) > 1 && !words[1].isOperator {
		return 2
	}
	return 1
}

// A word is one word of a shell's command, without its quotes.
type word struct {
	text string
	// isOperator is set for such as ; and |, and hasVariable if a shell would put something else in the word's place.
	isOperator, hasVariable bool
}

// splitWords reads as much of sh and PowerShell as hooks use. It expands ~ and $HOME at the start of a word.
func splitWords(line, userHome string) []word {
	var words []word
	for line = strings.TrimLeft(line, " \t"); line != ""; line = strings.TrimLeft(line, " \t") {
		var w word
		w, line = cutWord(line, userHome)
		words = append(words, w)
	}
	return words
}

func cutWord(line, userHome string) (w word, rest string) {
	const operators = ";&|<>()\n"
	if strings.IndexByte(operators, line[0]) >= 0 {
		return word{text: line[:1], isOperator: true}, line[1:]
	}
	var text strings.Builder
	var quote byte
	for _, prefix := range []string{`~/`, `$HOME/`, `${HOME}/`, `"$HOME"/`, `"$HOME/`, `"${HOME}/`} {
		if strings.HasPrefix(line, prefix) {
			text.WriteString(userHome + "/")
			line = line[len(prefix):]
			if strings.Count(prefix, `"`) == 1 {
				quote = '"'
			}
			break
		}
	}
	for ; line != ""; line = line[1:] {
		c := line[0]
		// A backslash before anything else is taken as part of a Windows path.
		isEscape := c == '\\' && quote != '\'' && len(line) > 1 && strings.IndexByte(` '"\$`, line[1]) >= 0
		isDoubledQuote := quote == '\'' && strings.HasPrefix(line, "''") // as PowerShell writes an apostrophe
		switch {
		case isEscape || isDoubledQuote:
			line = line[1:]
			text.WriteByte(line[0])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && strings.IndexByte(" \t"+operators, c) >= 0:
			w.text = text.String()
			return w, line
		default:
			w.hasVariable = w.hasVariable || quote != '\'' && (c == '$' || c == '`')
			text.WriteByte(c)
		}
	}
	w.text = text.String()
	return w, ""
}
