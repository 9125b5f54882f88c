package tempdir

import (
	"errors"
	"io/fs"
	"os"
)

// RemoveAll is [os.RemoveAll], but also removes folders that a payload has made
// read-only, as Go's module cache and many an archive do.
func RemoveAll(dir string) error {
	err := os.RemoveAll(dir)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	unlock(root)
	return os.RemoveAll(dir)
}

// unlock ignores errors: whatever stays locked fails its removal, by name.
func unlock(root *os.Root) {
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !entry.IsDir() || root.Chmod(entry.Name(), 0o700) != nil {
			continue
		}
		if below, err := root.OpenRoot(entry.Name()); err == nil {
			unlock(below)
			below.Close()
		}
	}
}
