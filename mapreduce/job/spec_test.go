package job

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/storage"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func valid() Spec { return Spec{Bundle: "digest", Inputs: []string{"/in/a, b.txt"}, Output: "/out"} }

func TestValidateNamesTheCause(t *testing.T) {
	for want, spoil := range map[string]func(*Spec){
		"--input":        func(s *Spec) { s.Inputs = nil },
		"--output":       func(s *Spec) { s.Output = "" },
		"absolute":       func(s *Spec) { s.Inputs = []string{"in"} },
		"--reducers":     func(s *Spec) { s.Reducers = MaxReducers + 1 },
		"--memory":       func(s *Spec) { s.Memory = MinMemory - 1 },
		"--split-size":   func(s *Spec) { s.SplitSize = -1 },
		"--task-timeout": func(s *Spec) { s.TaskTimeout = -1 },
		"sort buffer":    func(s *Spec) { s.SortBuffer = DefaultMemory },
		"--param":        func(s *Spec) { s.Params = map[string]string{"k": strings.Repeat("v", int(MaxParamBytes))} },
	} {
		s := valid()
		spoil(&s)
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestEncodingKeepsBytesAndRefusesNewerFormats(t *testing.T) {
	want := valid()
	want.Inputs = []string{"/caf\xe9"}
	want.Params = map[string]string{"pattern": "\xff\x00"}
	data, err := want.Encode()
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode(bytes.NewReader(data))
	if diff := cmp.Diff(want.WithDefaults(), got); err != nil || diff != "" {
		t.Errorf("error %v, difference %s", err, diff)
	}
	data[0]++
	if _, err := Decode(bytes.NewReader(data)); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v, want a refusal of format 2", err)
	}
}

func TestOnlyTheMasterMayWriteTheOutput(t *testing.T) {
	submission, err := valid().Submission()
	if err != nil {
		t.Fatal(err)
	}
	s, err := Decode(bytes.NewReader(submission.Master.Input))
	if err != nil || !strings.HasPrefix(s.Staging, "/.") {
		t.Fatalf("staging folder %q, error %v; want a hidden sibling of /out", s.Staging, err)
	}
	worker, err := s.WorkerLaunch()
	if err != nil {
		t.Fatal(err)
	}
	writable := func(launch *bobbinv1.Launch) (paths []string) {
		for _, grant := range launch.Paths {
			if grant.Write {
				paths = append(paths, grant.Path)
			}
		}
		return paths
	}
	want := [][]string{{"/out", "/", s.Staging}, {s.Staging}}
	if diff := cmp.Diff(want, [][]string{writable(submission.Master), writable(worker)}); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyAJobThatRunsReadsItsInputsToListThem(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/in", []byte("text"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, explain := range []bool{false, true} {
		files, err := Spec{Inputs: []string{dir, dir + "/in"}, Explain: explain}.ListInputs(storage.Local{})
		if err != nil || len(files) != 1 {
			t.Fatalf("explain %v: listed %v, %v", explain, files, err)
		}
		if wasRead := files[0].Version.Fingerprint != 0; wasRead == explain {
			t.Errorf("explain %v: the file was read: %v", explain, wasRead)
		}
	}
}
