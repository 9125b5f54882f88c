package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
)

// A NativeView is a View for a container that runs a tenant's machine code. Such code can
// use a descriptor to change its file, so this view opens files through a read-only mount.
type NativeView struct {
	*View
	// ReadOnlyRoot copies the host's mounts, or fails with [errors.ErrUnsupported].
	ReadOnlyRoot func() (*os.File, error)
	// OwnUID says that the container runs under a uid which owns none of the host's files.
	OwnUID bool

	mu   sync.Mutex
	root *os.File // made by the first Open
}

// Open opens a regular file, which the container can read and in no way change.
func (v *NativeView) Open(p string) (*os.File, error) {
	original, err := v.View.Open(p)
	if err != nil {
		return nil, err
	}
	f, err := v.reopen(original)
	if err == errors.ErrUnsupported { //nolint:errorlint // An errno such as ENOSYS also matches it, and is a failure.
		return v.withoutMount(p, original)
	}
	original.Close()
	if err != nil {
		return nil, fmt.Errorf("open it read-only: %w", err)
	}
	return f, nil
}

func (v *NativeView) reopen(original *os.File) (*os.File, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.root != nil {
		if f, err := v.reopenInRoot(original); err == nil {
			return f, nil
		}
		v.root.Close() // The file may be on a disk that was mounted after the copy was made.
	}
	var err error
	if v.root, err = v.ReadOnlyRoot(); err != nil {
		return nil, err
	}
	return v.reopenInRoot(original)
}

func (v *NativeView) reopenInRoot(original *os.File) (f *os.File, err error) {
	resolved, err := pathOf(original)
	if err != nil {
		return nil, err
	}
	err = asAccount(v.policy().GetAccount(), func() (err error) {
		f, err = openBeneath(v.root, resolved)
		return err
	})
	if err != nil {
		return nil, err
	}
	want, wantErr := original.Stat()
	got, gotErr := f.Stat()
	if wantErr != nil || gotErr != nil || !os.SameFile(want, got) {
		f.Close()
		return nil, errors.New("the file was replaced meanwhile")
	}
	return f, nil
}

// withoutMount is for a host that has no namespaces. It hands over a file only if the
// kernel's permissions protect it from the container, or if the user may write it anyway.
func (v *NativeView) withoutMount(p string, original *os.File) (f *os.File, err error) {
	const groupOrOthersWrite = 0o022
	if info, err := original.Stat(); err == nil && v.OwnUID && info.Mode()&groupOrOthersWrite == 0 {
		return original, nil
	}
	original.Close()
	err = v.atAllowed(v.policy(), p, write, follow, func(at place) (err error) {
		f, err = at.openRegular()
		return err
	})
	if errors.Is(err, fs.ErrPermission) {
		return nil, refusal("this node has no namespaces, so it cannot keep a native program from changing a file that the " +
			"user may only read; send the file with --upload, run the job as wasm, or see `bobbin doctor` on the node")
	}
	return f, err
}

// Close lets go of the mounts. Files that are open stay readable, and read-only.
func (v *NativeView) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.root != nil {
		v.root.Close()
		v.root = nil
	}
}
