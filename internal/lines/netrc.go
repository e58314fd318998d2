package lines

import "strings"

// A netrcTracker follows an entry of a .netrc over its lines, since "password swordfish" alone could be prose.
type netrcTracker struct {
	inEntry bool // the lines just before held only an entry's settings
}

// hasPassword takes the next line, trimmed, and reports whether it holds a password that only the lines before give away.
func (n *netrcTracker) hasPassword(line string) bool {
	if line == "" || line[0] == '#' {
		return false
	}
	wasInEntry := n.inEntry
	n.inEntry = false
	startsEntry, hasPassword := false, false
	for line != "" {
		var name, value string
		name, line = cutNetrcWord(line)
		switch name {
		case "default":
			startsEntry = true
			continue
		case "machine", "login":
			startsEntry = true
		case "password", "account", "port":
		default:
			return false
		}
		value, line = cutNetrcWord(line)
		if value == "" || name != "machine" && isStatus(value) {
			return false
		}
		if name == "password" {
			hasPassword = true
		}
		if strings.HasPrefix(line, "#") {
			break
		}
	}
	n.inEntry = (wasInEntry || startsEntry) && !hasPassword
	return wasInEntry && hasPassword
}

// cutNetrcWord returns the first word, which may be in double quotes, and what follows the blanks after it.
func cutNetrcWord(line string) (word, rest string) {
	end := 0
	for inQuotes := false; end < len(line) && (inQuotes || line[end] != ' ' && line[end] != '\t'); end++ {
		if line[end] == '"' && (end == 0 || inQuotes && line[end-1] != '\\') {
			inQuotes = !inQuotes
		}
	}
	return line[:end], strings.TrimLeft(line[end:], " \t")
}

// isStatus knows the words of messages such as "login failed" and "password reset".
func isStatus(word string) bool {
	switch strings.ToLower(strings.TrimRight(word, ".,:!")) {
	case "reset", "required", "failed", "failure", "ok", "succeeded", "successful", "success", "expired", "changed", "updated",
		"incorrect", "invalid", "wrong", "missing", "accepted", "rejected", "denied", "error", "attempt", "prompt", "mismatch", "locked":
		return true
	}
	return false
}
