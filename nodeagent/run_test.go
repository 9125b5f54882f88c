package nodeagent

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// emptyCommand is a wasm module whose _start returns at once.
const emptyCommand = "\x00asm\x01\x00\x00\x00" + "\x01\x04\x01\x60\x00\x00" + "\x03\x02\x01\x00" + "\x05\x03\x01\x00\x01" +
	"\x07\x13\x02\x06_start\x00\x00\x06memory\x02\x00" + "\x0a\x04\x01\x02\x00\x0b"

func zipOf(name, content string) []byte {
	var buffer bytes.Buffer
	w := zip.NewWriter(&buffer)
	must(must(w.Create(name)).Write([]byte(content)))
	w.Close()
	return buffer.Bytes()
}

func guest(digest, member string) *pb.Launch {
	return &pb.Launch{
		Payload: &pb.Launch_Wasm{Wasm: &pb.WasmPayload{Module: "job", Argv: []string{"job"}}},
		Modules: []*pb.Module{{Name: "job", Digest: digest, Member: member}},
	}
}

func TestNativePayloadGetsItsLaunch(t *testing.T) {
	c := newCluster(t)
	g := c.node("a").grant(7)
	launch := shell(`cat - lib/sub/data; ./bin/tool
		echo $GREETING $BOBBIN_NODE $BOBBIN_APPLICATION_ID $BOBBIN_CONTAINER_ID $BOBBIN_MEMORY $BOBBIN_MILLICORES $BOBBIN_DOOR`)
	launch.Name, launch.Input, launch.Env = "worker 3", []byte("input "), map[string]string{"GREETING": "hello", "BOBBIN_NODE": "forged"}
	launch.Files = []*pb.File{
		{Digest: c.store(zipOf("sub/data", "unpacked ")), Path: "lib", Archive: true},
		{Digest: c.store([]byte("#!/bin/sh\necho tool")), Path: "bin/tool", Executable: true},
	}
	status := g.run(launch)
	if status.Reason != completed || status.Name != "worker 3" || status.Node != "a" || status.Isolation != "monitor" ||
		status.Role != pb.ContainerRole_CONTAINER_ROLE_TASK {
		t.Errorf("the status is %v", status)
	}
	if got, want := g.stdout(), "input unpacked tool\nhello a application_1_0007 "+g.id+" 536870912 500 3\n"; got != want {
		t.Errorf("printed %q, want %q", got, want)
	}
	eventually(t, "the working directory is gone", func() bool { return !exists(g.dir()) })
}

func TestExitReasons(t *testing.T) {
	c := newCluster(t)
	n := c.node("a", func(c *Config) { c.Limits.Grace = 50 * time.Millisecond })

	g := n.grant(1)
	noisy := shell(`seq 5000 >&2; printf 'it broke \377\033[m' >&2; exit 137`)
	if status := g.run(noisy); status.ExitCode != 137 || len(status.Diagnostics) > 3000 {
		t.Errorf("exit code %d, and %d bytes of diagnostics", status.ExitCode, len(status.Diagnostics))
	}
	g.wantEnd(failed, "status 137", "5000\nit broke \ufffd\ufffd[m")

	g, launch := n.grant(1), shell("sleep 1000")
	launch.Timeout = durationpb.New(20 * time.Millisecond)
	g.run(launch)
	g.wantEnd(timedOut, "20ms", "--timeout")

	g, launch = n.grant(1), shell("")
	launch.GetNative().Argv = []string{"no-such-program"}
	g.run(launch)
	g.wantEnd(failed, "no-such-program")

	p := n.grant(1, func(t *auth.Token) { t.Resource.Memory = 160 * resource.MiB }).puppet(puppetLaunch())
	p.tell("hold 200")
	p.wantEnd(outOfMemory, "the limit is 160MiB", "the peak was", "--memory")

	p = n.grant(1, func(t *auth.Token) { t.Resource.Disk = resource.MiB }).puppet(puppetLaunch())
	p.tell("keep big x 2000000")
	p.wantEnd(failed, "out of scratch disk", "--disk")

	p = n.grant(1).puppet(puppetLaunch())
	p.ask("ignore-sigterm")
	unseen := n.grant(2)
	c.order(&pb.Orders{Stops: []*pb.StopOrder{
		{ContainerId: p.id, Reason: preempted, Diagnostics: "for queue etl"},
		{ContainerId: unseen.id},
	}})
	p.wantEnd(preempted, "for queue etl")
	if status := unseen.wantEnd(killed); status.ExitCode != -1 {
		t.Errorf("a container that never ran has exit code %d", status.ExitCode)
	}
	wantRefusal(t, unseen.start(shell("true")), connect.CodeAlreadyExists, "was stopped")
}

func TestACompiledModuleThatDoesNotLoadIsLoggedAndRebuilt(t *testing.T) {
	c := newCluster(t)
	n, launch := c.node("a"), guest(c.store([]byte(emptyCommand)), "")
	warningsAfterRun := func() int {
		g := n.grant(1)
		g.run(launch)
		g.wantEnd(completed)
		return strings.Count(string(must(os.ReadFile(n.logFile.Name()))), "the wasm module was compiled again")
	}
	if warningsAfterRun() != 0 {
		t.Fatal("a freshly compiled module did not load")
	}

	// Damage that keeps the size and the time passes the cache's quick check.
	code := must(filepath.Glob(filepath.Join(n.config.DataDir, "cache", "*", "module-*", "data", "compiled", "*", "*")))[0]
	info := must(os.Stat(code))
	check(t, os.WriteFile(code, make([]byte, info.Size()), 0o644))
	check(t, os.Chtimes(code, info.ModTime(), info.ModTime()))
	if first, second := warningsAfterRun(), warningsAfterRun(); first != 1 || second != 1 {
		t.Errorf("the log has %d and then %d warnings, want one from the first run alone", first, second)
	}
}

func TestModulesAreCompiledOncePerCache(t *testing.T) {
	c := newCluster(t)
	shared := filepath.Join(t.TempDir(), "cache")
	nodes := []*node{c.node("a", func(c *Config) { c.CacheDir = shared }), c.node("b", func(c *Config) { c.CacheDir = shared })}
	bundle, plain := c.store(zipOf("modules/job.wasm", emptyCommand)), c.store([]byte(emptyCommand))
	var grants []*grant
	for i := range 4 {
		grants = append(grants, nodes[i%2].grant(1))
		check(t, grants[i].start(guest(bundle, "modules/job.wasm")))
	}
	for _, g := range grants {
		g.wantEnd(completed)
	}
	g := nodes[0].grant(2)
	g.run(guest(plain, ""))
	g.wantEnd(completed)
	c.with(func() {
		if c.fetches != 1 {
			t.Errorf("%d blobs were fetched for one module", c.fetches)
		}
	})

	modules := must(filepath.Glob(filepath.Join(shared, "*", "module-*", "data", "module.wasm")))
	if len(modules) != 1 {
		t.Fatalf("the cache holds the modules %q", modules)
	}
	check(t, os.Truncate(modules[0], 3))
	launch := puppetLaunch()
	launch.Modules, launch.Env = guest(plain, "").Modules, map[string]string{"BOBBIN_MODULE_OTHER": "/work"}
	p := nodes[1].grant(3).puppet(launch)
	if healed := must(os.ReadFile(modules[0])); string(healed) != emptyCommand {
		t.Errorf("the damaged entry is now %q", healed)
	}
	if job, other := p.ask("env BOBBIN_MODULE_JOB"), p.ask("env BOBBIN_MODULE_OTHER"); job == "" || other != "" {
		t.Errorf("the folder of the launch's module is %q, and that of a forged one %q", job, other)
	}
}

func TestBadModulesFailOnlyTheirContainer(t *testing.T) {
	c := newCluster(t)
	n := c.node("a")
	forged := c.store([]byte("one thing"))
	c.with(func() { c.blobs[forged] = []byte("another") })
	for want, launch := range map[string]*pb.Launch{
		"cut short":            guest(c.store([]byte(emptyCommand[:30])), ""),
		"a native program":     guest(c.store([]byte("\x7fELF....")), ""),
		"not a zip":            guest(c.store([]byte("text")), "job.wasm"),
		`no file "job.wasm"`:   guest(c.store(zipOf("other", "")), "job.wasm"),
		"not match the digest": guest(forged, ""),
	} {
		g := n.grant(1)
		if status := g.run(launch); status.ExitCode != -1 {
			t.Errorf("%s: exit code %d", want, status.ExitCode)
		}
		g.wantEnd(failed, "module job", want)
	}
	g := n.grant(1)
	g.run(guest(c.store([]byte(emptyCommand)), ""))
	g.wantEnd(completed)
}

func TestFinishedApplicationLeavesOnlyLogs(t *testing.T) {
	c := newCluster(t)
	n, data := c.node("a"), t.TempDir()
	c.with(func() { c.policy.Data = &pb.DataAccess{Write: []string{data}} })
	staging, output := filepath.Join(data, ".staging"), filepath.Join(data, "out")
	p := n.grant(1).puppet(puppetLaunch(&pb.PathGrant{Path: staging, Temporary: true}, &pb.PathGrant{Path: output, Write: true}))
	other := n.grant(2).puppet(puppetLaunch())
	for _, command := range []string{"mkdir " + staging + "/a/b", "create " + output + " x 1", "keep map x 1"} {
		p.expect(command, "ok")
	}
	c.order(&pb.Orders{FinishedApplications: []string{p.application()}})
	p.wantEnd(killed, "application has ended")
	eventually(t, "its folder is gone", func() bool { return !exists(filepath.Dir(p.dir())) })
	c.await("the node holds only the other", func() bool {
		return slices.Equal(c.nodes["a"].Status.Applications, []string{other.application()})
	})
	if exists(staging) || !exists(output) {
		t.Errorf("staging exists: %v; output exists: %v", exists(staging), exists(output))
	}
	if !strings.Contains(p.stdout(), "ready") {
		t.Error("the log has gone")
	}
	other.expect("env BOBBIN_NODE", "a")
}

func TestLogsExpire(t *testing.T) {
	c := newCluster(t)
	g := c.node("a", func(c *Config) { c.Retention.LogSize = 1 }).grant(1)
	g.run(shell("echo hello"))
	eventually(t, "the log is gone", func() bool {
		_, err := g.log(&pb.LogRange{Stream: pb.LogStream_LOG_STREAM_STDOUT})
		return connect.CodeOf(err) == connect.CodeNotFound
	})
}

func TestUnhealthyNodeSaysWhy(t *testing.T) {
	c := newCluster(t)
	verdict := filepath.Join(t.TempDir(), "verdict")
	check(t, os.WriteFile(verdict, []byte("ERROR fan stopped\n"), 0o600))
	c.node("a", func(c *Config) { c.Health = Health{Interval: 50 * time.Millisecond, Script: []string{"cat", verdict}} })
	c.with(func() {
		if problem := c.nodes["a"].Status.Problem; !strings.Contains(problem, "fan stopped") {
			t.Errorf("it registered with the problem %q", problem)
		}
	})
	check(t, os.Remove(verdict))
	c.await("it is healthy", func() bool { return c.nodes["a"].Status.Problem == "" })
}
