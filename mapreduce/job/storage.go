package job

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/internal/storage"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Target says where the job's output goes.
func (s Spec) Target() storage.Target {
	return storage.Target{Path: s.Output, Staging: s.Staging, Overwrite: s.Overwrite}
}

func checkPath(path string) error {
	if storage.IsURL(path) {
		u, err := storage.ParseURL(path)
		if err != nil || u.Kind() == storage.S3 || u.Path == "" {
			return err
		}
		if strings.Contains(u.Path, ":") || filepath.Clean(u.Path) != u.Path {
			return fmt.Errorf("%q is no path in HDFS, where a name cannot be empty, . or .., or hold a colon", path)
		}
	} else if !filepath.IsAbs(path) || filepath.Clean(path) != path || strings.ContainsRune(path, 0) {
		return fmt.Errorf("%q is not a clean, absolute path", path)
	}
	return nil
}

const (
	read   = bobbinv1.StorageAccess_STORAGE_ACCESS_UNSPECIFIED
	upload = bobbinv1.StorageAccess_STORAGE_ACCESS_UPLOAD
	write  = bobbinv1.StorageAccess_STORAGE_ACCESS_WRITE
)

// grant opens a path or a URL, and all below it, to a container.
func grant(launch *bobbinv1.Launch, path string, access bobbinv1.StorageAccess) {
	if storage.IsURL(path) {
		launch.Storage = append(launch.Storage, &bobbinv1.StorageGrant{Url: path, Access: access})
		return
	}
	for !utf8.ValidString(path) { // a grant's path is text, so grant the folder above
		path = filepath.Dir(path)
	}
	launch.Paths = append(launch.Paths, &bobbinv1.PathGrant{Path: path, Write: access == write})
}

// grantCommit lets the master publish the output. It gets the whole folder above, where
// it also clears away the staging folders of ended jobs. A local staging folder
// is temporary, so that its node removes it even if the master cannot.
func (s Spec) grantCommit(master *bobbinv1.Launch) {
	s.grantOutput(master)
	if !storage.IsURL(s.Staging) {
		master.Paths = append(master.Paths, &bobbinv1.PathGrant{Path: s.Staging, Write: true, Temporary: true})
	}
}

func (s Spec) grantOutput(master *bobbinv1.Launch) {
	grant(master, s.Output, write) // so that a refusal names the path that the user typed
	grant(master, storage.Dir(s.Output), write)
}

// grantAttempts lets a worker write files that only the master can publish.
func (s Spec) grantAttempts(worker *bobbinv1.Launch) {
	grant(worker, s.Staging, write) // Not temporary: the folder must outlive any one worker's node.
	if u, err := storage.ParseURL(s.Output); err == nil && u.Kind() == storage.S3 {
		grant(worker, s.Output, upload)
	}
}
