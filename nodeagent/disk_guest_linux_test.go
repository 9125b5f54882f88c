//go:build guest

package nodeagent

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// smallDisk is where the guest's tests mount a file system that they may fill.
const smallDisk = "/tmp/small-disk"

func ofUser(user string, reserved resource.Bytes) func(*auth.Token) {
	return func(t *auth.Token) { t.User, t.Resource.Disk = user, reserved }
}

func TestGuestTheHeaviestUserOfTheDiskPays(t *testing.T) {
	requireGuest(t)
	if os.Geteuid() == 0 {
		check(t, os.Mkdir(smallDisk, 0o755))
		defer os.Remove(smallDisk)
		check(t, unix.Mount("tmpfs", smallDisk, "tmpfs", 0, "size=400m,nr_inodes=9000,mode=1777"))
		defer func() { check(t, unix.Unmount(smallDisk, unix.MNT_DETACH)) }()
	}
	asRootAndRootless(t, testDiskSharing)
}

func testDiskSharing(t *testing.T, c *cluster) {
	dir := must(os.MkdirTemp(smallDisk, ""))
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	n := c.node("a", func(c *Config) {
		c.DataDir, c.Resources.Disk, c.Limits.Log = filepath.Join(dir, "data"), 336*resource.MiB, resource.GiB
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the agent's log:\n%s", must(os.ReadFile(n.logFile.Name())))
		}
	})
	const overShare, named = "over its share of scratch disk", "user bo holds the most"
	hog := func(script string) *grant {
		t.Helper()
		g := n.grant(2, ofUser("bo", 0))
		check(t, g.start(shell(script)))
		t.Log(script, ": ", g.wantEnd(failed, overShare, named).Diagnostics)
		return g
	}

	// Ana writes all the time, and ends at her first failure. Cy has reserved nothing, and holds little.
	ana := n.grant(1, ofUser("ana", 100*resource.MiB))
	check(t, ana.start(shell("while dd if=/dev/zero of=f bs=1M count=4 2>/dev/null; do sleep 0.05; done; exit 9")))
	ana.reaches(pb.ContainerState_CONTAINER_STATE_RUNNING)
	cy := n.grant(3, ofUser("cy", 0)).puppet(puppetLaunch())
	cy.expect("keep part x 20000000", "ok")

	hog("trap '' TERM; cat /dev/zero > f")
	hog("exec 5> /tmp/f; rm /tmp/f; cat /dev/zero >&5")
	hog("i=0; while :; do : > $i; i=$((i+1)); done")
	talker := hog("cat /dev/zero")

	// What an ended container has left counts too, also after a restart. It goes when a reservation needs the room.
	mapper := n.grant(2, ofUser("bo", 0)).puppet(puppetLaunch())
	mapper.expect("keep part x 120000000", "ok")
	mapper.tell("exit 0")
	mapper.wantEnd(completed)
	if exists(n.logs.Dir(talker.Container)) {
		t.Error("the log that filled the disk is still there")
	}
	check(t, n.Detach())
	check(t, n.start())
	late := n.grant(4, ofUser("di", 120*resource.MiB))
	late.run(shell("dd if=/dev/zero of=f bs=1M count=110"))
	late.wantEnd(completed)
	eventually(t, "the kept files are gone", func() bool { return !exists(filepath.Join(mapper.dir(), "../store", mapper.id)) })

	c.with(func() {
		for _, id := range []string{ana.id, cy.id} {
			if status := c.statuses[id]; status.State != pb.ContainerState_CONTAINER_STATE_RUNNING {
				t.Errorf("a neighbour has ended: %v", status)
			}
		}
	})
	if !exists(filepath.Join(cy.dir(), "../store", cy.id, "part")) {
		t.Error("a light user's kept file is gone")
	}
}
