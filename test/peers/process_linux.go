package peers

import "syscall"

// tethered ends a server with a test that panics or times out.
func tethered() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
