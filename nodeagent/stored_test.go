package nodeagent

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// testdata/format1 is the data folder of an agent that had three containers: one that
// had ended, one that ended after it, and one that was waiting for its file. In its
// records, BOOT stands for the machine's boot id and /GRANTED for a folder.
func TestADataFolderOfFormat1IsTakenOver(t *testing.T) {
	c := newCluster(t)
	n, data := c.node("a"), t.TempDir()
	earlier, leaver, waiting, probe := n.grant(1), n.grant(1), n.grant(1), n.grant(2)
	probe.run(shell("true"))
	check(t, n.Detach())
	boot := regexp.MustCompile(`"Boot":"[^"]*"`).Find(must(os.ReadFile(probe.dir() + ".json")))
	localize := strings.NewReplacer(`"Boot":"BOOT"`, string(boot), "/GRANTED", data)
	check(t, os.CopyFS(n.config.DataDir, os.DirFS("testdata/format1")))
	for _, path := range must(filepath.Glob(filepath.Join(n.config.DataDir, "*", earlier.application(), "*.json"))) {
		check(t, os.WriteFile(path, []byte(localize.Replace(string(must(os.ReadFile(path))))), 0o600))
	}
	staging := filepath.Join(data, "staging")
	check(t, os.Mkdir(staging, 0o700))
	c.with(func() { c.policy.Data = &pb.DataAccess{Write: []string{data}} })
	c.store([]byte("arrived"))
	check(t, n.start())

	if before, meanwhile := earlier.wantEnd(failed).ExitCode, leaver.wantEnd(failed).ExitCode; before != 5 || meanwhile != 3 {
		t.Errorf("the exit codes are %d and %d", before, meanwhile)
	}
	waiting.wantEnd(completed)
	if got := earlier.stdout() + waiting.stdout(); got != "early\narrived" {
		t.Errorf("they printed %q", got)
	}
	c.order(&pb.Orders{FinishedApplications: []string{earlier.application()}})
	eventually(t, "its temporary path is gone", func() bool { return !exists(staging) })
}
