package sandbox

import (
	"os"

	"golang.org/x/sys/unix"
)

func ownProgram() (string, error) { return os.Executable() }

// HideFromChildren keeps the processes that a payload starts from tracing it.
func HideFromChildren() error { return os.NewSyscallError("ptrace", unix.PtraceDenyAttach()) }
