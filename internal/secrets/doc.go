// Package secrets finds passwords, tokens and keys in a text. It knows nothing of records, and does no I/O.
// docs/redaction.md says what it recognises.
//
// [Find] searches a text, [ByName] judges a value by its name, and [InWords] searches a command that is
// a list of words. Each returns spans, which [Redact] replaces with [Mask].
//
// A search (search.go) has four steps:
//
//  1. One pass looks for triggers, such as "ghp_" or "password" (triggers.go). Most texts have none, and are done.
//  2. At each trigger its detector runs (detectors.go). The longer ones are in pem.go, in databases.go, and in
//     assigned.go and named.go for a value that has a secret's name. They ask names.go what a name says, and
//     values.go what a value looks like.
//  3. If a tool or a flag was seen, the text is cut into commands (shell.go, quotes.go, command.go), whose arguments
//     are read (arguments.go, places.go) by a table of tools (tools.go, toolrules.go). What stands in quotes is then searched as
//     a text of its own (escapes.go). A list of words starts at this step (list.go).
//  4. Each value is cut short where a mask could hide a command (ends.go).
//
// echoes.go finds a known secret again in another text. colours.go hides a terminal's colour codes from a search.
//
// Every hook call is a new process, so nothing is compiled or built before it is needed.
package secrets
