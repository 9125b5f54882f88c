package wasm

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// setTimes is futimens, which package unix offers only by way of /proc.
func setTimes(fd int, times []unix.Timespec) error {
	if _, _, code := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times[0])), 0, 0, 0); code != 0 {
		return code
	}
	return nil
}
