package secrets

import (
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
	// harmless are flags that take no secret, though their names say so. One that ends in = has its value attached.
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
		gpgKeyIDs  = "--edit-key --sign-key --lsign-key --quick-sign-key --quick-add-key --search-key --send-key --receive-key --trusted-key"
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
		{names: "mycli cypher-shell", options: "-p"},
		{names: "influx", options: "-t"},
		{names: "requirepass masterauth", find: onlyOperand}, // lines of a redis.conf
		{names: "pt-online-schema-change pt-archiver pt-table-checksum pt-table-sync pt-query-digest", find: perconaPassword},
		{names: "db2", subcommand: "user", find: after("using")},
		{names: "neo4j-admin", subcommand: "set-initial-password", find: operand(0)},

		// Logins.
		{names: "plink pscp psftp putty", options: "-pw"},
		{names: "xfreerdp xfreerdp3 wlfreerdp", find: prefixed("/p:")},
		{names: "rdesktop", options: "-p"},
		{names: "cf", subcommand: "auth", find: operand(1)},
		{names: "mc mcli", subcommand: "alias", find: operand(4)},
		{names: "nmcli", find: after("password wifi-sec.psk 802-11-wireless-security.psk")},
		{names: "wpa_passphrase", find: operand(1)},
		{names: "snmpwalk snmpget snmpset snmpbulkwalk", options: "-A -X -c"},
		{names: "consul nomad", options: "-encrypt"},
		{names: "tailscale", options: "--authkey"},
		{names: "ngrok", find: after("authtoken add-authtoken")},
		{names: "sshpass", find: sshpassPassword},
		{names: registries + " az oc cf", subcommand: "login", options: "-p", readsWith: "--password-stdin"},
		{names: "docker podman gcloud", harmless: "--secret"},
		{names: "skopeo podman buildah", options: "--creds --src-creds --dest-creds", separator: ":"},
		{names: "vault", subcommand: "login", find: vaultToken},
		{names: ldap, options: "-w"},
		{names: "ldappasswd slappasswd", options: "-s"},
		{names: "smbclient rpcclient smbget smbcacls net", options: "-U --user", separator: "%"},
		{names: "curl", options: "-u -U --user --proxy-user", separator: ":", find: curlCookies},
		{names: "http https", options: "-a --auth", separator: ":"},
		{names: "lftp", options: "-u", separator: ","},

		// Registries of packages.
		{names: "twine", subcommand: "upload", options: "-p"},
		{names: "uv poetry", subcommand: "publish", options: "-p"},
		{names: "poetry", subcommand: "config", find: secretSetting},
		{names: "nuget choco", subcommand: "push", options: "-k"},
		{names: "cargo", subcommand: "login", find: cargoToken},

		// Accounts.
		{names: "sudo", find: sudoInput},
		{names: "chpasswd", find: accountPasswords},
		{names: "passwd smbpasswd kinit", readsWith: "always"},
		{names: "useradd usermod", options: "-p"},
		{names: "htpasswd", readsWith: "-i", find: htpasswdPassword},

		// Keys and archives.
		{names: "openssl", harmless: "-pass -password -passwd -key", find: opensslPasswords},
		{names: "keytool jarsigner", options: "-storepass -keypass -srcstorepass -deststorepass -srckeypass -destkeypass -new"},
		{names: "gpg gpg2", readsWith: "--passphrase-fd", harmless: gpgKeyIDs},
		{names: "openssl", subcommand: "passwd", find: lastOperand},
		{names: "signtool", find: after("/p")},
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
		{names: "aws", options: "--secret-string", harmless: "--client-token --key"},
		{names: "aws", subcommand: "put-parameter", find: secureParameter},
		{names: "git", subcommand: "config", find: secretSetting},
		{names: "dotnet", subcommand: "user-secrets", find: secretSetting},
		{names: "wrangler", subcommand: "secret", readsWith: "put"},
		{names: "gcloud", subcommand: "secrets", harmless: "--secret=", readsWith: "--data-file=-"},
		{names: "docker podman", subcommand: "secret", readsWith: "create"},
		{names: "vercel", subcommand: "env", readsWith: "add"},
		{names: "pulumi", subcommand: "set", find: secretSetting},
		{names: "az", subcommand: "secret", options: "--value"},
		{names: "gh", subcommand: "secret", options: "-b --body", readsWith: "set"},
		{names: "gh", subcommand: "login", readsWith: "--with-token"},
		{names: "kubectl oc", subcommand: "secret", options: "--from-literal", separator: "="},

		// Windows.
		{names: "convertto-securestring", readsWith: "always", find: plainString},
		{names: "net", subcommand: "user", find: netUserPassword},
		{names: "net", subcommand: "use", find: netUsePassword},
		{names: "schtasks", find: after("/rp /p")},
		{names: "psexec psexec64", find: after("-p")},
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
			switch {
			case isOneOf(name, "git cargo uv dotnet"):
				// These are in too many records to read the words of each.
				triggers = append(triggers, name+" "+t.subcommand)
			case len(name) >= 3:
				triggers = append(triggers, name)
			default:
				triggers = append(triggers, name+" ", name+`"`, name+"'", name+`\`, name+".")
			}
		}
	}
	return strings.Join(triggers, ",")
}

// noteTool has the text's words read if a trigger is a whole word, so not the "net" of "network".
func (s *search) noteTool(trigger Span) int {
	next := byteAt(s.text, trigger.End)
	isWhole := !isWordByte(s.text[trigger.End-1]) || !isWordByte(next) && next != ':' && next != '/'
	if !isWhole {
		return trigger.Start
	}
	s.hasCommand = true
	return len(s.text)
}
