package e2e

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// needNamespaces skips a test on a host that gives this user no namespaces.
func needNamespaces(t *testing.T) {
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		probe.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		probe.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	}
	if err := probe.Run(); err != nil {
		t.Skip("this host gives no namespaces:", err)
	}
}

func TestTasksReachGrantedPathsAndNoOthers(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	cluster := sh.StartCluster(1)
	needNamespaces(t)
	sh.Write("in/a", "text")
	sh.Write("out/.keep", "")
	sh.Write("secret/key", "private")
	sh.Script("ln -s ../secret out/link")
	ana := cluster.AddUser("ana")
	cluster.Admin.Must("admin", "data", "grant", "--user", "ana", "--read", sh.Path("in"), "--write", sh.Path("out"))

	script := `cd "$0" && cp in/a out/b && ! touch in/b && ! chmod 777 in/a && ! cat out/link/key && ls`
	if got := ana.Must(
		"exec",
		"--read",
		"in",
		"--write",
		"out",
		"--",
		"sh",
		"-c",
		script,
		sh.Dir,
	); got != "in\nout\n" ||
		sh.Read("out/b") != "text" {
		t.Errorf("the task saw %q", got)
	}
	for want, flags := range map[string][]string{
		"may write":    {"--write", "in"},
		"may read":     {"--read", "secret"},
		"leads out of": {"--read", "out/link"},
		"no such file": {"--read", "in/missing"},
	} {
		if result := ana.Run(
			append(append([]string{"exec"}, flags...), "--", "true")...); result.Status == 0 ||
			!strings.Contains(result.Stderr, want) {
			t.Errorf("%v: %+v, want %q", flags, result, want)
		}
	}

	holder := ana.Start("exec", "--read", "in", "--", "sh", "-c", "echo holding; sleep 600")
	holder.Await("holding")
	cluster.Admin.Must("admin", "data", "revoke", "--user", "ana", "--read", sh.Path("in"))
	if result := holder.Wait(); !strings.Contains(result.Stderr, "it had a path mounted") {
		t.Errorf("after the grant was revoked: %+v", result)
	}
}

func TestAMountHidesTheAgentsFiles(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	cluster := sh.StartCluster(1)
	needNamespaces(t)
	script := `cd "$0" && test ! -s cluster/node-1.yaml && ! mv cluster moved && find . -name application.json`
	if got := cluster.Admin.Must("exec", "--write", ".", "--", "sh", "-c", script, sh.Dir); got != "" {
		t.Errorf("the task found %s", got)
	}
}

func TestAMountIsUsedAsTheUsersOwnIdentity(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	t.Parallel()
	sh := NewShell(t)
	cluster := sh.StartCluster(1)
	needNamespaces(t)
	sh.Script("mkdir -m 777 data && echo private > data/roots && chmod 600 data/roots")
	ana := cluster.AddUser("ana", "--account", "4321:4322")
	cluster.Admin.Must("admin", "data", "grant", "--user", "ana", "--write", sh.Path("data"))
	ana.Must("exec", "--write", "data", "--", "sh", "-c", `cd "$0" && ! cat roots && touch mine`, sh.Path("data"))
	if got := sh.Script("stat -c %u:%g data/mine data/roots"); got != "4321:4322\n0:0\n" {
		t.Errorf("the files belong to %q", got)
	}
}

func TestTasksLeaveAnOutput(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	const script = `mkdir "$BOBBIN_OUTPUT/sub" && echo $BOBBIN_INDEX > "$BOBBIN_OUTPUT/sub/index"`
	sh.Must("exec", "--output", "one", "--", "sh", "-c", script)
	sh.Must("exec", "-n", "2", "--output", "two", "--", "sh", "-c", script)
	if got := sh.Read("one/sub/index") + sh.Read("two/0/sub/index") + sh.Read("two/1/sub/index"); got != "0\n0\n1\n" {
		t.Errorf("the outputs hold %q", got)
	}
	if result := sh.Run("exec", "--output", "one", "--", "true"); !strings.Contains(result.Stderr, "already exists") {
		t.Errorf("onto an old output: %+v", result)
	}
	sh.Run("exec", "--output", "failed", "--", "sh", "-c", script+"; false")
	if _, err := os.Stat(sh.Path("failed")); err == nil {
		t.Error("a task that failed left an output")
	}
}
