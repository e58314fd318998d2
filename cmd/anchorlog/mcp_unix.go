//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalsForServer returns the signals that mcp passes on to its server.
func signalsForServer() []os.Signal {
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}
}

// endLike dies of the signal that ended a server, if it can. Otherwise it returns the exit code that a shell would give for the server.
func endLike(server *os.ProcessState) int {
	status, _ := server.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return server.ExitCode()
	}
	// Go ignores the other signals, or answers them with a dump of its stacks.
	switch status.Signal() {
	case syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL:
		signal.Reset(status.Signal())
		_ = syscall.Kill(os.Getpid(), status.Signal())
		time.Sleep(time.Second) // another thread may be the one to take it
	}
	return 128 + int(status.Signal())
}
