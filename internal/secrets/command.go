package secrets

import (
	"slices"
	"strings"
)

// A word is a word of a command, or a part of one, as it was written.
type word struct {
	text      string
	start     int  // its place in the whole text
	isFile    bool // it follows < or >
	wasQuoted bool // it started and ended with a quote
}

// from returns the word without its first n bytes, and without quotes around the rest.
func (w word) from(n int) word {
	w.text = w.text[n:]
	w.start += n
	last := len(w.text) - 1
	if last > 0 && isIn(w.text[0], `"'`) && w.text[last] == w.text[0] {
		w.text = w.text[1:last]
		w.start++
	}
	return w
}

// after returns what follows the first separator in the word, which is nothing if it has none.
func (w word) after(separator string) word {
	at := strings.Index(w.text, separator)
	if at < 0 {
		return word{}
	}
	return w.from(at + len(separator))
}

// lines cuts a word at each \n that echo or printf would turn into a line end.
func (w word) lines() []word {
	var lines []word
	start := w.start
	for text := range strings.SplitSeq(w.text, `\n`) {
		lines = append(lines, word{text: text, start: start})
		start += len(text) + len(`\n`)
	}
	return lines
}

// A command is a program's name and arguments, with whatever stands before them, such as sudo.
type command struct {
	words []word
	input word // the text that it reads from echo or from <<<, if any
	// isRunAgain says that its words so far include ssh or eval, so that another shell will read the later ones.
	isRunAgain bool
	hasShell   bool // its words so far include a program that may run its input
}

func (c *command) add(w word) {
	c.words = append(c.words, w)
	name := programName(w.text)
	// Only Windows's cmd /c counts, since "cmd" is also a common name in JSON and in a Dockerfile.
	isCmd := len(c.words) > 1 && name == "c" && programName(c.words[len(c.words)-2].text) == "cmd"
	c.isRunAgain = c.isRunAgain || runsArguments(name) || isCmd
	c.hasShell = c.hasShell || runsInput(name)
}

// hasWordAt reports whether one of the command's words starts at a place, without a quote.
func (c *command) hasWordAt(start int) bool {
	i, found := slices.BinarySearchFunc(c.words, start, func(w word, start int) int { return w.start - start })
	return found && !c.words[i].wasQuoted
}

// runsArguments reports whether a program hands its arguments to a shell, less their quotes.
func runsArguments(name string) bool {
	switch name {
	case "ssh", "eval", "watch", "parallel", "send-keys", "trap":
		return true
	}
	return false
}

// expectsScript reports whether the next word will be run by a shell.
func (c *command) expectsScript() bool {
	if c.isRunAgain || len(c.words) == 0 {
		return c.isRunAgain
	}
	last := c.words[len(c.words)-1].text
	isDashC := len(last) <= len("-euxc") && strings.HasPrefix(last, "-") && strings.HasSuffix(last, "c")
	return isDashC || endsInOneOf(last, "-command")
}

// output returns the text that a command prints, if it is an echo of one word.
func (c *command) output() word {
	if len(c.words) == 0 {
		return word{}
	}
	last := c.words[len(c.words)-1]
	for i := len(c.words) - 2; i >= 0; i-- {
		text := c.words[i].text
		if isOneOf(programName(text), "echo printf write-output") {
			return last
		}
		if !isOneOf(text, `-n -e -ne -en -- %s %s\n`) {
			break
		}
	}
	return c.quotedAlone()
}

// quotedAlone returns a command's only word, since PowerShell prints a string that stands alone.
func (c *command) quotedAlone() word {
	if len(c.words) == 1 && c.words[0].wasQuoted {
		return c.words[0]
	}
	return word{}
}
