package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// libraryFolders are what this binary needs if it is linked dynamically. Each
// mount adds to the start of a container, so one that runs nothing else gets no more.
func libraryFolders() []string {
	return existing("/usr", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache", "/etc/ld-musl-*")
}

// systemFolders is the allow-list for native programs. Of /etc it has what they
// need in order to start, since the rest holds the host's configuration and the agent's.
func systemFolders() []string {
	return append(libraryFolders(), existing(
		"/bin", "/sbin", "/lib32",
		"/etc/alternatives", "/etc/localtime", "/etc/os-release", "/etc/nsswitch.conf",
		"/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/fonts",
		"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates",
		"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/crypto-policies",
		"/etc/java*", "/etc/python3*", "/etc/perl", "/etc/php", "/etc/R",
	)...)
}

// existing expands patterns, and leaves out links that lead nowhere.
func existing(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		paths = append(paths, matches...)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

// chownTree gives a tree to a user. It skips files with a second hard link, which may be someone else's.
func chownTree(dir string, uid, gid int) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.Type().IsRegular() {
			if info, err := entry.Info(); err != nil || info.Sys().(*syscall.Stat_t).Nlink > 1 {
				return err
			}
		}
		return os.Lchown(path, uid, gid)
	})
}

// reachable reports whether every user may pass through the folders above path.
func reachable(path string) bool {
	for path != "/" {
		path = filepath.Dir(path)
		if info, err := os.Stat(path); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}
