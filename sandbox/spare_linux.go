package sandbox

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// isAsMade reports whether a payload's folder still has the mode, flags and attributes that it
// was made with in parent, and has not grown.
func isAsMade(folder, parent string) bool {
	const maxSize = 64 << 10
	own, stat := attributesOf(folder)
	inherited, _ := attributesOf(parent)
	return own != nil && inherited != nil && own.flags == inherited.flags && !own.extended &&
		stat.Mode&0o7777 == 0o700 && stat.Size <= maxSize
}

type attributes struct {
	flags uint32 // as chattr sets them
	// extended says that it has attributes that its owner can set, such as an access control list.
	extended bool
}

// attributesOf returns nil for a folder that cannot be read.
func attributesOf(folder string) (_ *attributes, stat unix.Stat_t) {
	fd, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, stat
	}
	defer unix.Close(fd)
	var names [256]byte
	size, err := unix.Flistxattr(fd, names[:])
	if err != nil && err != unix.ENOTSUP || unix.Fstat(fd, &stat) != nil {
		return nil, stat
	}
	a := new(attributes)
	for name := range bytes.FieldsFuncSeq(names[:max(size, 0)], func(r rune) bool { return r == 0 }) {
		a.extended = a.extended || !bytes.HasPrefix(name, []byte("security."))
	}
	a.flags, _ = unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS) // Not every file system has them.
	return a, stat
}
