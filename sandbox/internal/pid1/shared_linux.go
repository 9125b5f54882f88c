package pid1

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func cloneShared(paths []SharedPath) (clones []detachedMount, _ error) {
	for _, p := range paths {
		fd, err := CloneMount(Mount{Source: p.Source, Writable: p.Writable})
		if err != nil {
			return nil, err
		}
		var st unix.Stat_t
		if unix.Fstat(fd, &st) != nil || st.Dev != p.Device || st.Ino != p.Inode {
			return nil, fmt.Errorf("%s was replaced while the container started", p.Target)
		}
		clones = append(clones, detachedMount{target: p.Target, fd: fd})
	}
	return clones, nil
}

// attachShared mounts the shared paths, and covers each hidden one with an empty folder or file.
func attachShared(stage, root string, shared []detachedMount, hidden []string) error {
	for _, d := range shared {
		at, err := reach(root, d.target, func(dir int, name string, last bool) {
			if last && !isFolder(d.fd) {
				_ = unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0)
			} else {
				_ = unix.Mkdirat(dir, name, 0o755) // If neither is made, opening it fails.
			}
		})
		if err == nil {
			err = moveOnto(d.fd, at)
		}
		if err != nil {
			return fmt.Errorf("mount %s: %w", d.target, err)
		}
	}
	for _, path := range hidden {
		if err := hide(stage, root, path); err != nil {
			return fmt.Errorf("hide %s: %w", path, err)
		}
	}
	return nil
}

func hide(stage, root, path string) error {
	at, err := reach(root, path, func(int, string, bool) {})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, errLink) { // The list also has the path that a link leads to.
		return nil
	} else if err != nil {
		return err
	}
	cover := stage + "/no-file"
	if isFolder(at) {
		cover = stage + "/no-folder"
		err = os.MkdirAll(cover, 0o555)
	} else {
		err = os.WriteFile(cover, nil, 0o644)
	}
	if err != nil {
		return err
	}
	fd, err := CloneMount(Mount{Source: cover})
	if err != nil {
		return err
	}
	return moveOnto(fd, at)
}

// moveOnto closes both descriptors.
func moveOnto(mount, target int) error {
	defer unix.Close(mount)
	defer unix.Close(target)
	return unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

var errLink = errors.New("it leads through a link within another mount; name the link's target")

// reach opens a path below root, and calls create for each element that is missing. It follows
// no link: part of the way may be a tenant's to change, and the host's tree is still in reach.
func reach(root, path string, create func(dir int, name string, last bool)) (int, error) {
	const flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	at, err := unix.Open(root, flags, 0)
	names := strings.Split(path[1:], "/")
	for i := 0; err == nil && i < len(names); i++ {
		dir := at
		if at, err = unix.Openat(dir, names[i], flags, 0); errors.Is(err, unix.ENOENT) {
			create(dir, names[i], i == len(names)-1)
			at, err = unix.Openat(dir, names[i], flags, 0)
		}
		unix.Close(dir)
		var st unix.Stat_t
		if err == nil && unix.Fstat(at, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
			unix.Close(at)
			err = errLink
		}
	}
	return at, err
}
