// Package cli has what all of anchorlog's commands share.
//
// A command returns an error, and [Finish] prints it and picks the exit code. So
// every error reads the same way: "anchorlog: ", what is wrong, and what to do next.
//
//   - exit.go: exit codes, and how an error ends a command. hints.go: what to type about a library's error.
//   - usage.go: errors in the call itself, and commands that only hold others.
//   - flags.go: the flags that many commands have. timeflags.go reads times and durations.
//   - output.go: JSON, warnings and progress. logging.go is for commands that keep running.
//   - files.go: reading a file that the user named.
package cli
