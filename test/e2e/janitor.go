package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A test binary that times out or is killed runs no clean-up, and daemons and
// containers are made to outlive whoever started them. So a second process, the
// janitor, waits for the first to end and then clears the suite's folder.
const janitorVariable = "BOBBIN_E2E_JANITOR"

// startJanitor returns a function that has the janitor do its work now.
func startJanitor(dir string) (dismiss func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	janitor := exec.Command(self)
	janitor.Env = append(os.Environ(), janitorVariable+"="+dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	lifeline, err := janitor.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		_ = lifeline.Close()
		_ = janitor.Wait() // the tests' results stand
	}, janitor.Start()
}

func beJanitorIfAsked() {
	dir := os.Getenv(janitorVariable)
	if !strings.HasPrefix(filepath.Base(dir), tempPrefix) {
		return
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, the tests have
	if Demolish(dir) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// Demolish kills the processes that work in a folder, and removes it.
func Demolish(dir string) error {
	Poll(func() bool {
		killed := false
		for _, pid := range processesIn(dir) {
			killed = syscall.Kill(pid, syscall.SIGKILL) == nil || killed
		}
		return !killed
	})
	return os.RemoveAll(dir)
}
