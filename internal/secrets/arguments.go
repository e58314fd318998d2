package secrets

import (
	"slices"
	"strings"
)

// programName returns "mysql" for /usr/bin/mysql and for MySQL.exe, and for the [mysql and cmd=mysql of a log.
func programName(text string) string {
	const maxPath = 256
	if len(text) > maxPath || strings.HasPrefix(text, "/etc/") {
		return ""
	}
	start := len(text)
	for start > 0 && !isIn(text[start-1], `/\[{=:`) {
		start--
	}
	if isIn(byteAt(text, start-1), "=:") && !labelsCommand(text[:start-1]) {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(text[start:]), ".exe")
}

// labelsCommand reports whether a command follows a label, as it does not in DRIVER=mysql.
func labelsCommand(label string) bool {
	return NamesCommand(label) || endsInOneOf(label, "cmdline", "exec", "execstart", "execstartpre", "run", "running", "executing")
}

// findInCommand returns the secrets among a command's words. A tool may stand anywhere in it, as after sudo or docker exec.
func findInCommand(c command) []Span {
	const maxTools = 8 // each reads the rest of the words
	var secrets []word
	var seen []*tool
	toolCount, placeCount := 0, 0
	amongFiles := false   // the words are those of a program that runs none of them
	onlyOperands := false // and they follow its --
	for i, w := range c.words {
		onlyOperands = onlyOperands || amongFiles && w.text == "--"
		if !onlyOperands && !slices.ContainsFunc(seen, func(t *tool) bool { return t.knowsBetter(w.text) }) {
			secrets = append(secrets, flagValue(c.words[i:])...)
		}
		name := programName(w.text)
		if toolCount == maxTools || i > 0 && namesAThing(c.words[i-1].text) {
			continue
		}
		isArgument := amongFiles
		isProgram := i == 0 || i == 1 && !runsArguments(c.words[0].text)
		switch {
		case isProgram && takesFiles(name):
			amongFiles = true
		case amongFiles && isOneOf(w.text, "-exec -execdir foreach run"):
			amongFiles = false
		}
		if runsInput(name) {
			c.input = word{}
		}
		if isArgument || w.isFile && c.input.text != "" {
			continue
		}
		entries := toolsByName()[name]
		if entries != nil && placeCount < maxTools && namesPlace(c.words, i) {
			placeCount++
			continue
		}
		for _, t := range entries {
			found := t.secrets(c.words[i+1:], c.input)
			// In "the key used by sshpass -p tests", the tool is only mentioned.
			if i > 0 && isOneOf(c.words[i-1].text, "by the a an of for about to in from and or") {
				found = slices.DeleteFunc(found, func(w word) bool { return isPlainWord(w.text) && c.hasWordAt(w.start) })
			}
			secrets = append(secrets, found...)
			seen = append(seen, t)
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

// knowsBetter reports whether a word that looks like a secret's flag is something else to the tool, as -pmysecret is to mysql.
func (t *tool) knowsBetter(flag string) bool {
	withoutValue := flag[:strings.IndexByte(flag, '=')+1]
	return isOneOf(flag, t.harmless) || isOneOf(withoutValue, t.harmless) || t.attached != "" && strings.HasPrefix(flag, t.attached)
}

// namesAThing reports whether the word after an option is its value, as mysql is in --name mysql.
func namesAThing(option string) bool {
	return byteAt(option, 0) == '-' && isOneOf(option, "--name -name -iname -path -user -group -u --user -h --host --network --link -p")
}

// takesFiles reports whether a program's arguments are no command, so that mkdir mysql -pv holds no secret.
func takesFiles(name string) bool {
	switch name {
	case "find", "grep", "rg", "ls", "cp", "mv", "rm", "mkdir", "tar", "cargo", "tee", "cat", "sed",
		"go", "git", "pytest", "jest", "mvn", "gradle", "make", "cmake", "chown", "chgrp", "chmod", "ln", "touch", "rmdir", "du", "diff",
		"head", "tail", "wc", "tree", "cd", "man", "which", "apt", "apt-get", "apk", "yum", "dnf", "brew", "pip", "systemctl", "journalctl":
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
	if !kind.holdsFor(value.text) || isCount(strings.TrimLeft(flag, "-"), value.text) {
		return nil
	}
	if strings.HasSuffix(flag, "-pass") && strings.HasPrefix(value.text, "pass:") {
		value = value.after(":")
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
		secrets = append(secrets, input.lines()...)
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
