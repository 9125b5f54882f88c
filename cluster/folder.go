package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/nodeagent"
)

const (
	folderPrefix = "bobbin-cluster-"
	// visitorsFile has a shared lock on it from each other process that uses the cluster.
	visitorsFile = "guests"

	visitorPatience = 2 * time.Second
)

// A folder is where an embedded cluster lives.
type folder struct{ *tempdir.Dir }

func newFolder() (*folder, error) {
	dir, err := tempdir.New(folderPrefix)
	if err != nil {
		return nil, err
	}
	// Containers run under other user ids, and pass through to their own folders.
	if err := errors.Join(os.Chmod(dir.Path, 0o711), create(dir.Path, map[string][]byte{visitorsFile: nil})); err != nil {
		return nil, errors.Join(err, dir.Remove())
	}
	return &folder{dir}, nil
}

// sweep removes what this user's killed commands have left, also outside their
// folders. It reports nothing: that is no fault of the command that runs now.
func sweep() {
	for dir := range tempdir.Abandoned(folderPrefix) {
		for number := 1; ; number++ {
			node, err := LoadNode(filepath.Join(dir.Path, NodeName(number)+".yaml"))
			if err != nil {
				break
			}
			_ = nodeagent.Purge(node.DataDir)
		}
		_ = dir.Remove()
	}
}

// awaitVisitors gives other processes a moment to finish what they are reading.
func (f *folder) awaitVisitors() {
	visitors, err := os.Open(filepath.Join(f.Path, visitorsFile))
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), visitorPatience)
	defer cancel()
	go func() {
		defer cancel()
		defer visitors.Close()
		_ = unix.Flock(int(visitors.Fd()), unix.LOCK_EX) // Without the lock, the cluster just ends sooner.
	}()
	<-ctx.Done()
}

// ErrGone is the error for an embedded cluster whose process has ended.
var ErrGone = errors.New("the embedded cluster has ended")

// Visit asks the embedded cluster with the given client file, in another process,
// to wait for the call of leave before it ends. It waits only a short while.
func Visit(clientFile string) (leave func(), err error) {
	dir := filepath.Dir(clientFile)
	if f, err := tempdir.Claim(dir); !errors.Is(err, tempdir.ErrInUse) {
		if err == nil {
			f.Release()
		}
		return nil, ErrGone
	}
	visitors, err := os.Open(filepath.Join(dir, visitorsFile))
	if err != nil {
		return nil, ErrGone
	}
	if err := unix.Flock(int(visitors.Fd()), unix.LOCK_SH); err != nil {
		return nil, errors.Join(err, visitors.Close())
	}
	return func() { _ = visitors.Close() }, nil
}
