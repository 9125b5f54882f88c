package master

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// These tests read what a job leaves with the cluster, which may be upgraded meanwhile.

func stored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/format1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// storedSpecs are what the fixtures hold, by file name. They set many fields, since gob silently skips one that was renamed.
func storedSpecs() map[string]job.Spec {
	digest := strings.Repeat("ab", 32)
	return map[string]job.Spec{
		"job": {
			Bundle: digest, Inputs: []string{"/caf\xe9"}, Output: "/out", Params: map[string]string{"k": "v"}, Overwrite: true,
			Selections:  []job.Selection{{Name: "books", Pattern: "*.txt"}},
			Files:       []job.File{{Digest: digest, Path: "side", Archive: true, Executable: true}},
			Compression: "zstd", SkipBadRecords: 5, Reducers: 3,
			SplitSize: resource.MiB, Memory: resource.GiB, SortBuffer: 2 * resource.MiB,
			TaskTimeout: time.Minute, MaxAttempts: 2, Staging: "/.out-1",
			Transfer: job.Transfer{Inputs: digest, Output: true},
		},
		"stream": {
			Inputs: []string{"/in"}, Output: "/out",
			Stream: &job.Stream{
				Programs: map[job.Role]job.Program{
					job.Mapper:  {Shell: "cat"},
					job.Reducer: {Argv: []string{"sum.wasm"}, Digest: digest, Member: "modules/reducer.wasm"},
				},
				MapOutput: job.KeyRule{Separator: ".", Fields: 2}, ReduceOutput: job.KeyRule{Separator: ",", Fields: 1},
				ReduceInputSeparator: ":", OutputSeparator: ";",
				Order: "-k2,2nr", Partition: "-k1,1", FieldSeparator: ".", IgnoreStatus: true,
			},
		},
	}
}

func TestJobsOfFormat1AreRead(t *testing.T) {
	for name, want := range storedSpecs() {
		got, err := job.Decode(bytes.NewReader(stored(t, name)))
		if diff := cmp.Diff(want.WithDefaults(), got); err != nil || diff != "" {
			t.Error(name, err, diff)
		}
	}
}

func TestAJournalOfFormat1IsRead(t *testing.T) {
	records, _ := readJournal(map[string][]byte{"journal/0000": stored(t, "journal")})
	if len(records) != 2 {
		t.Fatalf("got %v", records)
	}
	opening, win := records[0].GetOpening(), records[1].GetWin()
	if opening.GetFormat() != 1 || opening.GetWorkers() != 8 {
		t.Errorf("got the opening %v", opening)
	}
	if win.GetIndex() != 5 || win.GetNode() != "n1" || win.GetResult().GetAttempt() != 9 {
		t.Errorf("got the win %v", win)
	}
}

func TestAMapOutputOfFormat1IsRead(t *testing.T) {
	file, got := stored(t, "map-output"), ""
	for partition := range 3 {
		start, end, err := segment.Find(bytes.NewReader(file), int64(len(file)), partition)
		if err != nil {
			t.Fatal(err)
		}
		r := segment.NewReader(bytes.NewReader(file[start:end]), partition, len(file))
		for more := true; more; {
			if more, err = r.Next(); err != nil {
				t.Fatal(err)
			} else if more {
				got += fmt.Sprintf("%d:%s=%s ", partition, r.Key, r.Value)
			}
		}
	}
	if want := "0:a=1 0:b= 2:c=3 "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// oneBlob is a store that can only be read.
type oneBlob struct {
	packfile.Store
	data []byte
}

func (b oneBlob) Get(_ string, offset int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(b.data[offset:])), nil
}

func TestAPackfileOfFormat1IsRead(t *testing.T) {
	p, err := packfile.Decode(stored(t, "parcel"))
	if err != nil {
		t.Fatal(err)
	}
	files := p.FS(oneBlob{data: stored(t, "parcel-blob")})
	defer files.Close()
	for path, want := range map[string]string{"/out/part-00000": "a\t1\n", "/out/part-00001": "b\t2\n"} {
		f, err := files.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(io.NewSectionReader(f, 0, 100))
		f.Close()
		if err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v", path, got, err)
		}
	}
}
