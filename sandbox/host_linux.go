package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func probeHost() (host, error) {
	h := host{
		self:     "/proc/self/exe",
		rootless: os.Geteuid() != 0,
		landlock: pid1.LandlockABI() >= pid1.MinLandlockABI,
		seccomp:  pid1.HasSeccomp(),
		ids:      grantableIDs(),
	}
	info, err := os.Stat(h.self)
	if err != nil {
		return h, fmt.Errorf("containers need /proc to be mounted: %w", err)
	}
	const othersReadExecute = 0o005
	if h.ids != nil && info.Mode()&othersReadExecute != othersReadExecute {
		if h.copyOfSelf, err = sealedCopy(h.self); err != nil {
			return h, fmt.Errorf("other users may not execute this binary (chmod a+rx), and it cannot be copied: %w", err)
		}
	}
	if err := h.tryNamespaces(); err != nil {
		advice := "give the agent CAP_SYS_ADMIN (in Docker, --privileged), on Linux 5.12 or later"
		if h.rootless {
			advice = "run the agent as root, or allow user namespaces (sysctl user.max_user_namespaces, " +
				"kernel.unprivileged_userns_clone, kernel.apparmor_restrict_unprivileged_userns), on Linux 5.12 or later"
		}
		h.namespaces = &missingFeature{"namespaces are refused: " + err.Error(), advice}
	}
	return h, nil
}

// grantableIDs is nil unless this process can start another user's processes,
// give them files and kill them. Root inside a user namespace has only the ids that are mapped there.
func grantableIDs() (ids []idRange) {
	const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_CHOWN |
		1<<unix.CAP_KILL | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	if err != nil || os.Geteuid() != 0 || sets[0].Effective&needed != needed {
		return nil
	}
	mapping, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return []idRange{{0, 1<<32 - 1}} // A kernel without user namespaces.
	}
	for line := range strings.Lines(string(mapping)) {
		var r idRange
		if _, err := fmt.Sscan(line, &r.first, new(uint64), &r.count); err == nil {
			ids = append(ids, r)
		}
	}
	return ids
}

func sealedCopy(path string) (*os.File, error) {
	original, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer original.Close()
	fd, err := unix.MemfdCreate("bobbin", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	memory := os.NewFile(uintptr(fd), "bobbin")
	defer memory.Close()
	if _, err := io.Copy(memory, original); err != nil {
		return nil, err
	}
	const seals = unix.F_SEAL_SEAL | unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_WRITE
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals); err != nil {
		return nil, err
	}
	return os.Open("/proc/self/fd/" + strconv.Itoa(fd))
}

// tryNamespaces builds an empty container. A lighter check would not do: some hosts
// grant a user namespace and then refuse every mount in it.
func (h *host) tryNamespaces() error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	probe, err := h.startInit(pid1.ProbeName, w, nil, true, false)
	w.Close()
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	complaint, _ := io.ReadAll(r)
	state, err := probe.Wait()
	if err != nil || state.Success() {
		return err
	}
	return errors.New(cmp.Or(strings.TrimSpace(string(complaint)), state.String()))
}

func (h *host) initAttributes(namespaces, hostNetwork bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true}
	if !namespaces {
		return attr
	}
	attr.Cloneflags = unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if !hostNetwork {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	if h.rootless {
		// The user keeps its id, so that the payload is not root even in name.
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, // to confine the payload
			unix.CAP_DAC_READ_SEARCH, unix.CAP_SYS_PTRACE, // to measure what the payload would hide
		}
	}
	return attr
}

// withShortPath names dir in few enough bytes for a socket's address.
func withShortPath(dir string, use func(short string) error) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return use("/proc/self/fd/" + strconv.Itoa(int(f.Fd())))
}
