//go:build faults && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A network is a namespace of the test's own, which reaches nothing else. The
// goroutine that makes one keeps its thread for good, and the commands that it
// starts are in the network that it entered last.
type network struct {
	t    *testing.T
	file *os.File
}

func newNetwork(t *testing.T) network {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Fatalf("make a network namespace, which takes root: %v", err)
	}
	file, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	n := network{t, file}
	n.ip("link set lo up")
	return n
}

func (n network) enter() {
	if err := unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET); err != nil {
		n.t.Fatal(err)
	}
}

func (n network) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd()) }

// ip enters the network and runs commands of iproute2.
func (n network) ip(commands ...string) {
	n.enter()
	for _, command := range commands {
		if out, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			n.t.Fatalf("ip %s: %v: %s", command, err, out)
		}
	}
}

func TestNodeCutOff(t *testing.T) {
	t.Parallel()
	Bundle(t, scatter) // while the go command still has the host's network
	island, mainland := newNetwork(t), newNetwork(t)
	mainland.ip("link add name near type veth peer name far netns "+island.path(), "address add 192.0.2.1/24 dev near", "link set near up")
	island.ip("address add 192.0.2.2/24 dev far", "link set far up")

	a := newArena(t, "--manager", "192.0.2.1", "--host", "192.0.2.2", "--host", "192.0.2.1:8042", "--host", "192.0.2.1:8043").hurry()
	a.Manager.Replace("/var/lib/bobbin", "data")
	a.Manager.Append(fmt.Sprintf("users: {admin: {account: %q, data: {write: [/]}}}", OwnAccount()))
	for _, node := range a.Nodes {
		node.Replace("/var/lib/bobbin", "data")
		node.Replace("isolation: cgroup", "isolation: auto\nresources: {cpu: 1.9}")
	}
	a.Nodes[0].Start()
	mainland.enter()
	a.Manager.Start()
	a.AwaitNodes(1)

	// The island's master and worker live on, and still reach the job's files.
	job := a.submit(slow)
	job.staged("files")
	a.Nodes[1].Start()
	a.Nodes[2].Start()
	job.reach(scatterMaps / 2)
	island.ip("link set far down")
	mainland.enter()
	if report := job.finish(); report.Attempt != 2 {
		t.Errorf("attempt %d finished", report.Attempt)
	}

	island.ip("link set far up")
	mainland.enter()
	a.AwaitNodes(3)
	Eventually(t, "the island stops what it should no longer run", func() bool { return Processes(a.dataDir(a.Nodes[0])) == nil })
	job.finish()
	a.submit(0).finish()
}
