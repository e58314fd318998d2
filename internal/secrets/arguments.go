package secrets

import (
	"slices"
	"strings"
)

// programName returns "mysql" for /usr/bin/mysql and for MySQL.exe.
func programName(text string) string {
	const maxPath = 256
	if len(text) > maxPath || strings.HasPrefix(text, "/etc/") {
		return ""
	}
	start := len(text)
	for start > 0 && !isIn(text[start-1], `/\`) {
		start--
	}
	return strings.TrimSuffix(strings.ToLower(text[start:]), ".exe")
}

// findInCommand returns the secrets among a command's words. A tool may stand anywhere in it, as after sudo or docker exec.
func findInCommand(c command) []Span {
	const maxTools = 8 // each reads the rest of the words
	var secrets []word
	var harmless []string
	toolCount := 0
	amongFiles := false
	for i, w := range c.words {
		if !slices.ContainsFunc(harmless, func(flags string) bool { return isOneOf(w.text, flags) }) {
			secrets = append(secrets, flagValue(c.words[i:])...)
		}
		name := programName(w.text)
		if toolCount == maxTools || i > 0 && namesAThing(c.words[i-1].text) {
			continue
		}
		if takesFiles(name) && i < 2 || w.text == "-exec" {
			amongFiles = w.text != "-exec"
		}
		if runsInput(name) {
			c.input = word{}
		}
		if amongFiles || w.isFile && c.input.text != "" {
			continue
		}
		entries := toolsByName()[name]
		for _, t := range entries {
			secrets = append(secrets, t.secrets(c.words[i+1:], c.input)...)
			harmless = append(harmless, t.harmless)
		}
		if entries != nil {
			toolCount++
		}
	}
	var spans []Span
	for _, w := range secrets {
		if w.text != "" && !w.isFile {
			spans = append(spans, Span{w.start, w.start + len(w.text)})
		}
	}
	return spans
}

// namesAThing reports whether the word after an option is its value, as mysql is in --name mysql.
func namesAThing(option string) bool {
	return byteAt(option, 0) == '-' && isOneOf(option, "--name -name -iname -path -user -group -u --user -h --host --network --link -p")
}

// takesFiles reports whether a program's arguments are no command, so that mkdir mysql -pv holds no secret.
func takesFiles(name string) bool {
	switch name {
	case "find", "grep", "rg", "ls", "cp", "mv", "rm", "mkdir", "tar", "cargo", "tee", "cat", "sed":
		return true
	}
	return false
}

// runsInput reports whether a program may run what it reads, which is then no password.
func runsInput(name string) bool {
	switch name {
	case "sh", "bash", "dash", "zsh", "su", "xargs", "python", "python3", "node", "perl", "pwsh":
		return true
	}
	return false
}

// flagValue returns the value of the first word, if that is a flag whose name says that it takes a secret.
func flagValue(words []word) []word {
	if byteAt(words[0].text, 0) != '-' {
		return nil
	}
	flag, _, hasValue := strings.Cut(words[0].text, "=")
	kind := secrecyOfFlag(flag)
	var value word
	switch {
	case kind == notSecret:
		return nil
	case hasValue:
		value = words[0].after("=")
	case len(words) > 1 && !isOption(words[1]) && len(words[1].text) >= 4 && !isProse(words[1].text):
		value = words[1]
	}
	if !kind.holdsFor(value.text) {
		return nil
	}
	return []word{value}
}

func isOption(w word) bool { return strings.HasPrefix(w.text, "-") }

func hasWord(args []word, list string) bool {
	return slices.ContainsFunc(args, func(w word) bool { return isOneOf(w.text, list) })
}

// secrets returns those that the tool takes from its arguments and its input.
func (t *tool) secrets(args []word, input word) []word {
	if t.subcommand != "" {
		at := slices.IndexFunc(args, func(w word) bool { return w.text == t.subcommand })
		// In docker run login -p 80, it is the name of an image.
		if at < 0 || hasWord(args[:at], "run exec build compose") {
			return nil
		}
		args = args[at+1:]
	}
	var secrets []word
	for i := range args {
		if !isOption(args[i]) {
			continue
		}
		value := optionValue(args[i:], t.options)
		if t.separator != "" {
			value = value.after(t.separator)
		}
		if t.attached != "" && strings.HasPrefix(args[i].text, t.attached) && !isPortMapping(args[i].text[len(t.attached):]) {
			value = args[i].from(len(t.attached))
		}
		if value.text != "" && !strings.HasSuffix(value.text, ".pem") { // az login -p takes a certificate too
			secrets = append(secrets, value)
		}
	}
	if input.text != "" && (t.readsWith == "always" || hasWord(args, t.readsWith)) {
		secrets = append(secrets, input)
	}
	if t.find != nil {
		secrets = append(secrets, t.find(args, input)...)
	}
	return secrets
}

func isPortMapping(text string) bool {
	return strings.Contains(text, ":") && strings.Trim(text, "0123456789.:") == ""
}

// optionValue returns the value of the first word, if that is one of the options.
func optionValue(args []word, options string) word {
	text := args[0].text
	for option := range strings.FieldsSeq(options) {
		isShort := len(option) == len("-p")
		// A short option may come last among others, as in curl -su.
		endsCluster := isShort && len(text) <= len("-fsSLu") && isLetter(byteAt(text, 1)) && text[len(text)-1] == option[1]
		switch {
		case strings.HasPrefix(text, option+"="):
			return args[0].from(len(option + "="))
		case isShort && len(text) > len(option) && strings.HasPrefix(text, option):
			return args[0].from(len(option))
		case (text == option || endsCluster) && len(args) > 1 && !isOption(args[1]) && !isProse(args[1].text):
			return args[1]
		}
	}
	return word{}
}

// operands returns the arguments that are neither options nor files of a redirection.
func operands(args []word) []word {
	return slices.DeleteFunc(slices.Clone(args), func(w word) bool { return isOption(w) || w.isFile })
}
