package mcpproxy

import "syscall"

// dieWithParent passes on the one signal that cannot be caught. A client that kills us means to kill the server.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
