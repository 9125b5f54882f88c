package pid1

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/inplace"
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
	case ViewName:
		err = sendReadOnlyRoot()
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// run serves containers until the agent has no other, or one leaves something that the next could see.
func run() error {
	closeStrayDescriptors()
	unix.Umask(0o022)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT)
	var kept lasting
	for {
		fds, err := receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if kept.last == nil {
			kept.listener = os.NewFile(uintptr(fds[Listener]), ControlFile)
			tellAgent()
		} else {
			unix.Close(fds[Listener])
			if len(signals) > 0 {
				<-signals // It was meant for no container.
			}
		}
		plan, err := readPlan(fds)
		if err != nil {
			return fmt.Errorf("read the container's plan: %w", err)
		}
		exit, err := runContainer(plan, &kept, signals)
		if err != nil || !plan.Reusable || !exit.clean() || !resetNamespaces(plan) {
			return err
		}
		kept.last = plan
		tellAgent()
	}
}

// lasting is what init keeps from one container to the next.
type lasting struct {
	last     *Plan // nil during the first
	listener *os.File
	spawner  *spawner
}

// runContainer sees one container through to its exit file, and then closes its descriptors.
func runContainer(plan *Plan, kept *lasting, signals <-chan os.Signal) (exit Exit, err error) {
	ctx, hangUp := context.WithCancel(context.Background())
	s := newSupervisor(plan, kept)
	defer s.close()
	defer hangUp()
	if err := s.start(ctx); err == nil {
		exit = s.supervise(signals)
	} else if failure, ok := errors.AsType[*startError](err); ok {
		exit = Exit{Code: failure.code, Message: failure.message}
	} else {
		exit = Exit{Code: codeSetupFailed, Message: "set up the container: " + err.Error()}
	}
	exit.Version = Version
	return exit, writeExit(plan, &exit)
}

// clean reports whether the payload ran, and ended by itself.
func (e *Exit) clean() bool { return e.Cause == "" && e.Message == "" }

// closeStrayDescriptors keeps what the agent inherited from its own parent out
// of the container, and init's descriptors from the payload.
func closeStrayDescriptors() {
	for fd := AgentFD; fd < FDCount; fd++ {
		unix.CloseOnExec(fd)
	}
	for _, name := range list(descriptorDir) {
		fd, _ := strconv.Atoi(name)
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		inherited := err == nil && flags&unix.FD_CLOEXEC == 0 // Go opens its own as close-on-exec.
		if fd >= FDCount && inherited {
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

func readPlan(fds []int) (*Plan, error) {
	f, err := openAt(fds[Dir], PlanFile, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil {
		return nil, err
	}
	plan := &Plan{fds: fds}
	if err = json.Unmarshal(data, plan); err == nil && len(fds) < FirstScratch+len(plan.ScratchDirs) {
		err = errIncomplete
	}
	return plan, err
}

// writeExit does not sync: a crash of the machine that loses the file reads as
// a container that died with the machine.
func writeExit(plan *Plan, exit *Exit) error {
	data, err := json.Marshal(exit)
	if err != nil {
		return err
	}
	f, err := openAt(plan.fds[Dir], ExitFile, unix.O_WRONLY|unix.O_CREAT)
	if err != nil {
		return err
	}
	return inplace.Fill(f, data)
}
