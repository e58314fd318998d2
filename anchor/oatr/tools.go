package oatr

import (
	"slices"
	"strings"
	"sync"
)

// A tool is a program, or a family of them, that takes a secret on its command line or its input.
// A flag that names its secret, such as --password, needs no entry. Each list has spaces between its words.
type tool struct {
	names string // in lower case
	// subcommand, if set, must be among the arguments, and only those after it count.
	subcommand string
	// options take a secret as the next word, or after =. A short one may also have it attached.
	options string
	// attached take a secret only so, as in -pSECRET. The next word is something else.
	attached string
	// separator, if set, ends a part of an option's value that is no secret, such as a user's name.
	separator string
	// harmless are flags that take no secret, though their names say so.
	harmless string
	// readsWith are options with which the tool reads a secret from its input, or "always".
	readsWith string
	// find returns secrets that the other fields cannot describe.
	find func(args []word, input word) []word
}

// tools lists them all. A name may have several entries.
func tools() []tool {
	const (
		mysql = "mysql mysqldump mysqladmin mysqlimport mysqlshow mysqlcheck mysqlpump mysqlslap mysqlbinlog mysqlsh mysql_upgrade " +
			"mariadb mariadb-dump mariadb-admin mariadb-import mariadb-show mariadb-check mariadb-backup mariabackup xtrabackup"
		registries = "docker podman nerdctl buildah skopeo helm oras crane regctl cosign"
		ldap       = "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd ldapcompare ldapmodrdn"
	)
	return []tool{
		// Databases and brokers.
		{names: mysql, attached: "-p", harmless: "--password", find: misplacedPassword},
		{names: "mysqladmin mariadb-admin", subcommand: "password", find: operand(0)},
		{names: "psql pg_dump pg_dumpall pg_restore pg_basebackup createdb createuser", harmless: "--password", find: misplacedPassword},
		{names: "redis-cli valkey-cli keydb-cli redis-benchmark", options: "-a", find: redisAuth},
		{names: "redis-server valkey-server", options: "--requirepass --masterauth"},
		{names: "mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat mongotop mongofiles cqlsh", options: "-p"},
		{names: "sqlcmd osql bcp tsql mosquitto_pub mosquitto_sub ipmitool", options: "-P"}, //nolint:misspell // the broker spells it so
		{names: "sqlplus sqlldr expdp impdp rman", find: oracleLogin},
		{names: "rabbitmqctl", subcommand: "add_user", find: operand(1)},
		{names: "rabbitmqctl", subcommand: "change_password", find: operand(1)},

		// Logins.
		{names: "sshpass", find: sshpassPassword},
		{names: registries + " az oc cf", subcommand: "login", options: "-p", readsWith: "--password-stdin"},
		{names: "docker podman gcloud", harmless: "--secret"},
		{names: "skopeo podman buildah", options: "--creds --src-creds --dest-creds", separator: ":"},
		{names: "vault", subcommand: "login", find: vaultToken},
		{names: ldap, options: "-w"},
		{names: "ldappasswd slappasswd", options: "-s"},
		{names: "smbclient rpcclient smbget smbcacls net", options: "-U --user", separator: "%"},
		{names: "curl", options: "-u -U --user --proxy-user", separator: ":"},
		{names: "http https", options: "-a --auth", separator: ":"},
		{names: "lftp", options: "-u", separator: ","},

		// Accounts.
		{names: "sudo", find: sudoInput},
		{names: "chpasswd", find: func(_ []word, input word) []word { return []word{input.after(":")} }},
		{names: "passwd smbpasswd kinit", readsWith: "always"},
		{names: "useradd usermod", options: "-p"},
		{names: "htpasswd", readsWith: "-i", find: htpasswdPassword},

		// Keys and archives.
		{names: "openssl", harmless: "-pass -password -passwd -key", find: opensslPasswords},
		{names: "keytool jarsigner", options: "-storepass -keypass -srcstorepass -deststorepass -srckeypass -destkeypass -new"},
		{names: "gpg gpg2", readsWith: "--passphrase-fd"},
		{names: "ssh-keygen", options: "-N -P"},
		{names: "security", subcommand: "unlock-keychain", options: "-p"},
		{names: "security", subcommand: "create-keychain", options: "-p"},
		{names: "security", subcommand: "add-generic-password", options: "-w"},
		{names: "security", subcommand: "import", options: "-P"},
		{names: "zip unzip", options: "-P"},
		{names: "7z 7za 7zr 7zz rar unrar", attached: "-p"},

		// Settings and stores of secrets.
		{names: "aws npm pnpm yarn", subcommand: "set", find: secretSetting},
		{names: "setx", find: secretSetting},
		{names: "aws", options: "--secret-string"},
		{names: "az", subcommand: "secret", options: "--value"},
		{names: "gh", subcommand: "secret", options: "-b --body", readsWith: "set"},
		{names: "gh", subcommand: "login", readsWith: "--with-token"},
		{names: "kubectl oc", subcommand: "secret", options: "--from-literal", separator: "="},

		// Windows.
		{names: "convertto-securestring", readsWith: "always", find: plainString},
		{names: "net", subcommand: "user", find: netUserPassword},
		{names: "cmdkey", find: prefixed("/pass:")},
	}
}

var toolsByName = sync.OnceValue(func() map[string][]*tool {
	all := tools()
	byName := make(map[string][]*tool, 2*len(all))
	for i := range all {
		for name := range strings.SplitSeq(all[i].names, " ") {
			byName[name] = append(byName[name], &all[i])
		}
	}
	return byName
})

// toolTriggers returns the tools' names as a detector's triggers.
func toolTriggers() string {
	var triggers []string
	for _, t := range tools() {
		for name := range strings.SplitSeq(t.names, " ") {
			if len(name) >= 3 {
				triggers = append(triggers, name)
			} else {
				triggers = append(triggers, name+" ", name+`"`, name+"'", name+`\`, name+".")
			}
		}
	}
	return strings.Join(triggers, ",")
}

// noteTool has the text's words read if a trigger is a whole word, so not the "net" of "network".
func (s *search) noteTool(trigger span) int {
	next := byteAt(s.text, trigger.end)
	isWhole := !isWordByte(s.text[trigger.end-1]) || !isWordByte(next) && next != ':' && next != '/'
	if !isWhole {
		return trigger.start
	}
	s.hasCommand = true
	return len(s.text)
}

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
func findInCommand(c command) []span {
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
	var spans []span
	for _, w := range secrets {
		if w.text != "" && !w.isFile {
			spans = append(spans, span{w.start, w.start + len(w.text)})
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
