package sandbox

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// A cgroupTree is the parent of one runtime's containers:
//
//	base/            a group that this process may write
//	  agent/         the agent and the inits, if they started in base
//	  bobbin-HASH/   the tree, limited to all memory less the reserve
//	    CONTAINER/   one payload
type cgroupTree struct {
	path        string
	controllers []string
	swap        bool // whether the kernel accounts for it
}

const (
	cgroupMount = "/sys/fs/cgroup"
	agentLeaf   = "agent"

	delegateAdvice = "run the agent as root or in a systemd unit with Delegate=yes; for one command, " +
		"`systemd-run --user --scope -p Delegate=yes bobbin ...`"
)

// leftGroup is the group that this process has left for a leaf, so that the group
// can have children. All runtimes of the process share it.
var leftGroup struct {
	sync.Mutex
	path string
}

func (t *cgroupTree) has(controller Layer) bool {
	return t != nil && slices.Contains(t.controllers, string(controller))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

func openCgroups(config Config) (*cgroupTree, error) {
	leftGroup.Lock()
	defer leftGroup.Unlock()
	base, err := findBase(config.CgroupPath)
	if err != nil {
		return nil, errors.Join(err, moveBack())
	}
	t := &cgroupTree{path: filepath.Join(base, "bobbin-"+digest(cmp.Or(config.Name, rand.Text())))}
	if err := os.Mkdir(t.path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, errors.Join(&missingFeature{err.Error(), delegateAdvice}, moveBack())
	}
	t.controllers = enableControllers(t.path)
	t.swap = exists(filepath.Join(t.path, "memory.swap.max"))

	total := memoryAvailable(base)
	reserve := cmp.Or(config.Reserve, min(total/8, 512*resource.MiB))
	switch {
	case reserve >= total:
		err = fmt.Errorf("a reserve of %v leaves nothing of %v for containers", reserve, total)
	case config.IO != (IOLimits{}) && !t.has(LayerIO):
		err = &missingFeature{"I/O limits are set, but the io controller is not delegated to " + base, delegateAdvice}
	default:
		err = writeControl(t.path, "memory.max", strconv.FormatInt(int64(total-reserve), 10))
	}
	if err != nil {
		return nil, errors.Join(err, t.remove())
	}
	return t, nil
}

// findBase returns a group below which this process may create groups that have
// the memory controller, and start processes in them.
func findBase(configured string) (string, error) {
	var mount unix.Statfs_t
	if err := unix.Statfs(cmp.Or(configured, cgroupMount), &mount); err != nil || mount.Type != unix.CGROUP2_SUPER_MAGIC {
		return "", &missingFeature{
			cmp.Or(configured, cgroupMount) + " is not a cgroup v2 file system",
			"boot with systemd.unified_cgroup_hierarchy=1; cgroup v1 is not supported",
		}
	}
	own, err := ownCgroup()
	if err != nil {
		return "", err
	}
	candidates := []string{filepath.Clean(configured)}
	if configured == "" {
		// The nearest first: a delegated group, else a slice above a login session.
		candidates = nil
		for path := own; strings.HasPrefix(path, cgroupMount); path = filepath.Dir(path) {
			if path != own || filepath.Base(own) != agentLeaf {
				candidates = append(candidates, path)
			}
		}
	}
	why := "this process may not write its cgroup, " + cmp.Or(configured, own)
	for _, base := range candidates {
		if unix.Access(filepath.Join(base, "cgroup.procs"), unix.W_OK) != nil {
			continue
		}
		if !slices.Contains(readControl(base, "cgroup.controllers"), string(LayerMemory)) {
			why = "the memory controller is not delegated to " + base
			continue
		}
		isRoot := !exists(filepath.Join(base, "cgroup.type"))
		if base == own && !isRoot {
			if !slices.Equal(readControl(own, "cgroup.procs"), []string{strconv.Itoa(os.Getpid())}) {
				why = "other processes share this one's cgroup, " + own
				continue
			}
			if err := moveToLeaf(own); err != nil {
				return "", &missingFeature{err.Error(), delegateAdvice}
			}
		}
		if slices.Contains(enableControllers(base), string(LayerMemory)) {
			return base, nil
		}
		why = "the memory controller cannot be enabled below " + base
	}
	return "", &missingFeature{why, delegateAdvice}
}

func ownCgroup() (string, error) {
	data, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		if path, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::"); ok {
			return filepath.Join(cgroupMount, path), nil
		}
	}
	return "", errors.New("this process is in no cgroup v2 group")
}

func moveToLeaf(group string) error {
	leaf := filepath.Join(group, agentLeaf)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	leftGroup.path = group
	return writeControl(leaf, "cgroup.procs", "0")
}

// moveBack undoes moveToLeaf once the leaf is the only child left.
func moveBack() error {
	group := leftGroup.path
	if group == "" || !slices.Equal(childGroups(group), []string{agentLeaf}) {
		return nil
	}
	leftGroup.path = ""
	for _, controller := range readControl(group, "cgroup.subtree_control") {
		if err := writeControl(group, "cgroup.subtree_control", "-"+controller); err != nil {
			return err
		}
	}
	leaf := filepath.Join(group, agentLeaf)
	for _, pid := range readControl(leaf, "cgroup.procs") {
		if err := writeControl(group, "cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return ignoreBusy(os.Remove(leaf))
}

// enableControllers gives a group's children as many as it can, and lists them.
func enableControllers(group string) []string {
	for _, controller := range []Layer{LayerMemory, LayerCPU, LayerPids, LayerIO} {
		err := writeControl(group, "cgroup.subtree_control", "+"+string(controller))
		if err != nil && controller == LayerMemory {
			break // The others would turn a group that holds processes into a threaded one.
		}
	}
	return readControl(group, "cgroup.subtree_control")
}

// memoryAvailable is the machine's memory, or the lowest limit on group.
func memoryAvailable(group string) resource.Bytes {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // Fails only for a bad pointer.
	total := resource.Bytes(info.Totalram) * resource.Bytes(info.Unit)
	for ; exists(filepath.Join(group, "memory.max")); group = filepath.Dir(group) {
		if limit, err := strconv.ParseInt(strings.Join(readControl(group, "memory.max"), ""), 10, 64); err == nil {
			total = min(total, resource.Bytes(limit))
		}
	}
	return total
}

func (t *cgroupTree) close() error {
	leftGroup.Lock()
	defer leftGroup.Unlock()
	return t.remove()
}

// remove leaves the tree if a container is still in it, for the next agent.
func (t *cgroupTree) remove() error {
	return errors.Join(ignoreBusy(os.Remove(t.path)), moveBack())
}

func ignoreBusy(err error) error {
	if errors.Is(err, unix.EBUSY) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func childGroups(group string) (names []string) {
	entries, _ := os.ReadDir(group)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readControl returns the words of a control file, or none if it cannot be read.
func readControl(group, file string) []string {
	data, _ := os.ReadFile(filepath.Join(group, file))
	return strings.Fields(string(data))
}

func writeControl(group, file, value string) error {
	return os.WriteFile(filepath.Join(group, file), []byte(value), 0o644)
}
