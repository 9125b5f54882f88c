package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/script"
)

// Exit codes of a payload that never ran, as in a shell.
const (
	codeSetupFailed = 125
	codeCannotRun   = 126
	codeNotFound    = 127
)

// A startError is a payload that could not be executed.
type startError struct {
	code    int
	message string
}

func (e *startError) Error() string { return e.message }

// A spawner starts payloads from one thread. Capabilities and filters belong to a thread and pass
// to its children, so that one takes them on, which saves a second exec. It runs nothing else, and
// lasts as long as init: when it ends, the kernel sends the payload its parent-death signal, SIGKILL.
type spawner struct{ jobs chan func(restriction error) }

// newSpawner serves the plan, and those that follow it.
func newSpawner(plan *Plan) *spawner {
	s := &spawner{jobs: make(chan func(error))}
	go func() {
		runtime.LockOSThread()
		err := restrictThread(plan)
		for job := range s.jobs {
			job(err)
		}
	}()
	return s
}

// spawn starts the payload with the given descriptors.
func (s *spawner) spawn(plan *Plan, files []uintptr) (pid int, err error) {
	args, env := texts(plan.Args), texts(plan.Env)
	program := plan.Program
	if program == "" {
		if program, err = lookPath(args[0], plan.Cwd, env); err != nil {
			return 0, err
		}
		if err := script.Check(plan.Cwd, args); err != nil {
			return 0, &startError{codeCannotRun, err.Error()}
		}
	}
	attr := &syscall.ProcAttr{Dir: plan.Cwd, Env: env, Files: files, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if plan.UID != 0 {
		attr.Sys.Credential = &syscall.Credential{Uid: plan.UID, Gid: plan.GID, Groups: plan.Groups}
	}
	placeChild(plan, attr.Sys)
	started := make(chan error, 1)
	s.jobs <- func(err error) {
		if err == nil {
			if pid, err = syscall.ForkExec(program, args, attr); err != nil {
				err = explainExec(args[0], err)
			}
		}
		started <- err
	}
	err = <-started
	return pid, err
}

func texts(raw [][]byte) []string {
	out := make([]string, len(raw))
	for i, b := range raw {
		out[i] = string(b)
	}
	return out
}

// lookPath prefers a program that was brought to the working directory.
func lookPath(name, cwd string, env []string) (string, error) {
	var path string
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	dirs := append([]string{cwd}, strings.Split(path, ":")...)
	if strings.Contains(name, "/") {
		dirs = []string{cwd}
	}
	var notExecutable string
	for _, dir := range dirs {
		candidate := name
		if !strings.HasPrefix(candidate, "/") {
			candidate = dir + "/" + name
		}
		if !strings.HasPrefix(candidate, "/") {
			candidate = cwd + "/" + candidate
		}
		info, err := os.Stat(candidate)
		if err != nil {
			continue
		}
		if info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return candidate, nil
		}
		notExecutable = candidate
	}
	if notExecutable != "" {
		return "", explainExec(name, unix.EACCES)
	}
	return "", &startError{
		codeNotFound,
		fmt.Sprintf("program %q not found: a container sees only its working directory, and its image or "+
			"the node's system folders, so install the program there or bring it as a file; in an image, files are in $BOBBIN_WORK", name),
	}
}

func explainExec(name string, err error) error {
	why := err.Error()
	switch {
	case errors.Is(err, unix.ENOENT):
		why = "its interpreter (the #! line, or the dynamic loader) is not in the container"
	case errors.Is(err, unix.ENOEXEC):
		why = "it is not a program for this machine (a script needs a #! line)"
	case errors.Is(err, unix.EACCES):
		why = "it is not a file that the container's user may execute (chmod a+rx)"
	}
	return &startError{codeCannotRun, fmt.Sprintf("cannot run %q: %s", name, why)}
}
