package nodeagent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

func TestRestartAdoptsContainers(t *testing.T) {
	c := newCluster(t)
	n, data := c.node("a"), t.TempDir()
	c.with(func() { c.policy.Data = &pb.DataAccess{Write: []string{data}} })
	staging := filepath.Join(data, "staging")
	master := n.grant(1, asMaster).puppet(puppetLaunch())
	master.ask("listen")
	worker := n.grant(1).puppet(puppetLaunch(&pb.PathGrant{Path: staging, Temporary: true}))
	worker.expect("keep part before 1", "ok")
	leaver, earlier := n.grant(1).puppet(puppetLaunch()), n.grant(1)
	earlier.run(shell("exit 5"))

	// This one is still waiting for its file.
	waiting, launch := n.grant(1), shell("cat late")
	digest := c.store([]byte("arrived"))
	c.with(func() { delete(c.blobs, digest) })
	launch.Files = []*pb.File{{Digest: digest, Path: "late"}}
	check(t, waiting.start(launch))

	check(t, n.Detach())
	leaver.tell("exit 3")
	worker.tell("mkdir " + staging) // It waits for the next agent.
	c.with(func() { clear(c.statuses) })
	c.store([]byte("arrived"))
	check(t, n.start())

	if got := worker.readAnswer(); got != "ok" || !exists(staging) {
		t.Errorf("the call across the restart got %q", got)
	}
	if meanwhile, before := leaver.wantEnd(failed).ExitCode, earlier.wantEnd(failed).ExitCode; meanwhile != 3 || before != 5 {
		t.Errorf("the exit codes are %d and %d", meanwhile, before)
	}
	waiting.wantEnd(completed)
	if waiting.stdout() != "arrived" {
		t.Errorf("the resumed container printed %q", waiting.stdout())
	}
	worker.expectEventually("get http://rm/whoami", worker.id+", error <nil>")
	worker.expectEventually("get http://master/x", "200 /x")
	worker.expect("get http://a.node/aux/cat/"+worker.id+"/part", "200 before")

	c.order(&pb.Orders{FinishedApplications: []string{master.application()}})
	master.wantEnd(killed)
	eventually(t, "its files are gone", func() bool { return !exists(staging) && !exists(filepath.Dir(master.dir())) })
}

func TestRestartAfterAStartWasCutShort(t *testing.T) {
	c := newCluster(t)
	n := c.node("a")
	digest := c.store([]byte("arrived"))
	c.with(func() { delete(c.blobs, digest) })
	launch := shell("cat late")
	launch.Files = []*pb.File{{Digest: digest, Path: "late"}}
	planned, torn, rebooted := n.grant(1), n.grant(1), n.grant(1)
	for _, g := range []*grant{planned, torn, rebooted} {
		check(t, g.start(launch))
	}
	plan := must(os.ReadFile(filepath.Join(n.grant(1).puppet(puppetLaunch()).dir(), "plan.json")))
	check(t, n.Detach())

	// An agent dies between a sandbox's plan and its init, or within the plan and its record.
	for g, content := range map[*grant][]byte{planned: plan, torn: nil} {
		check(t, os.MkdirAll(g.dir(), 0o700))
		check(t, os.WriteFile(filepath.Join(g.dir(), "plan.json"), content, 0o600))
	}
	record := strings.Replace(string(must(os.ReadFile(rebooted.dir()+".json"))), `"Boot":"`, `"Boot":"earlier`, 1)
	check(t, os.WriteFile(rebooted.dir()+".json", []byte(record), 0o600))
	cut := append(must(os.ReadFile(torn.dir()+".json")), "\n{\"Version\":1,\"Sta\x00\x00"...)
	check(t, os.WriteFile(torn.dir()+".json", cut, 0o600))
	c.store([]byte("arrived"))
	check(t, n.start())
	planned.wantEnd(completed)
	torn.wantEnd(completed)
	rebooted.wantEnd(nodeLost) // It may have run, and must not run twice.
}

// dead reports whether nobody reads the puppet's commands any more.
func (p *puppet) dead() bool {
	_, err := p.commands.WriteString("uid\n")
	return err != nil
}

func TestRestartRemovesOrphansAndObeysStops(t *testing.T) {
	c := newCluster(t)
	n := c.node("a")
	orphan, blank, stray := n.grant(1).puppet(puppetLaunch()), n.grant(2).puppet(puppetLaunch()), n.grant(1).puppet(puppetLaunch())
	check(t, n.Detach())
	check(t, os.Remove(orphan.dir()+".json"))
	check(t, os.Truncate(filepath.Join(filepath.Dir(blank.dir()), "application.json"), 0))
	c.order(&pb.Orders{Stops: []*pb.StopOrder{{ContainerId: stray.id, Diagnostics: "given up"}}})
	check(t, n.start())
	stray.wantEnd(killed, "given up")
	if !orphan.dead() || !blank.dead() || !stray.dead() || exists(orphan.dir()) || exists(filepath.Dir(blank.dir())) {
		t.Error("a container or its folder is still there")
	}
}

func TestRestartLeavesUnknownRecordsAlone(t *testing.T) {
	n := newCluster(t).node("a")
	p := n.grant(1).puppet(puppetLaunch())
	if err := n.start(); err == nil || !strings.Contains(err.Error(), "another NodeManager") {
		t.Errorf("a second agent in one folder: %v", err)
	}
	check(t, n.Detach())
	path := p.dir() + ".json"
	good := must(os.ReadFile(path))
	for content, want := range map[string]string{`{"Version": 3}`: "newer bobbin", `{"Version": 1, "Sta`: "damaged", `{}`: "damaged"} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		if err := n.start(); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %s", content, err, want)
		}
		if got := string(must(os.ReadFile(path))); got != content {
			t.Errorf("the record was changed to %s", got)
		}
	}
	check(t, os.WriteFile(path, good, 0o600))
	check(t, n.start())
	p.expect("env BOBBIN_NODE", "a")
}

func TestWaysToEnd(t *testing.T) {
	for name, test := range map[string]struct {
		end                       func(*node) error
		keepsTemporary, announced bool
	}{
		"close": {end: func(n *node) error { return n.Close() }, announced: true},
		"leave": {end: func(n *node) error { return n.Leave() }, announced: true, keepsTemporary: true},
		"purge": {end: func(n *node) error {
			check(n.cluster.t, n.Detach())
			return Purge(n.config.DataDir)
		}},
		"dismissal": {keepsTemporary: true, end: func(n *node) error {
			c := n.cluster
			c.with(func() { c.dismissed = true })
			c.order(&pb.Orders{})
			if err := n.Wait(c.t.Context()); err == nil || !strings.Contains(err.Error(), "exclude list") {
				c.t.Errorf("Wait returned %v", err)
			}
			return n.Detach()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			n, data := c.node("a"), t.TempDir()
			c.with(func() { c.policy.Data = &pb.DataAccess{Write: []string{data}} })
			staging := filepath.Join(data, "staging")
			p := n.grant(1).puppet(puppetLaunch(&pb.PathGrant{Path: staging, Temporary: true}))
			p.expect("mkdir "+staging, "ok")
			check(t, test.end(n))
			if !p.dead() || exists(sandbox.WorkDir(p.dir())) || exists(filepath.Dir(p.dir())) {
				t.Error("the container or its files are still there")
			}
			if exists(staging) != test.keepsTemporary {
				t.Errorf("the temporary path exists: %v", exists(staging))
			}
			if test.announced {
				p.wantEnd(nodeLost, "shut down")
				c.await("it has unregistered", func() bool { return c.nodes["a"] == nil })
			}
		})
	}
}
