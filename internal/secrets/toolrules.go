package secrets

import (
	"slices"
	"strings"
)

// This file has the functions that the table in tools.go names, for secrets that its other fields cannot describe.

// operand returns a function that finds one operand by its place, from 0.
func operand(n int) func([]word, word) []word {
	return func(args []word, _ word) []word {
		all := operands(args)
		return all[min(n, len(all)):min(n+1, len(all))]
	}
}

// prefixed returns a function that finds what follows a prefix in any argument.
func prefixed(prefix string) func([]word, word) []word {
	return func(args []word, _ word) (secrets []word) {
		for _, w := range args {
			if hasPrefixFold(w.text, prefix) {
				secrets = append(secrets, w.from(len(prefix)))
			}
		}
		return secrets
	}
}

// opensslPasswords finds pass:SECRET, and the value of -k or -K, which unlike other short options is never attached.
func opensslPasswords(args []word, input word) []word {
	secrets := prefixed("pass:")(args, input)
	for i := 1; i < len(args); i++ {
		if isOneOf(args[i-1].text, "-k -K") {
			secrets = append(secrets, args[i])
		}
	}
	return secrets
}

// misplacedPassword is for tools whose --password only makes them ask. They take the next word
// for a database's name, but one with a digit is more likely a password that was put there by mistake.
func misplacedPassword(args []word, _ word) []word {
	at := slices.IndexFunc(args, func(w word) bool { return w.text == "--password" })
	if at < 0 || at+1 == len(args) || !strings.ContainsAny(args[at+1].text, "0123456789") {
		return nil
	}
	return flagValue(args[at:])
}

// sshpassPassword reads only sshpass's own options, since those of ssh follow.
func sshpassPassword(args []word, _ word) []word {
	for i := 0; i < len(args) && isOption(args[i]); i++ {
		if strings.HasPrefix(args[i].text, "-p") {
			return []word{optionValue(args[i:], "-p")}
		}
		if isOneOf(args[i].text, "-f -d -P") {
			i++
		}
	}
	return nil
}

// sudoInput returns the input of sudo -S, unless that would be run or saved when sudo asks for no password.
func sudoInput(args []word, input word) []word {
	if input.text == "" || len(args) == 0 || hasWord(args, "tee") {
		return nil
	}
	last := programName(args[len(args)-1].text)
	if runsInput(last) || isOneOf(last, "- -s -i") {
		return nil
	}
	for i := 0; i < len(args) && isOption(args[i]); i++ {
		option := args[i].text
		if option == "--stdin" || byteAt(option, 1) != '-' && strings.Contains(option, "S") {
			return input.lines()
		}
		if isOneOf(option, "-u -g -p") {
			i++
		}
	}
	return nil
}

// redisAuth finds the password in AUTH [user] password.
func redisAuth(args []word, _ word) []word {
	for i := 0; i < len(args)-1; i++ {
		switch {
		case isOneOf(args[i].text, "-h -p -n -s -u -a --user"):
			i++
		case strings.EqualFold(args[i].text, "auth"):
			return args[min(i+2, len(args)-1):][:1]
		case !isOption(args[i]):
			return nil
		}
	}
	return nil
}

// oracleLogin finds the password in user/password@database.
func oracleLogin(args []word, _ word) []word {
	for _, w := range operands(args) {
		user, _, found := strings.Cut(strings.TrimPrefix(w.text, "userid="), "/")
		if !found || user == "" || strings.ContainsAny(user, "@=.:~") {
			continue
		}
		password := w.after("/")
		if at := strings.LastIndexByte(password.text, '@'); at >= 0 {
			password.text = password.text[:at]
		}
		password.text, _, _ = strings.Cut(password.text, " as ")
		return []word{password.from(0)}
	}
	return nil
}

// vaultToken finds the token in vault login TOKEN.
func vaultToken(args []word, _ word) []word {
	return slices.DeleteFunc(operands(args), func(w word) bool { return len(w.text) < 12 || strings.Contains(w.text, "=") })
}

// htpasswdPassword finds the last operand, if -b says that it is the password.
func htpasswdPassword(args []word, _ word) []word {
	isBatch := slices.ContainsFunc(args, func(w word) bool { return isOption(w) && strings.Contains(w.text, "b") })
	all := operands(args)
	if !isBatch || len(all) < 2 {
		return nil
	}
	return all[len(all)-1:]
}

// secretSetting finds the value in NAME VALUE or NAME=VALUE, if the name is a secret's.
func secretSetting(args []word, _ word) []word {
	all := operands(args)
	for i, w := range all {
		name, _, hasValue := strings.Cut(w.text, "=")
		value := w.after("=")
		if !hasValue && i+1 < len(all) {
			value = all[i+1]
		}
		if strings.EqualFold(name, "user.signingkey") {
			return nil // git takes the id of a key
		}
		isToken := strings.HasSuffix(name, "_auth") || strings.HasPrefix(name, "pypi-token.")
		if isToken || secrecyOf(name).holdsFor(value.text) {
			return []word{value}
		}
	}
	return nil
}

// plainString finds the string that ConvertTo-SecureString is given.
func plainString(args []word, input word) []word {
	isPlain := slices.ContainsFunc(args, func(w word) bool { return hasPrefixFold(w.text, "-AsPlain") })
	if !isPlain {
		return nil
	}
	return operand(0)(args, input)
}

// netUserPassword finds the password in net user NAME PASSWORD.
func netUserPassword(args []word, _ word) []word {
	if len(args) < 2 || isIn(byteAt(args[1].text, 0), "/*-") {
		return nil
	}
	return args[1:2]
}

// after returns a function that finds the word after any of the keywords, which are in lower case.
func after(keywords string) func([]word, word) []word {
	return func(args []word, _ word) (secrets []word) {
		for i := 1; i < len(args); i++ {
			if isOneOf(strings.ToLower(args[i-1].text), keywords) && !isOption(args[i]) && args[i].text != "*" {
				secrets = append(secrets, args[i])
			}
		}
		return secrets
	}
}

// onlyOperand finds the argument of a setting such as requirepass, unless more words follow, as in a sentence.
func onlyOperand(args []word, _ word) []word {
	if len(args) != 1 || isOption(args[0]) || isProse(args[0].text) {
		return nil
	}
	return args
}

// lastOperand finds the last argument, unless it is an option or the value of one that takes no secret.
func lastOperand(args []word, _ word) []word {
	args = slices.DeleteFunc(slices.Clone(args), func(w word) bool { return w.isFile })
	last := len(args) - 1
	if last < 0 || isOption(args[last]) || last > 0 && isOneOf(args[last-1].text, "-salt -in --registry") {
		return nil
	}
	return args[last:]
}

// accountPasswords finds the password in each line of user:password.
func accountPasswords(_ []word, input word) []word {
	lines := input.lines()
	for i := range lines {
		lines[i] = lines[i].after(":")
	}
	return lines
}

// perconaPassword finds the password in h=host,u=user,p=password.
func perconaPassword(args []word, _ word) (secrets []word) {
	for _, w := range args {
		password := w.after(",p=")
		password.text, _, _ = strings.Cut(password.text, ",")
		secrets = append(secrets, password)
	}
	return secrets
}

// secureParameter finds the value of a parameter that AWS is to keep encrypted.
func secureParameter(args []word, input word) []word {
	if !hasWord(args, "SecureString --type=SecureString") {
		return nil
	}
	return append(after("--value")(args, input), prefixed("--value=")(args, input)...)
}

// netUsePassword finds the password in net use [DRIVE] \\SERVER\SHARE [/user:NAME] PASSWORD.
func netUsePassword(args []word, _ word) []word {
	args = slices.DeleteFunc(operands(args), func(w word) bool { return isIn(byteAt(w.text, 0), "/*") })
	share := slices.IndexFunc(args, func(w word) bool { return strings.HasPrefix(w.text, `\\`) })
	if share < 0 || share+1 == len(args) {
		return nil
	}
	return args[share+1:][:1]
}

// curlCookies finds the values in -b 'NAME=VALUE; NAME=VALUE' that look random, as a session's does and a preference's does not.
func curlCookies(args []word, input word) (secrets []word) {
	for _, list := range after("-b --cookie")(args, input) {
		start := list.start
		for cookie := range strings.SplitSeq(list.text, ";") {
			value := word{text: cookie, start: start}.after("=")
			if looksRandom(value.text) {
				secrets = append(secrets, value)
			}
			start += len(cookie) + len(";")
		}
	}
	return secrets
}

// cargoToken finds the token in cargo login TOKEN. That has a digit, unlike a word after cargo test login.
func cargoToken(args []word, input word) []word {
	return slices.DeleteFunc(append(lastOperand(args, input), input), func(w word) bool { return !hasDigit(w.text) })
}
