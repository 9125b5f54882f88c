package task

import (
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

const (
	jobFault  = mapreducev1.FailureKind_FAILURE_KIND_JOB
	hostFault = mapreducev1.FailureKind_FAILURE_KIND_UNSPECIFIED
	badOutput = mapreducev1.FailureKind_FAILURE_KIND_BAD_MAP_OUTPUT
)

func (h *harness) mustFail(t *testing.T, kind mapreducev1.FailureKind, pattern string) *mapreducev1.Failure {
	t.Helper()
	_, failure := h.run()
	if failure == nil || failure.Kind != kind || !matches(pattern, failure.Message) {
		t.Errorf("got %v\nwant %v matching %s", failure, kind, pattern)
	}
	return failure
}

func matches(pattern, text string) bool {
	return regexp.MustCompile("(?s)" + pattern).MatchString(text)
}

func mapOnly[K, V any](fn func(string, func(K, V)) error) func(*mr.Job) {
	return func(job *mr.Job) { mr.WriteTSV(mr.Map(mr.ReadLines(job.Input()), fn), job.Output()) }
}

func emitting[K, V any](key K, value V) func(*mr.Job) {
	return mapOnly(func(_ string, emit func(K, V)) error {
		emit(key, value)
		return nil
	})
}

func reducing(fn func(string, iter.Seq[int64], func(string, string)) error) func(*mr.Job) {
	return func(job *mr.Job) { mr.WriteTSV(mr.Reduce(words(job), fn), job.Output()) }
}

func TestAJobsFaultsAreExplained(t *testing.T) {
	type visit struct{ When *time.Location }
	type row struct{ A, B string }
	runs := 0
	for pattern, job := range map[string]func(*mr.Job){
		`^no good\n  at failures_test.go:\d+\n  input: .*in0.txt:2001 \(byte 6000\)$`: mapOnly(func(line string, _ func(int, int)) error {
			if line == "bad" {
				return errors.New("no good")
			}
			return nil
		}),
		`^panic: .*index out of range.*at failures_test.go:\d+\n  input: key "ok"$`: reducing(
			func(key string, _ iter.Seq[int64], emit func(string, string)) error {
				emit(key, string(key[2]))
				return nil
			}),
		`values can be read only once`: reducing(func(_ string, values iter.Seq[int64], _ func(string, string)) error {
			for range 2 {
				for range values {
				}
			}
			return nil
		}),
		`cannot encode the value type task.visit, whose field When has type time.Location`: emitting(1, visit{}),
		`the key "a\\tb" holds a tab.*CSV or JSON Lines`:                                   emitting("a\tb", 1),
		`the value "a\\nb" holds a line break`:                                             emitting(1, "a\nb"),
		`the value's field A "\\t" holds a tab`:                                            emitting(1, row{A: "\t"}),

		`writes nothing`:          func(job *mr.Job) { words(job) },
		`writes its output twice`: func(job *mr.Job) { wordCount(job); wordCount(job) },
		`cannot encode the key type map\[int\]int: maps have no order`: func(job *mr.Job) {
			mr.Count(mr.KeyBy(mr.ReadLines(job.Input()), func(string) map[int]int { return nil }))
		},
		`connected other steps`: func(job *mr.Job) {
			runs++
			if runs == 1 {
				wordCount(job)
			} else {
				wordsByCount(job)
			}
		},
		`record of 2MiB, and the limit at this --memory is 1MiB`: func(job *mr.Job) {
			mr.WriteTSV(mr.Sum(mr.Map(mr.ReadLines(job.Input()), func(_ string, emit func(string, int)) error {
				emit(strings.Repeat("k", 2<<20-8), 1)
				return nil
			})), job.Output())
		},
	} {
		h := newHarness(t).write(strings.Repeat("ok\n", 2000) + "bad\nok\n").native(job)
		h.Budget.Record = resource.MiB
		h.mustFail(t, jobFault, pattern)
	}
}

func TestAValueMayEndWithTabs(t *testing.T) {
	if got := newHarness(t).write("x").native(emitting(true, "a\tb\t")).mustRun(t)[0]; got != "true\ta\tb\t\n" {
		t.Errorf("got %q", got)
	}
}

func TestDamageToAMapOutputIsBlamedOnIt(t *testing.T) {
	h := newHarness(t).write("a b", "c d e").native(wordCount)
	h.splitSize, h.reducers = 5, 2
	size := 0
	damage := func(spoil func([]byte) []byte) {
		h.afterTask = func(task *mapreducev1.Task) {
			if task.Stage == 0 && task.Index == 1 {
				path := filepath.Join(h.dir, task.Destination)
				data := must(os.ReadFile(path))
				size = len(data)
				if err := os.WriteFile(path, spoil(data), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		}
		if failure := h.mustFail(t, badOutput, "fetch map output"); failure.GetMapOutput() != 1 {
			t.Errorf("blamed map output %d", failure.GetMapOutput())
		}
	}
	damage(func(data []byte) []byte { return data[:len(data)-1] })
	for i := range size {
		damage(func(data []byte) []byte { data[i] ^= 0x40; return data })
	}
}

// fullDisk fails one kind of call.
type fullDisk struct {
	storage.Local
	failing string
}

func (d fullDisk) Create(path string) (storage.Writer, error) {
	file, err := d.Local.Create(path)
	return fullFile{file, d.failing}, err
}

type fullFile struct {
	storage.Writer
	failing string
}

func (f fullFile) fail(call string) error {
	if call == f.failing {
		return syscall.ENOSPC
	}
	return nil
}

func (f fullFile) Write(p []byte) (int, error) { return must(f.Writer.Write(p)), f.fail("write") }
func (f fullFile) Sync() error                 { return f.fail("sync") }
func (f fullFile) Close() error                { return errors.Join(f.Writer.Close(), f.fail("close")) }

func TestAFullDiskFailsTheAttempt(t *testing.T) {
	for _, call := range []string{"write", "sync", "close"} {
		h := newHarness(t).write("a b").native(wordCount)
		disk := fullDisk{failing: call}
		h.Output = storage.NewTransaction(storage.ByRename(disk), h.target, storage.Owner{})
		h.mustFail(t, hostFault, "write the output: no space left")
		if len(must(h.target.ListStaged(disk))) > 0 {
			t.Errorf("after a failed %s, the attempt's file remains", call)
		}
		if call != "sync" {
			h.Keep = func(name string) (io.WriteCloser, error) { return disk.Create(filepath.Join(h.dir, name)) }
			h.mustFail(t, hostFault, "write the map output: no space left")
		}
	}
}
