//go:build slow

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func (sh *Shell) storedBytes() int64 {
	var me struct {
		Stored int64 `json:"stored_bytes"`
	}
	sh.JSON(&me, "whoami")
	return me.Stored
}

// A user without data grants has files that no node will open.
func TestFilesTravelToAClusterAndBack(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	cluster := sh.InitCluster(2)
	cluster.Manager.Append("limits: {storage_per_user: 8MiB}\n")
	cluster.Start()
	ana, bo := cluster.AddUser("ana"), cluster.AddUser("bo")
	sh.Write("in/a/1.txt", "b\na\n")
	sh.Write("in/a/skipped.log", "no\n")
	sh.Write("in/b/\xff.txt", "c")
	sh.Write("in/b/empty.txt", "")
	job := func(output string, args ...string) []string {
		return append([]string{"stream", "--input", "in/*/*.txt", "--output", output}, args...)
	}
	checkNothingLeft := func(after string) {
		t.Helper()
		if _, err := os.Lstat(sh.Path("failed")); err == nil || ana.storedBytes() != 0 {
			t.Errorf("%s left %d bytes on the cluster, and its output is: %v", after, ana.storedBytes(), err)
		}
	}

	ana.Run(job("failed")...).expect(t, 1, "", "neither the user nor the queue may")
	ana.Run(job("new/out", "--upload")...).expect(t, 0, "", `(?s)Uploading 3 files \(5B\).*Downloading 1 file`)
	if got := sh.Read("new/out/part-00000") + sh.Read("new/out/_SUCCESS"); got != "a\nb\nc\n" {
		t.Errorf("the output is %q", got)
	}
	checkNothingLeft("a success")

	ana.Run(job("failed", "--upload", "--reducers", "2", "--max-attempts", "1",
		"--reducer", "cat; exit $mapreduce_task_partition")...).expect(t, 1, "", "status 1")
	checkNothingLeft("a failure")
	slow := ana.Start(job("failed", "--upload", "--mapper", "sleep 600")...)
	slow.Await("Submitted")
	slow.Stop(syscall.SIGINT).expect(t, 1, "", "")
	checkNothingLeft("an interrupt")
	ana.Run(job("failed", "--upload", "--queue", "absent")...).expect(t, 1, "", "absent")
	checkNothingLeft("a refused submission")
	ana.Run(job("failed", "--upload", "--max-attempts", "1", "--reducer", "yes | head -c 9000000")...).expect(t, 1, "", "quota of 8MiB")
	checkNothingLeft("an output past the quota")
	sh.Write("large", strings.Repeat("x\n", 5<<20))
	ana.Run("stream", "--input", "large", "--output", "failed", "--upload").expect(t, 1, "", "input is 10MiB, and your quota")

	id := strings.TrimSpace(ana.Must(job("unused", "--upload", "--detach")...))
	bo.Run("app", "fetch", id, "failed").expect(t, 1, "", "no application")
	ana.Must("app", "fetch", id, "later")
	if sh.Read("later/part-00000") != "a\nb\nc\n" {
		t.Errorf("the fetched output is %q", sh.Read("later/part-00000"))
	}
	ana.Run("app", "fetch", id, "failed").expect(t, 1, "", "fetched before")
	checkNothingLeft("a fetch")

	text := sh.Write("text", Text(1, 1<<20))
	ana.Must("run", Bundle(t, WordCount), "--input", text, "--output", "counts", "--upload", "--split-size", "100KiB", "--reducers", "3")
	CheckWordCount(t, text, sh.Path("counts"))
}

func TestAnotherFileOfTheSameNameIsNotReadInSilence(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	cluster := sh.StartCluster(1)
	cluster.Nodes[0].Stop(syscall.SIGTERM)
	sh.Write("in", "one file\n")
	attended := cluster.Admin.Start("stream", "--input", "in", "--output", "out")
	attended.Await("Submitted")
	id := strings.TrimSpace(cluster.Admin.Must("stream", "--input", "in", "--output", "other", "--detach"))

	// What the masters will find.
	sh.Write("in", "an other\n")
	sh.Write("other", "in the output's way")
	cluster.Nodes[0].Start()
	attended.Wait().expect(t, 0, "", "(?s)do not see this machine's files.*Uploading 1 file")
	cluster.Admin.Run("app", "wait", id).expect(t, 1, "", "/in differs there. Add --upload")
}
