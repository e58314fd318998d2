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
			return []word{input}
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
		if strings.HasSuffix(name, "_auth") || secrecyOf(name).holdsFor(value.text) {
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
