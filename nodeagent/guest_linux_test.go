//go:build guest

package nodeagent

import (
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

func cgroups(t *testing.T) (dirs []string) {
	check(t, filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	}))
	return dirs
}

func TestGuestRestartKeepsTheKernelsVerdict(t *testing.T) {
	before := cgroups(t)
	n := newLoneCluster(t).node("a", func(c *Config) { c.Isolation = sandbox.Cgroup })
	hog := n.grant(1, func(t *auth.Token) { t.Resource.Memory = 64 * resource.MiB }).puppet(puppetLaunch())
	neighbour := n.grant(2).puppet(puppetLaunch())

	check(t, n.Detach())
	hog.tell("hold 128")
	eventually(t, "the kernel has killed the hog", hog.dead)
	check(t, n.start())

	if status := hog.wantEnd(outOfMemory, "the limit is 64MiB"); status.Usage.OomKills == 0 || status.Isolation != "cgroup" {
		t.Errorf("the hog's status is %v", status)
	}
	neighbour.expectEventually("get http://rm/whoami", "error <nil>")
	if missing := neighbour.reaches(pb.ContainerState_CONTAINER_STATE_RUNNING).MissingLayers; len(missing) > 0 {
		t.Errorf("the neighbour lacks %q", missing)
	}
	check(t, n.Close())
	if after := cgroups(t); !slices.Equal(before, after) {
		t.Errorf("the cgroups were %q, and are now %q", before, after)
	}
}
