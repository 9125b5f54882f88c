//go:build browser

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/bobbin-run/bobbin/test/etcdtest"
)

func TestBrowserOperatesACluster(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	c := sh.InitCluster(2)
	long := strings.Repeat("quarterly-reports-", 4) + "old"
	c.Manager.Replace("    - name: default", "    - {name: t10}\n    - {name: t9}\n    - {name: "+long+"}\n    - name: default")
	c.Nodes[1].Replace("  cpu: ", "  resources: {gpu: 2}\n  cpu: ")
	c.Start()
	address, b := addressOf(c), newBrowser(t)
	id := strings.TrimSpace(c.Admin.Must("exec", "--detach", "--queue", "t9", "--", "sleep", "600"))
	b.logIn(address+"/ui/nodes/node-1", sh.Path("cluster/admin.yaml"))

	for _, step := range [][2]string{{"cordon", "cordoned"}, {"uncordon", "healthy"}, {"drain", "drain"}, {"uncordon", "healthy"}} {
		b.follow(click("#" + step[0]))
		b.follow(click("#submit"))
		b.sees(".heading .state", step[1])
	}
	b.snap("node")

	b.follow(chromedp.KeyEvent("gq"))
	b.await(`[...document.querySelectorAll("tbody .name")].slice(-2).map(a => a.text)`, "t9,t10")
	b.await(`document.querySelector(".scroll").scrollWidth <= document.querySelector(".scroll").clientWidth`, "true")
	b.follow(click("[id='queue-root.t10'] .action"))
	b.follow(click("#submit"))
	b.sees("[id='queue-root.t10'] .state", "stopped")
	b.snap("queues")
	b.follow(click("[id='queue-root.t10'] .action"))
	b.follow(click("#submit"))
	b.sees("[id='queue-root.t10'] .action", "Stop")

	b.follow(chromedp.Navigate(address + "/ui/apps/" + id + "/move"))
	b.clear("priority")
	b.follow(fill("queue", "root.default"), fill("priority", "3"), click("#submit"))
	b.sees(".facts", "root.default, priority 3")

	b.follow(chromedp.KeyEvent("go"))
	b.sees(".four", "gpu")
	b.sees(".reading", "UTC. Memory:")
	b.snap("overview")
	b.follow(chromedp.Navigate(address + "/ui/usage?queue=default"))
	b.sees("#by-user", "admin")
	b.snap("usage")
	b.follow(fill("user", "nobody\n"))
	b.sees("main", "Nothing that matches")
	b.follow(chromedp.Navigate(address + "/ui/audit"))
	b.snap("audit")
	b.follow(fill("action", "cordon\n"))
	b.await(`[...document.querySelectorAll("tbody td:nth-child(4)")].map(td => td.textContent)`, "UncordonNode,UncordonNode,CordonNode")
}

func TestBrowserFollowsAFailover(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	c := sh.InitCluster(1, "--managers", "2", "--etcd", etcdtest.Start(t))
	c.Manager.Start()
	c.Manager.Await("now the active one")
	c.Standbys[0].Start()
	c.Nodes[0].Start()
	address, b := addressOf(c), newBrowser(t)
	b.logIn(address+"/ui/?window=1h", sh.Path("cluster/admin.yaml"))
	Eventually(t, "the page knows of the standby, and has a sample", func() bool {
		b.follow(chromedp.Reload())
		return b.eval(
			`!!document.querySelector("#handover") && document.querySelectorAll(".chart")[0].querySelectorAll(".reading").length > 2`,
		) == "true"
	})
	firstSample := b.eval(`document.querySelector(".reading").textContent.slice(0, 8)`)

	b.eval(`getSelection().selectAllChildren(document.querySelector("h1"))`)
	b.sees("#stale", "Updates wait while text is selected")
	b.snap("stale")
	b.eval(`getSelection().empty()`)
	b.sees("#live", "Live")

	c.Manager.Signal(syscall.SIGSTOP)
	Eventually(t, "the page has gone to the standby", func() bool {
		return b.eval(`location.origin !== "`+address+`" && location.search + document.querySelector(".user").text`) == "?window=1hadmin"
	})
	c.Manager.Stop(syscall.SIGKILL)
	b.sees(".reading", firstSample)

	c.Standbys[0].Stop(syscall.SIGTERM)
	b.sees("#live", "Offline")
	b.sees("#stale", "does not answer")
	c.Standbys[0].Start()
	b.sees("#live", "Live")
	b.sees(".user", "admin")
}
