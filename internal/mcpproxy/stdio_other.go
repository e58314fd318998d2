//go:build !linux

package mcpproxy

import "syscall"

// dieWithParent can do nothing here. If we are killed, the server sees the end of its input.
func dieWithParent() *syscall.SysProcAttr { return nil }
