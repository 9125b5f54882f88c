//go:build guest

package nodeagent

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func requireGuest(t *testing.T) {
	if os.Getenv("BOBBIN_GUEST") != "1" {
		t.Fatal("this test changes the machine: use `go run ./test/qemu`")
	}
}

// asRootAndRootless runs test here, and then the calling test again in a process of an ordinary user.
func asRootAndRootless(t *testing.T, test func(*testing.T, *cluster)) {
	requireGuest(t)
	t.Run("agent", func(t *testing.T) { test(t, newLoneCluster(t)) })
	if os.Geteuid() != 0 {
		return
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1000, Gid: 1000}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("rootless: %v:\n%s", err, out)
	}
}

func TestGuestReadOnlyHolds(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, c *cluster) {
		if !c.node("probe").hasNamespaces() {
			t.Fatal("the guest has no namespaces")
		}
		testReadOnly(t, c)
	})
}

func TestGuestReadOnlyHoldsWithoutUserNamespaces(t *testing.T) {
	requireGuest(t)
	if os.Geteuid() == 0 {
		const sysctl = "/proc/sys/user/max_user_namespaces"
		old := must(os.ReadFile(sysctl))
		check(t, os.WriteFile(sysctl, []byte("0"), 0))
		defer func() { check(t, os.WriteFile(sysctl, old, 0)) }()
	}
	asRootAndRootless(t, testReadOnly)
}

func TestGuestReadOnlyHoldsOnADiskMountedLater(t *testing.T) {
	requireGuest(t)
	c, data := newLoneCluster(t), t.TempDir()
	file := filepath.Join(data, "in")
	c.with(func() { c.policy.Data = &pb.DataAccess{Read: []string{data}} })
	p := c.node("a").grant(1).puppet(nativePuppet(&pb.PathGrant{Path: data}))
	check(t, os.WriteFile(file, []byte("below"), 0o644))
	p.expect("change "+file, "changes [], content below")

	check(t, unix.Mount("tmpfs", data, "tmpfs", 0, ""))
	defer func() { check(t, unix.Unmount(data, unix.MNT_DETACH)) }()
	check(t, errors.Join(os.WriteFile(file, []byte("above"), 0o666), os.Chmod(file, 0o666)))
	p.expect("change "+file, "changes [], content above")
}

func TestGuestDevices(t *testing.T) {
	requireGuest(t)
	const dir = "/dev/accelerators"
	if os.Geteuid() == 0 {
		check(t, os.Mkdir(dir, 0o755))
		defer os.RemoveAll(dir)
		zero := int(unix.Mkdev(1, 5))
		for _, name := range []string{"gpu0", "gpu1", "gpu2", "control"} {
			path := filepath.Join(dir, name)
			check(t, errors.Join(unix.Mknod(path, unix.S_IFCHR, zero), os.Chmod(path, 0o666)))
		}
	}
	asRootAndRootless(t, func(t *testing.T, c *cluster) { testDevices(t, c, dir) })
}

func TestGuestUsersWithoutAccountsAreKeptApart(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, c *cluster) {
		n, shared := c.node("a"), t.TempDir()
		check(t, errors.Join(os.Chmod(filepath.Dir(shared), 0o755), os.Chmod(shared, os.ModeSticky|0o777)))
		check(t, os.WriteFile(shared+"/agents", []byte("secret"), 0o600))
		launch := nativePuppet(&pb.PathGrant{Path: shared, Write: true})
		become := func(user string) {
			c.with(func() {
				c.policy = &pb.Policy{Account: ids.DerivedAccount(user), Data: &pb.DataAccess{Write: []string{shared}}}
			})
		}
		become("ana")
		if os.Geteuid() != 0 {
			wantRefusal(t, n.grant(1).start(launch), connect.CodePermissionDenied, "update USER --account 1000:1000")
			n.grant(1).puppet(nativePuppet()) // Work that needs no path runs.
			return
		}
		ana := n.grant(1).puppet(launch)
		ana.expect("read "+shared+"/agents", "their jobs use files as "+ids.DerivedAccount("ana"))
		ana.expect("mkdir "+shared+"/out", "ok")
		ana.expect("create "+shared+"/out/part hers 1", "ok")
		check(t, os.Chmod(shared+"/out", 0o700))
		ana.expect("read "+shared+"/out/part", "hers")

		become("bo")
		bo := n.grant(2).puppet(launch)
		bo.expect("read "+shared+"/out/part", "permission denied")
		bo.expect("create "+shared+"/out/planted x 1", "permission denied")
	})
}
