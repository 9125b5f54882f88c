//go:build linux || darwin

package storage

import (
	"io/fs"
	"os"
	"syscall"
)

// Restrict makes Local a [Restricter].
func (Local) Restrict(dir, like string) error {
	model, err := os.Stat(like)
	if err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return RestrictOpen(folder, model)
}

// RestrictOpen does a [Restricter]'s work on an open folder.
func RestrictOpen(folder *os.File, model fs.FileInfo) error {
	const group, others fs.FileMode = 0o070, 0o007
	info, err := folder.Stat()
	if err != nil {
		return err
	}
	mode := info.Mode() &^ ((group | others) &^ model.Mode())

	// Rights that the model gives to its group alone must not pass to another group.
	groupOnly := mode & group &^ ((model.Mode() & others) << 3)
	if groupOnly != 0 && groupOf(info) != groupOf(model) {
		if err := folder.Chown(-1, groupOf(model)); err != nil {
			mode &^= groupOnly
		}
	}
	if mode == info.Mode() {
		return nil
	}
	return folder.Chmod(mode)
}

func groupOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Gid) }
