package owner

import "io/fs"

// Of returns the numbers of a file's user and group, if the system has such.
func Of(fs.FileInfo) (user, group int, known bool) { return 0, 0, false }

// Names returns how many hard links a file has, which Windows does not say here.
func Names(fs.FileInfo) uint64 { return 1 }
