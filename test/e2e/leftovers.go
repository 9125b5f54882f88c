package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Leftovers lists what commands that ran in [Env] of home should have removed:
// temporary files, staging folders, and the processes of containers.
func Leftovers(home string) []string {
	left, _ := filepath.Glob(filepath.Join(home, ".tmp", "*"))
	_ = filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), ".bobbin-") {
			left = append(left, path)
		}
		return nil
	})
	return append(left, Processes(filepath.Join(home, ".tmp"))...)
}

// Processes describes those that work in or below dir, or have a part of it
// mounted, as a container does. It finds none on a system without /proc.
func Processes(dir string) (found []string) {
	for _, pid := range processesIn(dir) {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		found = append(found, fmt.Sprintf("process %d %q", pid, command))
	}
	return found
}

func processesIn(dir string) (pids []int) {
	// A mount is named from the root of its file system, which may lie anywhere above.
	mark := dir[max(0, strings.LastIndex(dir, tempPrefix)):] + "/"
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range all {
		cwd, _ := os.Readlink(process + "/cwd")
		mounts, _ := os.ReadFile(process + "/mountinfo")
		pid, err := strconv.Atoi(filepath.Base(process))
		if err == nil && pid != os.Getpid() && (strings.Contains(cwd+"/", mark) || strings.Contains(string(mounts), mark)) {
			pids = append(pids, pid)
		}
	}
	return pids
}
