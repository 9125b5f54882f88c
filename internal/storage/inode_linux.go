package storage

import (
	"io/fs"
	"syscall"
)

func inodeOf(info fs.FileInfo) (device, number uint64, changed int64) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return 0, 0, 0
	}
	return stat.Dev, stat.Ino, stat.Ctim.Nano()
}
