// Package lastrelease builds the last release of Bobbin from the repository's
// history, and holds today's code to it: its bundles must still run, and
// processes may not take much longer to start.
package lastrelease

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/bobbin-run/bobbin/tools/release/binary"
)

// Commit is the last release.
const Commit = "6521268d13882c77f24db6cede7888f3681bce3d"

// A Release is a checkout of [Commit], and the bobbin command built from it.
type Release struct{ Source, Binary string }

// Build makes a Release in dir, from the git repository at repo. Both paths are absolute.
func Build(ctx context.Context, repo, dir string) (Release, error) {
	r := Release{Source: filepath.Join(dir, "source"), Binary: filepath.Join(dir, "bobbin")}
	for _, args := range [][]string{
		{"clone", "--quiet", "--shared", "--no-checkout", repo, r.Source},
		{"-C", r.Source, "checkout", "--quiet", "--detach", Commit},
	} {
		if output, err := exec.CommandContext(ctx, "git", args...).CombinedOutput(); err != nil {
			return r, fmt.Errorf("check out the last release (a shallow clone needs `git fetch --unshallow`): %w\n%s", err, output)
		}
	}
	return r, binary.Build{Source: r.Source, Out: r.Binary}.Run(ctx)
}
