package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestGatewaySpeaksOnlyAsTheContainer(t *testing.T) {
	c := newCluster(t)
	n := c.node("a")
	p := n.grant(1).puppet(puppetLaunch())
	forged := fmt.Sprintf(" Authorization %s Bobbin-Caller someone Connection Authorization", n.grant(2, asMaster).text())
	p.expect("get http://rm/whoami"+forged, "200 "+p.id+`, error <nil>, certificate false, caller ""`)
	p.expect("get http://rm/bobbin.v1.TrackerService/GetPolicy", "401")
	p.expect("get http://rm/whoami Connection Upgrade Upgrade websocket", "no tunnels")
	p.expect("get http://"+c.address+"/whoami", "is none of them")
	p.expect("get http://stranger.node/aux/cat/x", "not in the cluster")
}

func TestTokensRenewAndManagerMayGoAway(t *testing.T) {
	c := newCluster(t)
	g := c.node("a").grant(1)
	c.with(func() { c.lifetime = 2 * time.Second })
	g.Expires = time.Now().Add(4 * time.Second)
	p := g.puppet(puppetLaunch())
	eventually(t, "the first token has expired", func() bool { return time.Now().After(g.Expires) })
	p.expectEventually("get http://rm/whoami", "error <nil>")

	c.server.Close()
	p.expect("get http://rm/whoami", "503")
	c.with(func() { clear(c.nodes); clear(c.statuses) })
	c.serve()
	p.expectEventually("get http://rm/whoami", "error <nil>")
	p.reaches(pb.ContainerState_CONTAINER_STATE_RUNNING) // by a new registration
}

func TestContainersReachTheirOwnMaster(t *testing.T) {
	c := newCluster(t)
	a, b := c.node("a"), c.node("b")
	master := a.grant(1, asMaster).puppet(puppetLaunch())
	near, far, stranger := a.grant(1).puppet(puppetLaunch()), b.grant(1).puppet(puppetLaunch()), b.grant(2).puppet(puppetLaunch())

	master.ask("listen")
	for _, p := range []*puppet{near, far} {
		p.expect("get http://master/a%2Fb/c?d=e Bobbin-Caller forged", fmt.Sprintf(`200 /a%%2Fb/c?d=e from [%s], credential ""`, p.id))
	}
	stranger.expect("get http://a.node/master/x", "503")

	master.tell("exit 1")
	master.end()
	b.grant(1, asMaster, inAttempt(2)).puppet(puppetLaunch()).ask("listen")
	near.expectEventually("get http://master/again", "200 /again")
	far.expectEventually("get http://master/again", "200 /again")
}

func TestStalledMasterHoldsUpNoOtherTenant(t *testing.T) {
	c := newCluster(t)
	a, b := c.node("a"), c.node("b")
	deaf, attentive := a.grant(1, asMaster).puppet(puppetLaunch()), a.grant(2, asMaster).puppet(puppetLaunch())
	stuck, neighbour := b.grant(1).puppet(puppetLaunch()), b.grant(2).puppet(puppetLaunch())
	deaf.ask("listen")
	attentive.ask("listen")

	stuck.tell("post http://master/stall 8")
	deaf.readAnswer()
	for range 3 {
		neighbour.expect("post http://master/ 8", "200")
	}
}

func TestKeptFilesOutliveTheirContainer(t *testing.T) {
	c := newCluster(t)
	a, b := c.node("a"), c.node("b")
	mapper := a.grant(1).puppet(puppetLaunch())
	mapper.expect("keep part ab 2", "ok")
	mapper.expect("keep ../part ab 2", "without a slash")
	mapper.tell("exit 0")
	mapper.end()

	url := "get http://a.node/aux/cat/" + mapper.id + "/part"
	a.grant(1).puppet(puppetLaunch()).expect(url, "200 abab")
	b.grant(1).puppet(puppetLaunch()).expect(url, "200 abab")
	b.grant(2).puppet(puppetLaunch()).expect(url, "holds no files")
	stranger := a.grant(3).puppet(puppetLaunch())
	stranger.expect(url, "404")
	stranger.expect(fmt.Sprintf("get http://a.node/aux/cat/../../%s/store/%s/part", mapper.application(), mapper.id), "404")
	stranger.expect("get http://a.node/aux/dog/x", "no auxiliary service")
}

func TestFilesFollowThePolicy(t *testing.T) {
	c := newCluster(t)
	n, data := c.node("a"), t.TempDir()
	check(t, os.WriteFile(filepath.Join(data, "in"), []byte("text"), 0o600))
	check(t, os.Symlink(n.config.Certificate, filepath.Join(data, "link")))
	c.with(func() { c.policy.Data = &pb.DataAccess{Read: []string{"/"}} })
	p := n.grant(1).puppet(puppetLaunch(&pb.PathGrant{Path: "/"}))
	p.expect("read "+data+"/in", "text")
	p.expect("create "+data+"/out x 1", "no grant to write")
	for _, path := range []string{data + "/link", n.config.Certificate, p.dir() + ".json", "/proc/self/environ"} {
		p.expect("read "+path, "belongs to the node's agent")
	}
	c.with(func() { c.policy.Data = nil })
	p.expectEventually("read "+data+"/in", "neither the user nor the queue")
}
