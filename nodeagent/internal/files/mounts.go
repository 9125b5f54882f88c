package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// containersOwn are the folders that a container cannot do without. No grant is mounted over them.
var containersOwn = []string{
	"/bin", "/bobbin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/proc", "/run", "/sbin", "/sys", "/usr",
}

// Mounts returns what a launch has mounted under a policy, or nil if it asks for nothing.
func Mounts(launch *pb.Launch, policy *pb.Policy, private Private) (*sandbox.Shared, error) {
	if !protocol.HasMounts(launch) {
		return nil, nil
	}
	who := account{uid: os.Geteuid(), gid: os.Getegid()}
	if name := policy.GetAccount(); name != "" {
		if err := CheckAccount(name); err != nil {
			return nil, err
		}
		who, _ = lookUp(name) // It has just been found.
	}
	m := mounter{View: &View{private: private}, policy: policy, paths: map[string]sandbox.SharedPath{}}
	if launch.GetMountGranted() {
		m.addGranted(policy.GetData().GetRead(), read)
		m.addGranted(policy.GetData().GetWrite(), write)
	}
	for _, grant := range launch.GetPaths() {
		if !grant.GetMount() {
			continue
		}
		if err := m.add(grant.GetPath(), access(grant.GetWrite())); err != nil {
			return nil, fmt.Errorf("mount %s: %w", grant.GetPath(), err)
		}
	}
	if len(m.paths) > protocol.MaxMounts {
		return nil, fmt.Errorf("a container may have at most %d paths mounted; grant folders that hold them", protocol.MaxMounts)
	}
	shared := &sandbox.Shared{UID: uint32(who.uid), GID: uint32(who.gid), Mirror: launch.GetMountGranted()}
	for _, group := range who.groups {
		shared.Groups = append(shared.Groups, uint32(group))
	}
	m.dropCovered(launch.GetMountGranted())
	shared.Hidden = m.hidePrivate()
	for _, target := range slices.Sorted(maps.Keys(m.paths)) {
		shared.Paths = append(shared.Paths, m.paths[target])
	}
	return shared, nil
}

type mounter struct {
	*View
	policy *pb.Policy
	paths  map[string]sandbox.SharedPath // by target
}

// addGranted passes over what the node lacks, or the account cannot open. A grant of / stands for the folders in it.
func (m mounter) addGranted(entries []string, how access) {
	if slices.Contains(entries, "/") {
		listing, _ := os.ReadDir("/")
		for _, entry := range listing {
			if entry.IsDir() || entry.Type() == fs.ModeSymlink {
				_ = m.add("/"+entry.Name(), how)
			}
		}
	}
	for _, entry := range entries {
		_ = m.add(entry, how)
	}
}

func (m mounter) add(target string, how access) error {
	if target == "/" || slices.Contains(containersOwn, target) || protocol.Within(target, "/bobbin") || protocol.Within(target, "/dev") {
		return errors.New("the container needs that folder for itself")
	}
	return m.atAllowed(m.policy, target, how, follow, func(at place) error {
		info, err := at.stat()
		if err != nil {
			return withoutPath(err)
		}
		if !info.IsDir() && !info.Mode().IsRegular() {
			return regular(info, nil)
		}
		f, err := at.open(0)
		if err != nil {
			return withoutPath(err)
		}
		defer f.Close()
		source, err := pathOf(f)
		if err == nil {
			info, err = f.Stat()
		}
		if err == nil {
			id := info.Sys().(*syscall.Stat_t)
			writable := how == write || m.paths[target].Writable
			m.paths[target] = sandbox.SharedPath{
				Source: source, Target: target, Writable: writable, Inode: id.Ino,
				Device: uint64(id.Dev), //nolint:unconvert // on macOS
			}
		}
		return err
	})
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// dropCovered leaves out a path that the nearest mount around it shows in the same way. Files
// cannot be renamed from one mount to another. Among grants, the right to write holds for all below.
func (m mounter) dropCovered(widest bool) {
	for _, target := range slices.Sorted(maps.Keys(m.paths)) {
		for above := path.Dir(target); above != "/"; above = path.Dir(above) {
			outer, ok := m.paths[above]
			if ok && (outer.Writable == m.paths[target].Writable || outer.Writable && widest) {
				delete(m.paths, target)
			}
			if ok {
				break
			}
		}
	}
}

// hidePrivate returns the agent's own paths among those that are shown. In a writable mount it also
// mounts each folder on the way to one, so that the folder cannot be renamed to uncover it.
func (m mounter) hidePrivate() (hidden []string) {
	for _, p := range slices.Collect(maps.Values(m.paths)) {
		for _, private := range m.private {
			if !protocol.Within(private, p.Source) {
				continue
			}
			target := path.Join(p.Target, strings.TrimPrefix(private, p.Source))
			hidden = append(hidden, target)
			for above := path.Dir(target); p.Writable && len(above) > len(p.Target); above = path.Dir(above) {
				if _, mounted := m.paths[above]; !mounted {
					_ = m.add(above, write) // What the account cannot open, it cannot look into later either.
				}
			}
		}
	}
	// The inner first, while it can still be reached.
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Compare(b, a) })
	return slices.Compact(hidden)
}

// Revoked says what a launch had mounted under an older policy that a newer one forbids, if anything.
func Revoked(launch *pb.Launch, older, newer *pb.Policy) error {
	if older.GetAccount() != newer.GetAccount() {
		return errors.New("the user was given another Unix account")
	}
	held := &pb.Launch{Paths: slices.DeleteFunc(slices.Clone(launch.GetPaths()), func(g *pb.PathGrant) bool { return !g.GetMount() })}
	if launch.GetMountGranted() {
		for _, entry := range older.GetData().GetRead() {
			held.Paths = append(held.Paths, &pb.PathGrant{Path: entry})
		}
		for _, entry := range older.GetData().GetWrite() {
			held.Paths = append(held.Paths, &pb.PathGrant{Path: entry, Write: true})
		}
	}
	return protocol.Permit(newer, held)
}
