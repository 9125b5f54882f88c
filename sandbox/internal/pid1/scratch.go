package pid1

import (
	"math"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// blockSize is the unit of a file's Blocks.
	blockSize = 512
	// minFileCost makes the scratch limit a bound on inodes too.
	minFileCost = 512
	// maxDepth bounds the descriptors that a walk holds. A deeper tree counts
	// as over any limit, or it would be a place to hide files.
	maxDepth = 512
)

// A diskWalk adds up allocated blocks. It follows no link, since the payload
// changes the tree while init, with more privilege, walks it.
type diskWalk struct {
	total, files int64
	tooDeep      bool
	seen         map[fileID]bool // files with several names, or none
}

type fileID struct{ device, inode uint64 }

func identify(st *unix.Stat_t) fileID {
	return fileID{uint64(st.Dev), st.Ino} //nolint:unconvert // Dev is narrower on macOS.
}

// diskUsage measures the folders, which need not exist but whose parents are open, and those of the open files that have been
// deleted from their file systems.
func diskUsage(parents []int, dirs []string, open []unix.Stat_t, input *unix.Stat_t) (size, files int64) {
	// Standard input is a deleted file too, but the agent's.
	w := diskWalk{seen: map[fileID]bool{identify(input): true}}
	devices := map[uint64]bool{}
	for i, parent := range parents {
		var st unix.Stat_t
		if unix.Fstat(parent, &st) == nil {
			devices[identify(&st).device] = true
		}
		w.walk(parent, dirs[i][strings.LastIndexByte(dirs[i], '/')+1:], 0)
	}
	for i := range open {
		st := &open[i]
		deletedFile := st.Nlink == 0 && st.Mode&unix.S_IFMT == unix.S_IFREG
		if deletedFile && devices[identify(st).device] {
			w.add(st)
		}
	}
	if w.tooDeep {
		return math.MaxInt64, w.files
	}
	return w.total, w.files
}

func statInput(fd int) (st unix.Stat_t) {
	_ = unix.Fstat(fd, &st) // It fails only for a bad descriptor.
	return st
}

func (w *diskWalk) add(st *unix.Stat_t) {
	if st.Nlink != 1 && st.Mode&unix.S_IFMT != unix.S_IFDIR {
		id := identify(st)
		if w.seen[id] {
			return
		}
		w.seen[id] = true
	}
	w.total += max(st.Blocks*blockSize, minFileCost)
	w.files++
}

func (w *diskWalk) walk(parent int, name string, depth int) {
	if depth > maxDepth {
		w.tooDeep = true
		return
	}
	dir, err := openAt(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return
	}
	defer dir.Close()
	fd := int(dir.Fd())
	for err == nil {
		var names []string
		names, err = dir.Readdirnames(256)
		for _, name := range names {
			var st unix.Stat_t
			if unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			w.add(&st)
			if st.Mode&unix.S_IFMT == unix.S_IFDIR {
				w.walk(fd, name, depth+1)
			}
		}
	}
}
