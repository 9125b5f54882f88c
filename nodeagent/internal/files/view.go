// Package files opens the host's files on a container's behalf. A path must pass
// four checks: a grant of the launch covers it; it falls under an entry of the
// operator's policy, and so does wherever its links lead; it is not the agent's
// own; and the policy's Unix account may use it.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/storage"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A View is what one container sees of the host's files. It implements door.Files.
type View struct {
	policy  func() *pb.Policy
	private Private
	store   string
	grants  map[string]bool // whether each may be written
	// parents are the folders that hold a writable path. A container may sync them, to make a rename of that path durable.
	parents map[string]bool
}

// NewView asks policy at each call, so that a change reaches running containers.
// store is the folder for kept files.
func NewView(grants []*pb.PathGrant, policy func() *pb.Policy, private Private, store string) *View {
	v := &View{policy: policy, private: private, store: store, grants: map[string]bool{}, parents: map[string]bool{}}
	for _, grant := range grants {
		write := grant.GetWrite() || grant.GetTemporary()
		v.grants[grant.GetPath()] = write || v.grants[grant.GetPath()]
		if write {
			v.parents[path.Dir(grant.GetPath())] = true
		}
	}
	return v
}

// A refusal is a permission error with its own words.
type refusal string

func (r refusal) Error() string      { return string(r) }
func (refusal) Is(target error) bool { return target == fs.ErrPermission }

type access bool

const (
	read  access = false
	write access = true
)

func (a access) String() string { return map[access]string{read: "read", write: "write"}[a] }

func (v *View) granted(p string, how access) error {
	if err := protocol.CheckPath(p); err != nil {
		return err
	}
	for ; ; p = path.Dir(p) {
		if writable, ok := v.grants[p]; ok && (writable || how == read) {
			return nil
		}
		if p == "/" {
			return refusal(fmt.Sprintf("the container was launched with no grant to %v this path", how))
		}
	}
}

// locate returns where the policy lets p lead. Call it as the policy's account.
func (v *View) locate(policy *pb.Policy, p string, how access, last lastLink) (place, error) {
	allowed := entries(policy.GetData().GetWrite())
	if how == read {
		allowed = slices.Concat(allowed, policy.GetData().GetRead())
	}
	at := allowed.place(p, v.private)
	if at.entry == "" {
		return at, refusal(fmt.Sprintf("neither the user nor the queue may %v this path; "+
			"an administrator allows it with: bobbin admin data grant", how))
	}
	if err := v.private.check(p); err != nil {
		return at, err
	}
	return at.followLinks(allowed, last)
}

// at calls f, as the policy's account, if the container may use p.
func (v *View) at(p string, how access, last lastLink, f func(place) error) error {
	if err := v.granted(p, how); err != nil {
		return err
	}
	return v.atAllowed(v.policy(), p, how, last, f)
}

func (v *View) atAllowed(policy *pb.Policy, p string, how access, last lastLink, f func(place) error) error {
	return asAccount(policy.GetAccount(), func() error {
		at, err := v.locate(policy, p, how, last)
		if err != nil {
			return err
		}
		return f(at)
	})
}

// Open opens a regular file for reading.
func (v *View) Open(p string) (f *os.File, err error) {
	err = v.at(p, read, follow, func(at place) (err error) {
		f, err = at.openRegular()
		return err
	})
	return f, err
}

// Create creates a file that does not exist.
func (v *View) Create(p string) (f *os.File, err error) {
	err = v.at(p, write, keep, func(at place) error {
		return at.inParent(func(dir folder, name string) (err error) {
			f, err = dir.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
			return err
		})
	})
	return f, err
}

// Keep creates a file in the container's part of its application's store.
func (v *View) Keep(name string) (*os.File, error) {
	if !filepath.IsLocal(name) || name == "." || len(name) > 255 || strings.ContainsAny(name, "/\x00") {
		return nil, errors.New("a kept file's name is 1 to 255 bytes, without a slash")
	}
	if err := os.Mkdir(v.store, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.OpenFile(filepath.Join(v.store, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// Stat follows links.
func (v *View) Stat(p string) (info fs.FileInfo, err error) {
	err = v.at(p, read, follow, func(at place) (err error) {
		info, err = at.stat()
		return err
	})
	return info, err
}

// ReadDir describes a link by what it leads to, if the container may follow it.
func (v *View) ReadDir(p string) iter.Seq2[fs.FileInfo, error] {
	return func(yield func(fs.FileInfo, error) bool) {
		var dir *os.File
		err := v.at(p, read, follow, func(at place) (err error) {
			dir, err = at.open(syscall.O_DIRECTORY)
			return err
		})
		if err == nil {
			defer dir.Close()
		}
		for err == nil {
			var batch []fs.FileInfo
			err = v.at(p, read, follow, func(place) (err error) {
				batch, err = dir.Readdir(1024)
				return err
			})
			for _, info := range batch {
				if info.Mode().Type() == fs.ModeSymlink {
					if target, err := v.Stat(path.Join(p, info.Name())); err == nil {
						info = renamed{target, info.Name()}
					}
				}
				if !yield(info, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}

type renamed struct {
	fs.FileInfo
	name string
}

func (r renamed) Name() string { return r.name }

// MkdirAll creates a folder and its parents, up to the policy's entry.
func (v *View) MkdirAll(p string) error { return v.at(p, write, follow, place.mkdirAll) }

// Rename fails if to exists.
func (v *View) Rename(from, to string) error { return v.move(from, to, rename) }

// Exchange swaps two paths in one step.
func (v *View) Exchange(a, b string) error { return v.move(a, b, storage.ExchangeAt) }

// move calls how with the open folders of two paths, and their names there.
func (v *View) move(from, to string, how func(fromDir int, from string, toDir int, to string) error) error {
	if err := cmp.Or(v.granted(to, write), v.granted(from, write)); err != nil {
		return err
	}
	policy := v.policy()
	return v.atAllowed(policy, from, write, keep, func(source place) error {
		target, err := v.locate(policy, to, write, keep)
		if err != nil {
			return err
		}
		return source.inParentToUnlink(func(fromDir folder, fromName string) error {
			return target.inParentToUnlink(func(toDir folder, toName string) error {
				return how(int(fromDir.handle.Fd()), fromName, int(toDir.handle.Fd()), toName)
			})
		})
	})
}

// Restrict makes a folder no more open than another. It takes only a folder that the container could also remove.
func (v *View) Restrict(p, like string) error {
	model, err := v.Stat(like)
	if err != nil {
		return err
	}
	return v.at(p, write, keep, func(at place) error {
		return at.inParentToUnlink(func(parent folder, name string) error {
			// Not through the os.Root, which would follow a link to a neighbour.
			fd, err := unix.Openat(int(parent.handle.Fd()), name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			if err != nil {
				return err
			}
			dir := os.NewFile(uintptr(fd), p)
			defer dir.Close()
			return storage.RestrictOpen(dir, model)
		})
	})
}

// RemoveAll removes a link, and not what it leads to.
func (v *View) RemoveAll(p string) error {
	err := v.at(p, write, keep, func(at place) error {
		return at.inParentToUnlink(func(dir folder, name string) error { return dir.RemoveAll(name) })
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// SyncDir also takes the folder that holds a granted path.
func (v *View) SyncDir(p string) error {
	if err := v.granted(p, write); err != nil && !v.parents[p] {
		return err
	}
	return v.atAllowed(v.policy(), p, write, follow, func(at place) error {
		dir, err := at.open(syscall.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer dir.Close()
		if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) { // Some file systems have nothing to sync.
			return err
		}
		return nil
	})
}
