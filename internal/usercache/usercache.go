// Package usercache finds the folder where a user's commands keep things for one another.
package usercache

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Dir creates the folder if need be. It returns "" if the user has no place for one.
func Dir() string {
	base, err := os.UserCacheDir()
	dir := filepath.Join(base, "bobbin")
	if err != nil || os.MkdirAll(dir, 0o711) != nil {
		return ""
	}
	// The cache holds machine code, so under sudo root must not take it from its caller's home.
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil || int(stat.Uid) != os.Geteuid() || unix.Access(dir, unix.W_OK) != nil {
		return ""
	}
	return dir
}
