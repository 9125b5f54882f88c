package files

import (
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (account) assume() error { return errors.ErrUnsupported }

// pathOf returns where an open file is, without links.
func pathOf(f *os.File) (string, error) {
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner // The address travels as an integer.
	pinner.Pin(buffer)
	defer pinner.Unpin()
	_, err := unix.FcntlInt(f.Fd(), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), err
}

func renameExclusive(fromDir int, from string, toDir int, to string) error {
	return unix.RenameatxNp(fromDir, from, toDir, to, unix.RENAME_EXCL)
}

func openBeneath(*os.File, string) (*os.File, error) { return nil, errors.ErrUnsupported }
