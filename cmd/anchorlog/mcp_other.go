//go:build !unix

package main

import "os"

// signalsForServer returns the signals that mcp leaves to its server.
func signalsForServer() []os.Signal { return []os.Signal{os.Interrupt} }

// endLike returns the exit code of a server.
func endLike(server *os.ProcessState) int { return server.ExitCode() }
