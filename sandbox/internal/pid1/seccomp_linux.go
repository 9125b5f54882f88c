package pid1

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// auditArch is this processor's name in seccomp, or zero if there is no filter for it.
func auditArch() uint32 {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64
	}
	return 0
}

// HasSeccomp reports whether a plan may ask for the filter.
func HasSeccomp() bool {
	action := uint32(unix.SECCOMP_RET_ERRNO)
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action)))
	return errno == 0 && auditArch() != 0
}

// deniedCalls reach other processes, change the container's layers, or open
// parts of the kernel that batch work has no use for and exploits often do.
// Most need a capability as well; the filter is the second lock.
var deniedCalls = [...]uint32{
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PROCESS_MADVISE,
	unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES,

	unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT,
	unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR, unix.SYS_FSOPEN, unix.SYS_FSCONFIG,
	unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_BY_HANDLE_AT,

	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,

	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD,
	unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_SYSLOG, unix.SYS_ACCT,
	unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME,
}

// newestCall is the last that deniedCalls was chosen from. Later ones, and the
// x32 ones, look unimplemented, which C libraries know how to handle.
const newestCall = unix.SYS_MSEAL

const namespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// filter is assembled here because a seccomp library would build its tables of
// call names at every start of the binary.
func filter(families []uint32) []unix.SockFilter {
	// Offsets in struct seccomp_data, on a little-endian processor.
	const call, arch, firstArgument = 0, 4, 16
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	// skip jumps over yes instructions if the test holds, and over no otherwise.
	skip := func(test uint16, value uint32, yes, no int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(yes), Jf: uint8(no)}
	}
	fail := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}

	program := []unix.SockFilter{
		load(arch), skip(unix.BPF_JEQ, auditArch(), 1, 0), {Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_KILL_PROCESS},
		load(call), skip(unix.BPF_JGT, newestCall, 0, 1), fail(unix.ENOSYS),
	}
	for i, denied := range deniedCalls {
		program = append(program, skip(unix.BPF_JEQ, denied, len(deniedCalls)-i, 0))
	}
	program = append(program,
		unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: 1}, fail(unix.EPERM),
		skip(unix.BPF_JEQ, unix.SYS_CLONE, 0, 4), load(firstArgument), skip(unix.BPF_JSET, namespaceFlags, 0, 1), fail(unix.EPERM), allow,
		skip(unix.BPF_JEQ, unix.SYS_SOCKET, 0, len(families)+2), load(firstArgument),
	)
	for i, family := range families {
		program = append(program, skip(unix.BPF_JEQ, family, len(families)-i, 0))
	}
	return append(program, fail(unix.EAFNOSUPPORT), allow)
}

func applySeccomp(plan *Plan) error {
	// Other families, vsock among them, are not held by a network namespace.
	families := []uint32{unix.AF_UNIX}
	if plan.Namespaces || plan.HostNetwork {
		families = append(families, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	}
	program := filter(families)
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&header))); errno != 0 {
		return errno
	}
	return nil
}
