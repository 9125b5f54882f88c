package pid1

import (
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LandlockABI is the kernel's version of Landlock, or zero if it has none.
func LandlockABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// MinLandlockABI is the first that lets a file be renamed into another folder.
const MinLandlockABI = 2

// applyLandlock stands in for a mount namespace: the host's other files stay
// visible, but cannot be opened or changed. It binds the calling thread alone,
// where the Landlock library would bind all of init.
func applyLandlock(plan *Plan) error {
	const (
		read     = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
		forFiles = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
			unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
		upToRefer = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1 // every right that MinLandlockABI has
		truncates = 3                                    // the ABI that controls truncation
		scopes    = 6                                    // the ABI that controls signals and abstract sockets
	)
	abi := LandlockABI()
	attr := unix.LandlockRulesetAttr{Handled_access_fs: upToRefer}
	if abi >= truncates {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi >= scopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))

	mounts := append([]Mount(nil), plan.Mounts...)
	stdin := descriptorDir + "/" + strconv.Itoa(plan.fds[Stdin])
	for _, path := range []string{"/proc", "/etc/passwd", "/etc/group", "/etc/hosts", "/proc/self/exe", stdin} {
		mounts = append(mounts, Mount{Source: path})
	}
	for _, device := range devices {
		mounts = append(mounts, Mount{Source: device, Writable: true})
	}
	for _, m := range mounts {
		fd, err := unix.Open(m.Source, unix.O_PATH|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return &os.PathError{Op: "open", Path: m.Source, Err: err}
		}
		rule := unix.LandlockPathBeneathAttr{Allowed_access: read, Parent_fd: int32(fd)}
		if m.Writable {
			rule.Allowed_access = attr.Handled_access_fs
		}
		var st unix.Stat_t
		if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
			rule.Allowed_access &= forFiles
		}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
			uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		unix.Close(fd)
		if errno != 0 && errno != unix.EBADFD { // A file that has no path needs no rule.
			return &os.PathError{Op: "allow", Path: m.Source, Err: errno}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
