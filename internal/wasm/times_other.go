//go:build !linux

package wasm

import "golang.org/x/sys/unix"

// setTimes keeps microseconds only: package unix has no futimens here.
func setTimes(fd int, times []unix.Timespec) error {
	return unix.Futimes(fd, []unix.Timeval{unix.NsecToTimeval(times[0].Nano()), unix.NsecToTimeval(times[1].Nano())})
}
