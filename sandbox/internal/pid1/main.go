package pid1

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func init() {
	if len(os.Args) == 0 {
		return
	}
	var err error
	switch os.Args[0] {
	case InitName:
		err = run()
	case ProbeName:
		err = isolate(&Plan{Namespaces: true, Hostname: "probe"})
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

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

func run() error {
	closeStrayDescriptors()
	unix.Umask(0o022)
	plan, err := readPlan()
	if err != nil {
		return fmt.Errorf("read the container's plan: %w", err)
	}
	s := newSupervisor(plan)
	var exit Exit
	if err := s.start(); err == nil {
		exit = s.supervise()
	} else if failure, ok := errors.AsType[*startError](err); ok {
		exit = Exit{Code: failure.code, Message: failure.message}
	} else {
		exit = Exit{Code: codeSetupFailed, Message: "set up the container: " + err.Error()}
	}
	exit.Version = Version
	err = writeExit(&exit)
	// Namespaces take milliseconds to come down, which the agent need not wait for.
	s.control.hangUp()
	return err
}

// closeStrayDescriptors keeps what the agent inherited from its own parent out
// of the container, and init's descriptors from the payload.
func closeStrayDescriptors() {
	for fd := DoorFD; fd < FDCount; fd++ {
		unix.CloseOnExec(fd)
	}
	for _, name := range list(descriptorDir) {
		fd, _ := strconv.Atoi(name)
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd >= FDCount && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

// list returns the names in a folder, as far as it can be read.
func list(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return names
}

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func readPlan() (*Plan, error) {
	f, err := openAt(DirFD, PlanFile, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil {
		return nil, err
	}
	plan := new(Plan)
	return plan, json.Unmarshal(data, plan)
}

// writeExit does not sync: a crash of the machine that loses the file reads as
// a container that died with the machine.
func writeExit(exit *Exit) error {
	const partial = ExitFile + ".partial"
	f, err := openAt(DirFD, partial, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(exit), f.Close()); err != nil {
		return err
	}
	return unix.Renameat(DirFD, partial, DirFD, ExitFile)
}

// spawn starts the payload with the given descriptors.
func spawn(plan *Plan, files []uintptr) (pid int, err error) {
	args, env := texts(plan.Args), texts(plan.Env)
	program := plan.Program
	if program == "" {
		if program, err = lookPath(args[0], plan.Cwd, env); err != nil {
			return 0, err
		}
	}
	attr := &syscall.ProcAttr{Dir: plan.Cwd, Env: env, Files: files, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if plan.UID != 0 {
		attr.Sys.Credential = &syscall.Credential{Uid: plan.UID, Gid: plan.GID}
	}
	// Capabilities and filters belong to a thread and pass to its children, so
	// one thread takes them on, which saves a second exec. It must run nothing
	// else, and must not end: that is the parent's death that kills the payload.
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := restrictThread(plan, attr.Sys)
		if err == nil {
			if pid, err = syscall.ForkExec(program, args, attr); err != nil {
				err = explainExec(args[0], err)
			}
		}
		started <- err
		select {}
	}()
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
	return "", &startError{codeNotFound, fmt.Sprintf("program %q not found: a container sees only the node's system folders "+
		"and its working directory, so install the program on the node or bring it as a file", name)}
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
