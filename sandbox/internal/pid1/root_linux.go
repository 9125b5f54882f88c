package pid1

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const noSuidNoDev = unix.MS_NOSUID | unix.MS_NODEV

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// isolate sets up the namespaces that init was started in.
func isolate(plan *Plan) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopt orphans: %w", err)
	}
	if !plan.Namespaces {
		return nil
	}
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is for the agent to start, in new namespaces", os.Args[0])
	}
	if err := changeRoot(plan); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(plan.Hostname)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	if !plan.HostNetwork {
		if err := raiseLoopback(); err != nil {
			return fmt.Errorf("bring up the loopback interface: %w", err)
		}
	}
	return nil
}

// A detachedMount is a copy of one of the host's mounts, not yet attached anywhere, or
// the text of a link.
type detachedMount struct {
	target string
	fd     int
	link   string
}

// changeRoot replaces the host's file tree with a read-only tmpfs that holds
// the plan's mounts and little else.
func changeRoot(plan *Plan) error {
	if err := mount("", "/", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	clones, err := cloneMounts(plan.Mounts)
	if err != nil {
		return err
	}
	shared, err := cloneShared(plan.Shared)
	if err != nil {
		return err
	}
	image := -1
	if plan.Image != nil {
		if image, err = CloneMount(*plan.Image); err != nil {
			return err
		}
	}
	// The new tree is built on a tmpfs, mounted over a folder of the host's. Any folder
	// will do, now that the mounts are cloned. The root is one level below the tmpfs, so
	// that the payload is in a chroot, where the kernel refuses it new user namespaces.
	// Seccomp cannot refuse them, since it cannot read the flags of clone3.
	const stage, root = "/dev", "/dev/root"
	if err := mount("tmpfs", stage, noSuidNoDev, "mode=755,size=4m"); err != nil {
		return err
	}
	if err := populateRoot(root, plan); err != nil {
		return err
	}
	if err := writeSecrets(root, plan); err != nil {
		return err
	}
	if plan.Image != nil {
		if err := underlay(stage, root, image, slices.Concat(clones, shared)); err != nil {
			return fmt.Errorf("mount the image: %w", err)
		}
	}
	procFlags := uintptr(noSuidNoDev | unix.MS_NOEXEC)
	if plan.UID == 0 && os.Geteuid() == 0 {
		procFlags |= unix.MS_RDONLY // Root owns the kernel's settings, capabilities or not.
	}
	if err := mount("proc", root+"/proc", procFlags, ""); err != nil {
		return err
	}
	if err := mountSharedMemory(root, plan); err != nil {
		return err
	}
	for _, d := range clones {
		if err := d.attach(root); err != nil {
			return fmt.Errorf("mount %s: %w", d.target, err)
		}
	}
	if err := attachShared(stage, root, shared, plan.Hidden); err != nil {
		return err
	}
	if err := mount("", stage, unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|noSuidNoDev, ""); err != nil {
		return err
	}
	if err := os.Chdir(stage); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the host's root: %w", err)
	}
	if err := unix.Chroot(root[len(stage):]); err != nil {
		return fmt.Errorf("chroot: %w", err)
	}
	if _, err := os.Stat(plan.Cwd); err != nil && plan.Image != nil {
		return fmt.Errorf("the image has no folder %q to start in", plan.Cwd)
	}
	return os.Chdir("/")
}

func mount(kind, target string, flags uintptr, options string) error {
	if err := unix.Mount(kind, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s: %w", strings.TrimSpace(kind+" "+target), err)
	}
	return nil
}

func mountSharedMemory(root string, plan *Plan) error {
	return mount("tmpfs", root+sharedMemory, noSuidNoDev, sharedMemoryOptions(plan))
}

func sharedMemoryOptions(plan *Plan) string {
	return fmt.Sprint("mode=1777,size=", cmp.Or(plan.Memory, 64<<20))
}

func cloneMounts(mounts []Mount) (clones []detachedMount, err error) {
	for _, device := range devices {
		d := detachedMount{target: device}
		if d.fd, err = CloneMount(Mount{Source: device, Device: true}); err != nil {
			return nil, err
		}
		clones = append(clones, d)
	}
	for _, m := range mounts {
		d := detachedMount{target: m.Target}
		// Where /bin is a link to usr/bin, it must stay a link: its programs look for ../share in /usr.
		link, _ := os.Readlink(m.Source)
		if strings.TrimPrefix(link, "/") == "usr"+m.Target {
			d.link = link
		} else if d.fd, err = CloneMount(m); err != nil {
			return nil, err
		}
		clones = append(clones, d)
	}
	return clones, nil
}

// CloneMount returns a copy of the mount's source that is attached nowhere.
func CloneMount(m Mount) (fd int, err error) {
	switch {
	case m.Device: // A read-only mount protects a device's mode and owner, and lets it be written.
		return copyTree(m.Source, unix.MOUNT_ATTR_RDONLY)
	case m.Writable:
		return copyTree(m.Source, unix.MOUNT_ATTR_NODEV)
	}
	return copyTree(m.Source, unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_RDONLY)
}

func copyTree(source string, attributes uint64) (fd int, err error) {
	if fd, err = unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE); err != nil {
		return -1, fmt.Errorf("bind %s: %w", source, err)
	}
	change := unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &change); err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("bind %s: %w", source, err)
	}
	return fd, nil
}

func (d detachedMount) attach(root string) error {
	if d.link != "" {
		return os.Symlink(d.link, root+d.target)
	}
	defer unix.Close(d.fd)
	if err := d.makeTarget(root); err != nil {
		return err
	}
	return unix.MoveMount(d.fd, "", unix.AT_FDCWD, root+d.target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func (d detachedMount) makeTarget(root string) error {
	target := root + d.target
	if isFolder(d.fd) {
		return os.MkdirAll(target, 0o755)
	}
	err := os.MkdirAll(target[:strings.LastIndexByte(target, '/')], 0o755)
	_ = unix.Mknod(target, unix.S_IFREG|0o644, 0) // If it is neither made nor there, the move fails.
	return err
}

func isFolder(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}

// populateRoot writes what programs expect of any system. The account and host
// files are made up, since the host's do not know the container.
func populateRoot(root string, plan *Plan) error {
	for _, dir := range []string{"", "/proc", "/etc", "/dev", sharedMemory} {
		if err := os.Mkdir(root+dir, 0o755); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, root+"/dev/"+name); err != nil {
			return err
		}
	}
	uid, gid := cmp.Or(int(plan.UID), os.Getuid()), cmp.Or(int(plan.GID), os.Getgid())
	for name, text := range map[string]string{
		"passwd": fmt.Sprintf("root:x:0:0::/:/bin/sh\nbobbin:x:%d:%d::%s:/bin/sh\n", uid, gid, plan.Cwd),
		"group":  fmt.Sprintf("root:x:0:\nbobbin:x:%d:\n", gid),
		"hosts":  fmt.Sprintf("127.0.0.1 localhost %s\n::1 localhost\n", plan.Hostname),
	} {
		if err := os.WriteFile(root+"/etc/"+name, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
