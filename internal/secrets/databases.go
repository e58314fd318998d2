package secrets

import (
	"path"
	"strings"
)

// This file finds the passwords in SQL, in connection strings and in a .pgpass.

var sqlPassword = anchored(`(?i:identified (?:with \w{1,40} )?by(?: password)?|password(?: for [^\s=]{1,99} ?=| ?=)?)` +
	`\s{0,9}(?:\(|[NE])?(?:'((?:[^'\n]|''){1,256})'|"([^"\\\n]{1,256})")|(?i:identified by) ([\w#$]{1,99})`)

// findInSQL finds the password after IDENTIFIED BY or PASSWORD, in a statement that can set one.
func (s *search) findInSQL(trigger Span) int {
	if followsWord(s.text, trigger.Start) || !isIn(byteAt(s.text, trigger.End), " (='\n") {
		return trigger.End
	}
	statement := s.before(trigger.Start)
	statement = strings.ToLower(statement[strings.LastIndexByte(statement, ';')+1:])
	has := func(words string) bool { return strings.Contains(statement, words) }
	isAboutAccount := (has("create ") || has("alter ")) && (has(" user ") || has(" role ") || has(" login ") || has(" link "))
	if !isAboutAccount && !has("grant ") && !has("set password ") && !strings.HasSuffix(statement, "set ") {
		return trigger.End
	}
	value, end, found := s.match(sqlPassword(), trigger.Start)
	isBare := !isIn(byteAt(s.text, value.Start-1), `"'`)
	isKeyword := isBare && isOneOf(strings.ToLower(s.text[value.Start:value.End]), "random values password")
	if found && !isKeyword {
		s.values = append(s.values, value)
	}
	return end
}

// findInDSN finds the password in user:password@tcp(host)/database.
func (s *search) findInDSN(trigger Span) int {
	login := s.before(trigger.Start)
	login = login[strings.LastIndexAny(login, " \t\n\"'`")+1:]
	if _, afterScheme, found := strings.Cut(login, "://"); found {
		login = afterScheme
	}
	_, password, found := strings.Cut(login, ":")
	if found {
		s.values = append(s.values, Span{trigger.Start - len(password), trigger.Start})
	}
	return trigger.End
}

// shortDSNTriggers returns "@/" with each byte that can follow it, since a trigger needs three.
func shortDSNTriggers() string {
	const next = "abcdefghijklmnopqrstuvwxyz0123456789_?$%\"' \n"
	return "@/" + strings.Join(strings.Split(next, ""), ",@/")
}

// findInShortDSN finds the password in user:password@/database, but none in a path such as curl's a:b=@/tmp/file.
func (s *search) findInShortDSN(trigger Span) int {
	end := trigger.Start + len("@/")
	for isWordByte(byteAt(s.text, end)) {
		end++
	}
	isPath := byteAt(s.text, end) == '/' || byteAt(s.text, end) == '.' && isLetter(byteAt(s.text, end+1))
	if isPath || isIn(byteAt(s.text, trigger.Start-1), ":\"' ") {
		return end
	}
	s.findInDSN(trigger)
	return end
}

// findInPgpass finds the password in host:port:database:user:password. The trigger is the colon before the port.
func (s *search) findInPgpass(trigger Span) int {
	const delimiters = " \t\r\n\"'"
	host := s.before(trigger.Start)
	host = host[strings.LastIndexAny(host, delimiters)+1:]
	// Without these tests, a line of grep -n could count.
	isFile := strings.IndexByte(host, '/') > 0 || isOneOf(path.Ext(host), ".go .py .js .ts .c .h .rs .rb .java .log .txt .md .json")
	if host == "" || isFile || strings.Contains(host, ":") {
		return trigger.Start
	}
	rest := s.text[trigger.Start+1 : min(len(s.text), trigger.Start+maxLookBack)]
	if end := strings.IndexAny(rest, delimiters); end >= 0 {
		rest = rest[:end]
	}
	fields := strings.SplitN(rest, ":", 4)
	if len(fields) < 4 || fields[0] != "*" && strings.Trim(fields[0], "0123456789") != "" || fields[1] == "" || fields[2] == "" {
		return trigger.Start
	}
	end := trigger.Start + 1 + len(rest)
	password := strings.TrimSuffix(fields[3], `\n`)
	if strings.Count(password, ":") == strings.Count(password, `\:`) && password != "*" {
		start := end - len(fields[3])
		s.values = append(s.values, Span{start, start + len(password)})
	}
	return end
}
