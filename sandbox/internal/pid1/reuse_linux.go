package pid1

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// resetNamespaces removes an ended container's mounts, and reports whether the
// namespaces are then fit for another container.
func resetNamespaces(plan *Plan) bool {
	if !plan.HostNetwork && !loopbackUnused() {
		return false // Its closed connections hold their ports for a minute.
	}
	targets := []string{sharedMemory}
	for _, m := range plan.OwnMounts() {
		targets = append(targets, m.Target)
	}
	for _, target := range slices.Backward(targets) {
		isSystemFolderBelow := func(m Mount) bool { return !m.Own && strings.HasPrefix(m.Target+"/", target+"/") }
		if slices.ContainsFunc(plan.Mounts, isSystemFolderBelow) {
			return false // It would be unmounted too.
		}
		if err := unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
			return false
		}
	}
	return true
}

func loopbackUnused() bool {
	_, counters, _ := bytes.Cut(readProc(1, "net/dev", make([]byte, 4096)), []byte(" lo:"))
	return bytes.HasPrefix(bytes.TrimLeft(counters, " "), []byte("0 ")) // bytes received
}

// reuseNamespaces is isolate for namespaces that resetNamespaces has cleared.
func reuseNamespaces(plan *Plan, trees []int) error {
	own := plan.OwnMounts()
	if len(trees) != len(own) {
		return errIncomplete
	}
	if err := mountSharedMemory("", plan); err != nil {
		return err
	}
	for i, m := range own {
		if err := (detachedMount{target: m.Target, fd: trees[i]}).attach(""); err != nil {
			return fmt.Errorf("mount %s: %w", m.Target, err)
		}
	}
	return nil
}
