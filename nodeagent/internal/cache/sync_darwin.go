package cache

import "golang.org/x/sys/unix"

// syncDisk writes out every file system, since macOS cannot pick one.
func syncDisk(string) error { return unix.Sync() }
