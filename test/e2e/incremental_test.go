package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// countAgain counts the words in the folder "in" incrementally, checks the result, and returns the job's counters of tasks.
func countAgain(t *testing.T, sh *Shell, flags ...string) (reused, tasks int64) {
	t.Helper()
	var report Report
	sh.JSON(&report, append([]string{
		"run", Bundle(t, WordCount), "--incremental", "--input", "in", "--output", "out", "--overwrite", "--reducers", "8",
	}, flags...)...)
	sh.Script("cat in/* > all")
	CheckWordCount(t, sh.Path("all"), sh.Path("out"))
	return report.Counters["tasks"]["reused"], report.Counters["tasks"]["succeeded"]
}

func expectReuse(t *testing.T, sh *Shell, after string, want, of int64, flags ...string) {
	t.Helper()
	if reused, tasks := countAgain(t, sh, flags...); reused != want || tasks != of {
		t.Errorf("%s, %d of %d tasks were reused, and not %d of %d", after, reused, tasks, want, of)
	}
}

func writeTexts(sh *Shell, n int) {
	for i := range n {
		sh.Write(fmt.Sprint("in/", i), Text(uint64(i), 20_000)+"\n")
	}
}

func TestAnEmbeddedRerunComputesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	writeTexts(sh, 4)
	const only = "--param=test=" // The suite's embedded runs share one cache.
	own := only + sh.Dir
	expectReuse(t, sh, "at first", 0, 12, own)
	expectReuse(t, sh, "with nothing changed", 12, 12, own)
	sh.Write("in/00", "word\n")
	explain := func(flags ...string) string {
		return sh.Must(
			append([]string{"run", Bundle(t, WordCount), "--incremental", "--explain", "--input", "in", "--reducers", "8"}, flags...)...)
	}
	if got := explain(own); !strings.Contains(got, "4 of 5 tasks; the others run, since "+sh.Path("in/00")+" is new") {
		t.Errorf("the explanation is:\n%s", got)
	}
	expectReuse(t, sh, "with a file of one word added", 4+7, 13, own, "--nodes", "2")
	sh.Script("touch -r in/00 time; echo ward > in/00; touch -r time in/00")
	if reused, _ := countAgain(t, sh, own); reused != 4+6 && reused != 4+7 {
		t.Errorf("after a rewrite that kept the size and the time, %d tasks were reused", reused)
	}
	if got := explain(only + "other"); !strings.Contains(got, `nothing, since the parameter "test" has changed`) {
		t.Errorf("the explanation is:\n%s", got)
	}
	if got := sh.Must("cache", "list"); !strings.Contains(got, "wordcount") {
		t.Errorf("the cache holds:\n%s", got)
	}
	sh.Must("cache", "clear", "wordcount")
	expectReuse(t, sh, "after clearing", 0, 13, own)
}

func TestKeptResultsAreOneUsersAndCheckedWhenRead(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	cluster := sh.StartCluster(2)
	writeTexts(sh, 3)
	ana, bo := cluster.AddUser("ana"), cluster.AddUser("bo")
	for _, user := range []string{"ana", "bo"} {
		cluster.Admin.Must("admin", "data", "grant", "--user", user, "--write", sh.Dir)
	}
	expectReuse(t, ana, "at first", 0, 11)
	cluster.Manager.Restart(syscall.SIGKILL)
	expectReuse(t, ana, "after a restart", 11, 11)
	expectReuse(t, bo, "for another user", 0, 11)
	expectReuse(t, bo, "with the first upload", 8, 11, "--upload")
	expectReuse(t, bo, "with the second upload", 11, 11, "--upload")

	kept, _ := filepath.Glob(sh.Path("cluster/*/*/results/*/*"))
	for _, path := range kept {
		data := must(os.ReadFile(path))
		if len(data) > 1000 { // Its note is before that.
			data[len(data)-200] ^= 1
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if reused, _ := countAgain(t, ana); len(kept) < 22 || reused == 11 {
		t.Errorf("with %d results damaged, %d tasks were reused", len(kept), reused)
	}

	ana.Script("bobbin secret set key < in/0")
	expectReuse(t, ana, "with a secret", 0, 9, "--secret", "key:file")
	cluster.Admin.Must("admin", "data", "revoke", "--user", "ana", "--write", sh.Dir)
	if result := ana.Run(
		"run",
		Bundle(t, WordCount),
		"--incremental",
		"--input",
		"in",
		"--output",
		"new",
		"--download",
	); result.Status == 0 {
		t.Errorf("without the grant: %+v", result)
	}
}

func TestAfterAFileIsAddedReducersStartFromTheirLastTotal(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	admin := sh.StartCluster(1).Admin
	add := func(name string) { sh.Write("in/"+name, Text(1, 20_000)+"\n") }
	// damage spoils the second half of the kept totals, or of all else.
	damage := func(totals bool) {
		for _, path := range must(filepath.Glob(sh.Path("cluster/*/*/results/*/*"))) {
			if data := must(os.ReadFile(path)); len(data) > 1000 && bytes.Contains(data[:500], []byte("total")) == totals {
				clear(data[max(len(data)/2, 900):])
				if err := os.WriteFile(path, data, 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	for _, name := range []string{"b", "d", "f"} {
		add(name)
	}
	expectReuse(t, admin, "at first", 0, 3+8)
	damage(true)
	add("a")
	expectReuse(t, admin, "with damaged totals", 3, 4+8)
	damage(false)
	add("c")
	expectReuse(t, admin, "with damaged map outputs, which no task needs to read", 4, 5+8)
}

func TestAJobThatFailedResumesFromWhatItHadFinished(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	admin := sh.StartCluster(1).Admin
	writeTexts(sh, 3*runtime.NumCPU()) // Some of them have ended before the last file gets a core.
	sh.Write("in/last", "boom\n")
	args := []string{"run", Bundle(t, Faulty), "--incremental", "--input", "in", "--output", "out", "--param", "fault=error"}
	if result := admin.Run(args...); result.Status == 0 {
		t.Fatalf("the job did not fail: %+v", result)
	}
	sh.Write("in/last", "calm\n")
	if result := admin.Run(args...); result.Status != 0 || !regexp.MustCompile(`done, [1-9]\d* reused`).MatchString(result.Stderr) {
		t.Fatalf("no progress line says that tasks were reused: %+v", result)
	}
	sh.Script("cat in/* > all")
	CheckWordCount(t, sh.Path("all"), sh.Path("out"))
}
