package nodeagent

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"
)

// It runs alone, since it counts what the whole process holds.
func TestContainersLeaveNothingInTheAgent(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would close what was forgotten
	c := newLoneCluster(t)
	n, module := c.node("a"), c.store([]byte(emptyCommand))
	round := func() {
		p := n.grant(1, asMaster).puppet(puppetLaunch())
		p.ask("listen")
		p.expect("get http://master/", "200")
		p.expect("get http://rm/whoami", "200")
		p.expect("keep part x 1", "ok")
		p.tell("exit 0")
		p.end()
		p.commands.Close()
		n.grant(1).run(guest(module, ""))
	}
	held := func() (descriptors, goroutines int) {
		return len(must(os.ReadDir("/proc/self/fd"))), runtime.NumGoroutine()
	}
	round() // It opens the connections that stay.
	descriptors, goroutines := held()
	for range 10 {
		round()
	}
	eventually(t, "all that the containers held is let go", func() bool {
		d, g := held()
		work := must(filepath.Glob(filepath.Join(n.config.DataDir, applicationsDir, "*", "*", "work")))
		return d <= descriptors && g <= goroutines && len(work) == 0
	})
}
