package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// An Image is a folder that a native payload sees, read-only, as its root.
type Image struct {
	Dir string
	// StartIn, unless empty, is where the payload starts.
	StartIn string
}

// Shared is what a container sees of the host's own files. They keep their owners, and
// are no scratch disk. The payload runs as the given user, in place of [Task.UID].
type Shared struct {
	// Paths lists an outer path before those in it.
	Paths []SharedPath
	// Hidden are paths in them that the container finds empty.
	Hidden []string
	// Mirror says that programs take paths to mean the same here as on the host. The container's own
	// folders then make way for the host's /tmp and /work, so that a write there fails and is not lost.
	Mirror bool

	UID, GID uint32
	Groups   []uint32
}

// A SharedPath is one file or folder. The container fails if Source is no longer the one
// with that device and inode, since a tenant may be able to replace it with a link.
type SharedPath = pid1.SharedPath

const (
	// sharedOption begins the option of a spec's mount that is a [SharedPath].
	sharedOption = "x-shared="
	// exactUserKey annotates a spec whose payload may run as nobody but its own user.
	exactUserKey = "run.bobbin.exact-user"
)

func (s *Shared) addTo(spec *specs.Spec) {
	if s == nil {
		return
	}
	spec.Annotations[exactUserKey] = "true"
	spec.Process.User = specs.User{UID: s.UID, GID: s.GID, AdditionalGids: s.Groups}
	spec.Linux.MaskedPaths = s.Hidden
	for _, p := range s.Paths {
		access := map[bool]string{true: "rw", false: "ro"}[p.Writable]
		spec.Mounts = append(spec.Mounts, specs.Mount{
			Type: "bind", Source: p.Source, Destination: p.Target,
			Options: []string{"rbind", access, fmt.Sprint(sharedOption, p.Device, ":", p.Inode)},
		})
	}
}

// sharedPathOf reports false for a mount that is none.
func sharedPathOf(m specs.Mount) (SharedPath, bool) {
	p := SharedPath{Source: m.Source, Target: filepath.Clean(m.Destination), Writable: slices.Contains(m.Options, "rw")}
	return p, slices.ContainsFunc(m.Options, func(option string) bool {
		_, err := fmt.Sscanf(option, sharedOption+"%d:%d", &p.Device, &p.Inode)
		return err == nil
	})
}

// placeOf returns where the container finds one of its own folders: at the usual path, unless that shows something else.
func (t *Task) placeOf(usual string) string {
	covers := func(p SharedPath) bool {
		return p.Target == usual || usual == "/work" && strings.HasPrefix(p.Target, usual+"/")
	}
	taken := t.Shared != nil && (t.Shared.Mirror || slices.ContainsFunc(t.Shared.Paths, covers))
	if t.Image != nil && usual == "/work" {
		_, err := os.Lstat(t.Image.Dir + usual)
		taken = taken || err == nil
	}
	if taken {
		return "/bobbin" + usual
	}
	return usual
}

// planShared fits a spec's root and shared paths to this host.
func (r *Runtime) planShared(plan *pid1.Plan, spec *specs.Spec) error {
	plan.Hidden = spec.Linux.MaskedPaths
	if spec.Root != nil {
		plan.Image = &pid1.Mount{Source: spec.Root.Path, Target: "/"}
		plan.Image.Inode = inodeOf(spec.Root.Path)
	}
	confinesFiles := plan.Landlock || plan.Image != nil // Where nothing does, the payload sees the shared paths anyway.
	if !plan.Namespaces && confinesFiles && (plan.Image != nil || len(plan.Shared) > 0) {
		return fmt.Errorf(
			"this node cannot mount an image or a path, since it has no namespaces (%w); see `bobbin doctor`",
			r.host.namespaces,
		)
	}
	return nil
}

// planExactUser is [Runtime.planUser] for a payload that uses the host's files.
func (r *Runtime) planExactUser(plan *pid1.Plan, user specs.User) error {
	switch {
	case int(user.UID) == os.Geteuid():
	case r.host.canBecome(user.UID) && (user.GID == 0 || r.host.canBecome(user.GID)):
		plan.UID, plan.GID, plan.Groups = user.UID, user.GID, user.AdditionalGids
	default:
		return errors.New("this node cannot run a program as another Unix user: for that its agent must run as root, on Linux")
	}
	return nil
}
