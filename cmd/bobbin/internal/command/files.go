package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Absolute returns the absolute form of a local path that was given to flag.
func Absolute(flag, path string) (string, error) {
	switch {
	case path == "":
		return "", fmt.Errorf("%s is empty", flag)
	case strings.Contains(path, "://"):
		return "", fmt.Errorf("%s %s is a URL: give the path of a file or a folder", flag, path)
	}
	return filepath.Abs(resolveParents(ExpandHome(path)))
}

// ExpandHome replaces a leading ~ with the home folder, which a shell does not do in a quoted
// glob or in --output=~/counts. If the working folder has a file called ~, the path means that.
func ExpandHome(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	if _, err := os.Lstat("~"); err == nil {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return home + path[len("~"):]
}

// resolveParents rewrites a path whose .. the system takes differently from [filepath.Abs]:
// after a symbolic link, it leads to the folder above the link's target.
func resolveParents(path string) string {
	last := strings.LastIndex("/"+path+"/", "/../")
	if last < 0 {
		return path
	}
	head, rest := path[:last+len("..")], path[last+len(".."):]
	if dir, err := os.Getwd(); err == nil && !filepath.IsAbs(head) {
		head = dir + "/" + head
	}
	resolved, err := filepath.EvalSymlinks(head)
	if err != nil {
		return path
	}
	// Where both agree the path keeps its spelling, which is the one that data grants name.
	if lexical, _ := filepath.EvalSymlinks(filepath.Clean(head)); lexical == resolved {
		return path
	}
	return resolved + rest
}

// ReplaceFile puts a file at path once fill has succeeded, and never half of one.
func ReplaceFile(path string, mode fs.FileMode, fill func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".bobbin-*")
	if err != nil {
		return err
	}
	if err = errors.Join(fill(f), f.Chmod(mode), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

// Cause strips the name of the system call, and the path, from a file error.
func Cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
