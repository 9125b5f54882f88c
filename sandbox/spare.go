package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/bobbin-run/bobbin/internal/inplace"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// An init that is reused keeps its mounts, and so needs the very folders that they show. Between
// two containers those are emptied, and wait under another name as a spare.

// vacate removes a container's folder, by making it its idle init's spare if it can.
func (r *Runtime) vacate(c *Container) error {
	idle := r.takeIdle(func(idle *idleInit) bool { return idle.initProcess == c.init && idle.last == c.plan })
	if idle == nil {
		return tempdir.RemoveAll(c.dir)
	}
	spare := filepath.Join(filepath.Dir(c.dir), fmt.Sprint("spare-", c.init.Pid))
	if !empty(c.dir) || os.Rename(c.dir, spare) != nil {
		c.init.stop()
		return tempdir.RemoveAll(c.dir)
	}
	r.keepIdle(&idleInit{initProcess: c.init, last: c.plan, spare: spare})
	return nil
}

// empty removes all that one container has left in its folder, and reports whether the folder is then as new.
func empty(dir string) bool {
	ok := removeEntries(
		dir,
		filepath.Base(WorkDir(dir)),
		filepath.Base(tempDir(dir)),
		pid1.ControlFile,
		initLog,
		pid1.PlanFile,
		pid1.ExitFile,
	)
	for _, record := range []string{pid1.PlanFile, pid1.ExitFile} { // Blanking them is cheaper than making others.
		ok = ok && inplace.Write(filepath.Join(dir, record), []byte("\n")) == nil
	}
	for _, folder := range []string{WorkDir(dir), tempDir(dir)} {
		ok = ok && isAsMade(folder, dir) && removeEntries(folder)
	}
	return ok
}

func removeEntries(dir string, except ...string) bool {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && !slices.Contains(except, entry.Name()) {
			err = tempdir.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	return err == nil
}

// moveIn renames the spare to dir. It first takes over the files that the caller has put in dir's working directory.
func (idle *idleInit) moveIn(dir string, plan *pid1.Plan) error {
	if _, err := os.Lstat(dir); err == nil {
		placed, _ := os.ReadDir(WorkDir(dir)) // There may be none.
		for _, entry := range placed {
			if err := os.Rename(filepath.Join(WorkDir(dir), entry.Name()), filepath.Join(WorkDir(idle.spare), entry.Name())); err != nil {
				return err
			}
		}
		if err := errors.Join(os.RemoveAll(dir), chownTree(WorkDir(idle.spare), int(plan.UID), int(plan.GID))); err != nil {
			return err
		}
	}
	return os.Rename(idle.spare, dir)
}
