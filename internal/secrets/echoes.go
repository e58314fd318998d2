package secrets

import "strings"

// AppendOccurrences adds each place where secret stands in text.
func AppendOccurrences(spans []Span, text, secret string) []Span {
	at := 0
	for {
		skipped := strings.Index(text[at:], secret)
		if skipped < 0 {
			return spans
		}
		at += skipped
		spans = append(spans, Span{at, at + len(secret)})
		at += len(secret)
	}
}

// AppendEchoes adds the places in text of secrets that were recognised elsewhere in its record. A weak
// password such as "reboot" is left where it may be a command, or naming it once would hide that.
func AppendEchoes(spans []Span, text string, isCommand bool, secrets []string) []Span {
	for _, secret := range secrets {
		places := AppendOccurrences(nil, text, secret)
		if len(places) == 0 {
			continue
		}
		mayBeCommand := looksLikeCommand(secret)
		for _, place := range places {
			before := strings.TrimRight(text[max(0, place.Start-maxNameSize):place.Start], " \t")
			isRun := isCommand || endsInOneOf(before, ";", "&", "|", "$(", "`", "sudo")
			if !mayBeCommand || !isRun {
				spans = append(spans, place)
			}
		}
	}
	return spans
}

// looksLikeCommand reports whether a secret is a plain word or path, several words, or holds what starts a command.
func looksLikeCommand(secret string) bool {
	if strings.HasPrefix(secret, "-----BEGIN ") {
		return false
	}
	isPlain := strings.Trim(secret, "abcdefghijklmnopqrstuvwxyz/._-") == ""
	return isPlain || strings.ContainsAny(secret, " \t\n;|`") || strings.Contains(secret, "$(") || strings.Contains(secret, "&&")
}
