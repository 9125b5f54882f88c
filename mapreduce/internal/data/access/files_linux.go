package access

import (
	"os"

	"golang.org/x/sys/unix"
)

func startWriteback(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE) // Sync does what this has not.
}

// dropCached frees those of a file's first bytes that have reached the disk.
func dropCached(file *os.File, size int64) {
	_ = unix.Fadvise(int(file.Fd()), 0, size, unix.FADV_DONTNEED) // It is only advice.
}
