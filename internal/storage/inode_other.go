//go:build !linux && !darwin

package storage

import "io/fs"

func inodeOf(fs.FileInfo) (device, number uint64, changed int64) { return 0, 0, 0 }
