//go:build slow

package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// stream runs a job with one part, and returns that.
func (sh *Shell) stream(output string, args ...string) string {
	sh.t.Helper()
	sh.Must(append([]string{"stream", "--output", output}, args...)...)
	return sh.Read(output + "/part-00000")
}

func TestStreamingProgramsKeepTheirOwnPace(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	sh.Write("many", strings.Repeat("Apple\t1\napple\t1\nPEAR\t1\nbanana\t1\n", 40_000))
	const sum = `awk '$1 != k { if (n) print k "\t" n; k = $1; n = 0 } { n += $2 } END { print k "\t" n }'`
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"stops reading":         {[]string{"--mapper", "head -n 2", "--reducer", "head -n 1"}, "Apple\t1\n"},
		"prints before reading": {[]string{"--mapper", "yes | head -n 300000; cat", "--reducer", "awk 'END { print NR }'"}, "460000\n"},
		"leaves a child": {[]string{"--mapper", "sleep 600 >/dev/null & printf 'no line break'", "--reducers", "0"},
			"no line break\n"},
		"combines to new keys": {
			[]string{"--combiner", "tr A-Z a-z | " + sum, "--reducer", sum, "--split-size", "400KiB", "--sort-buffer", "256KiB"},
			"apple\t80000\nbanana\t40000\npear\t40000\n",
		},
		"finds its folder empty": {[]string{"--mapper", "ls; touch left; echo ran", "--reducer", "ls; uniq",
			"--split-size", "100KiB"}, "ran\t\n"},
	} {
		if got := sh.stream(name, append(c.args, "--input", "many")...); got != c.want {
			t.Errorf("a program that %s: got %.200q, want %q", name, got, c.want)
		}
	}
	sh.Run("stream", "--input", "many", "--output", "long", "--mapper", "yes | tr -d '\\n'").expect(t, 1, "",
		"printed a line of more than 8MiB")
	sh.Run("stream", "--input", "many", "--output", "hog", "--memory", "64MiB", "--max-attempts", "1", "--mapper",
		`awk 'BEGIN { s = "x"; for (i = 0; i < 27; i++) s = s s; while (1) n++ }'`).expect(t, 1, "", "out of memory")
	sh.CheckClean()
}

func TestStreamingProgramGetsNothingOfTheWorker(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("it looks through /proc")
	}
	sh := NewShell(t)
	sh.Write("line", "a\n")
	sh.Write("look.sh", `
for fd in 3 4 5 6 7 8 9; do [ -e /proc/self/fd/$fd ] && echo "descriptor $fd"; done
ls -l /proc/$$/fd | grep socket
env | grep ^BOBBIN
tr '\0' ' ' </proc/$1/cmdline; echo
readlink /proc/$1/fd/0
for file in environ mem fd/0; do (: </proc/$1/$file) 2>/dev/null && echo "opened $file"; done
true`)
	got := sh.stream("seen", "--input", "line", "--file", "look.sh", "--mapper", "look.sh $PPID", "--reducer", "NONE")
	if want := "bobbin builtin " + job.NativeWorkerBuiltin + " \n"; got != want {
		t.Errorf("the mapper saw:\n%s\nand should see only:\n%s", got, want)
	}
}

func TestStreamingOnAQueueForWasm(t *testing.T) {
	t.Parallel()
	sh, probe := NewShell(t), wasiProbe(t)
	cluster := sh.InitCluster(1)
	cluster.Manager.Replace("payloads: any", "payloads: wasm")
	cluster.Start()
	admin := cluster.Admin
	sh.Write("lines", strings.Repeat("b\t2\na\t1\n", 30_000))
	sorted := strings.Repeat("a\t1\n", 30_000) + strings.Repeat("b\t2\n", 30_000)

	if admin.stream("direct", "--input", "lines", "--mapper", probe+" streams", "--combiner", probe+" streams",
		"--reducer", probe+" 'streams'") != sorted {
		t.Error("three modules that copy did not sort their input")
	}
	got := admin.stream("env", "--input", "lines", "--mapper", probe+" env", "--env", "A=b", "--reducers", "0")
	if !strings.HasPrefix(got, "A=b\nNM_HOST=node-1\nmap_input_file=") || strings.Contains(got, "BOBBIN") {
		t.Errorf("a module's environment is %q", got)
	}
	admin.Run("stream", "--input", "lines", "--output", "out", "--mapper", probe+" hog").expect(t, 1, "", "out of memory.*raise --memory")
	admin.Must("build", "--mapper", probe+" streams", "-o", "sort.bobbin")
	admin.Must("bundle", "push", "sort.bobbin", "--name", "pushed")
	admin.Must("run", "pushed", "--input", "lines", "--output", "bundled")
	if sh.Read("bundled/part-00000") != sorted {
		t.Error("the bundle did not sort its input")
	}
	admin.Run("stream", "--input", "lines", "--output", "out", "--mapper", "cat").expect(t, 1, "", "payloads: wasm")

	// Submissions that do not own up to their native command.
	config, err := client.Load(sh.Path("cluster/admin.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	c, err := client.New(config)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	spec := job.Spec{Inputs: []string{sh.Path("lines")}, Output: sh.Path("out"), Stream: job.NewStream(), MaxAttempts: 1}
	spec.Stream.Programs[job.Mapper] = job.Program{Shell: "cat"}
	submission, err := spec.Submission()
	if err != nil {
		t.Fatal(err)
	}
	submission.NativeTasks = false
	report, err := c.Submit(t.Context(), submission)
	if err != nil {
		t.Fatal(err)
	}
	admin.Run("app", "wait", report.Id).expect(t, 1, "", "payloads: wasm")
	submission.Master.Payload = &pb.Launch_Builtin{Builtin: &pb.BuiltinPayload{Name: job.NativeWorkerBuiltin}}
	if _, err := c.Submit(t.Context(), submission); !strings.Contains(fmt.Sprint(err), "payloads: wasm") {
		t.Errorf("the native worker as a master: %v", err)
	}
}
