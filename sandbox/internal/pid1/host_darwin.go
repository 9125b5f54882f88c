package pid1

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	descriptorDir = "/dev/fd"
	maxrssUnit    = 1
)

// macOS has no namespaces, capabilities or filters to set up.

func isolate(*Plan) error                    { return nil }
func restrictThread(*Plan) error             { return nil }
func placeChild(*Plan, *syscall.SysProcAttr) {}
func afterSpawn(*Plan, int)                  {}
func openFiles(int) []unix.Stat_t            { return nil }
func resetNamespaces(*Plan) bool             { return false }
func reuseNamespaces(_, _ *Plan) error       { return errors.ErrUnsupported }

// CloneMount is for Linux.
func CloneMount(Mount) (fd int, err error) { return -1, errors.ErrUnsupported }

// taskInfo is the kernel's struct proc_taskinfo.
type taskInfo struct {
	virtual, resident uint64
	user, system      uint64 // in ticks of hw.tbfrequency
	_                 [2]uint64
	_                 [9]int32
	threads           int32
	_                 [2]int32
}

// readTask returns zeros for a process that has gone.
func readTask(pid int) (info taskInfo) {
	const callPidInfo, flavourTaskInfo = 2, 4
	//nolint:staticcheck // The library's wrapper, proc_pidinfo, needs cgo.
	_, _, _ = unix.Syscall6(unix.SYS_PROC_INFO, callPidInfo, uintptr(pid), flavourTaskInfo, 0,
		uintptr(unsafe.Pointer(&info)), unsafe.Sizeof(info))
	return info
}

// processTree lists all below init, and the orphans that are still in the
// payload's process group. An orphan that has left the group is lost.
func processTree(payload int) []process {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]process, len(infos))
	for i := range infos {
		all[i] = process{pid: int(infos[i].Proc.P_pid), parent: int(infos[i].Eproc.Ppid)}
		if int(infos[i].Eproc.Pgid) == payload {
			all[i].parent = os.Getpid()
		}
	}
	tree := descendants(all, os.Getpid())
	frequency, err := unix.SysctlUint64("hw.tbfrequency")
	if err != nil || frequency == 0 {
		frequency = uint64(time.Second)
	}
	for i := range tree {
		info := readTask(tree[i].pid)
		tree[i].threads = int64(info.threads)
		tree[i].cpu = time.Duration(float64(info.user+info.system) / float64(frequency) * float64(time.Second))
	}
	return tree
}

func ownPeak() int64 { return int64(readTask(os.Getpid()).resident) }

func residentMemory(tree []process, _ bool) (total footprint) {
	for _, p := range tree {
		total.own += int64(readTask(p.pid).resident)
	}
	return total
}

func signalTree(_ *Plan, payload int, signal unix.Signal) {
	for _, p := range processTree(payload) {
		_ = unix.Kill(p.pid, signal) // It may have gone already.
	}
}
