package sandbox

import (
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// A host is what this process may do to confine others.
type host struct {
	// namespaces is nil if init can have its own, and otherwise says why not.
	namespaces error
	// rootless means that the other namespaces need a user namespace around them.
	rootless          bool
	landlock, seccomp bool
	// ids are the user and group ids that a payload can be given.
	ids []idRange

	// self is the path by which a process of this binary executes it again.
	self string
	// copyOfSelf stands in for a binary that other users may not execute.
	copyOfSelf *os.File
}

type idRange struct{ first, count uint64 }

// inspectHost probes only once: that starts a process, and the answer does not change.
var inspectHost = sync.OnceValues(probeHost)

func (h *host) canBecome(id uint32) bool {
	return id != 0 && slices.ContainsFunc(h.ids, func(r idRange) bool {
		return r.first <= uint64(id) && uint64(id) < r.first+r.count
	})
}

// startInit leaves standard input and output closed, which Go's runtime turns into /dev/null.
func (h *host) startInit(name string, stderr, socket *os.File, namespaces, hostNetwork bool) (*os.Process, error) {
	program := h.self
	if h.copyOfSelf != nil {
		program = "/proc/self/fd/" + strconv.Itoa(pid1.ExecutableFD)
	}
	files := []*os.File{2: stderr, pid1.AgentFD: socket, pid1.ExecutableFD: h.copyOfSelf}
	// Init has little to do, but a few of its goroutines sit in system calls.
	env := []string{"GOMAXPROCS=2"}
	attr := &os.ProcAttr{Dir: "/", Env: env, Files: files, Sys: h.initAttributes(namespaces, hostNetwork)}
	return os.StartProcess(program, []string{name}, attr)
}
