package pid1

import (
	"bytes"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// resetNamespaces clears what an ended container has left in memory, and reports whether the
// namespaces are then fit for another. The agent clears its folders.
func resetNamespaces(plan *Plan) bool {
	if !plan.HostNetwork && !loopbackUnused() {
		return false // Its closed connections hold their ports for a minute.
	}
	if !ipcUnused() {
		return false
	}
	var shared unix.Statfs_t
	if unix.Statfs(sharedMemory, &shared) == nil && shared.Files-shared.Ffree == 1 { // only the folder itself
		return true
	}
	return unix.Unmount(sharedMemory, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil && mountSharedMemory("", plan) == nil
}

func loopbackUnused() bool {
	var buffer [1024]byte
	_, counters, _ := bytes.Cut(readProc(1, "net/dev", buffer[:]), []byte(" lo:"))
	return bytes.HasPrefix(bytes.TrimLeft(counters, " "), []byte("0 ")) // bytes received
}

// ipcUnused reports whether the IPC namespace has no System V object and no POSIX message queue.
func ipcUnused() bool {
	var buffer [512]byte
	for _, kind := range []string{"shm", "msg", "sem"} {
		table := readProc(1, "../sysvipc/"+kind, buffer[:]) // A kernel without them has no such file.
		if _, rows, _ := bytes.Cut(table, []byte("\n")); len(rows) > 0 {
			return false
		}
	}
	queues, err := messageQueues()
	if err != nil {
		return errors.Is(err, unix.ENODEV)
	}
	var stat unix.Stat_t
	return unix.Fstat(int(queues.Fd()), &stat) == nil && stat.Size == emptyQueueFolder
}

// emptyQueueFolder is the size of the folder of message queues while it has only "." and "..".
// The kernel counts 20 bytes for each entry.
const emptyQueueFolder = 2 * 20

// messageQueues is the folder of the IPC namespace's message queues. It is attached nowhere.
var messageQueues = sync.OnceValues(func() (*os.File, error) {
	config, err := unix.Fsopen("mqueue", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "mqueue"), nil
})

// reuseNamespaces is isolate for namespaces that resetNamespaces has cleared.
func reuseNamespaces(plan, before *Plan) error {
	if plan.Memory == before.Memory {
		return nil
	}
	return mount("tmpfs", sharedMemory, unix.MS_REMOUNT|noSuidNoDev, sharedMemoryOptions(plan))
}
