package command

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
	"github.com/bobbin-run/bobbin/internal/config"
)

// RewriteFile durably replaces what a file holds. The file keeps its owner, its mode and any link to it.
func RewriteFile(path string, text []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	owner := info.Sys().(*syscall.Stat_t)
	err = ReplaceFile(path, info.Mode().Perm(), func(f *os.File) error {
		_, err := f.Write(text)
		return errors.Join(err, f.Chown(int(owner.Uid), int(owner.Gid)), f.Sync())
	})
	if err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}

// saveCA puts the cluster's new certificates into the client file.
func (inv *Invocation) saveCA(ca string) {
	if err := replaceCA(inv.Cluster, ca); err != nil {
		inv.Console.Note("The cluster's authority has changed, and %s could not be updated: %v. It still works. "+
			"To stop trusting the old authority, run a command with a writable copy, and use that.", inv.Cluster, Cause(err))
		return
	}
	inv.Console.Note("The cluster's authority has changed. Updated ca in %s.", inv.Cluster)
}

// replaceCA changes one value of a client file, and keeps the others and the comments.
func replaceCA(path, ca string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // A pipe cannot be read again.
		return errors.New("it is not a regular file")
	}
	text, err := config.Read(path)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	for _, mapping := range document.Content {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if mapping.Content[i].Value != "ca" {
				continue
			}
			mapping.Content[i+1].SetString(ca)
			if text, err = yaml.Marshal(&document); err != nil {
				return err
			}
			return RewriteFile(path, text)
		}
	}
	return errors.New("it has no ca")
}
