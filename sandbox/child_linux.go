package sandbox

import (
	"os"

	"golang.org/x/sys/unix"
)

func ownProgram() (string, error) { return "/proc/self/exe", nil }

// HideFromChildren keeps the processes that a payload starts from tracing it,
// and from opening its descriptors, memory and environment through /proc.
func HideFromChildren() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}
