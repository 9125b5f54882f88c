//go:build !linux

package peers

import "syscall"

func tethered() *syscall.SysProcAttr { return nil }
