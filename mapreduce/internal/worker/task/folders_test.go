package task

import (
	"fmt"
	"os"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

func TestEachFolderGetsOneFileInOrder(t *testing.T) {
	const folders, records = 30, 20_000
	o := abi.Output{
		Sink:  abi.Sink{Format: abi.CSV, Header: true, Output: "named", Folders: []int{0}},
		Key:   abi.Schema{{Name: "k", Kind: abi.String}},
		Value: abi.Schema{{Name: "v", Kind: abi.String}},
	}
	var batch []byte
	want := map[string][]byte{}
	for i := records; i > 0; i-- {
		batch = abi.AppendRecord(batch, fmt.Append(nil, i%folders), fmt.Append(nil, i))
		name := fmt.Sprintf("named/k=%d/part-00007", i%folders)
		want[name] = fmt.Appendln(want[name], i)
	}
	for _, sortBuffer := range []int{64 << 10, 4 << 20} {
		h := newHarness(t)
		h.setSortBuffer(sortBuffer)
		s := &session{runner: &h.Runner, task: &mapreducev1.Task{Destination: "a"}, progress: &Progress{}, scratch: h.Scratch}
		out, result := must(s.openFile(o, 7, nil)), &mapreducev1.OutputResult{}
		if err := out.Add(batch); err != nil {
			t.Fatal(err)
		}
		if err := out.finish(result); err != nil {
			t.Fatal(err)
		}
		if spilled := s.mergers[0].Spills > 0; spilled != (sortBuffer < len(batch)) {
			t.Errorf("a sort buffer of %d bytes spilled %d times", sortBuffer, s.mergers[0].Spills)
		}
		staged := must(h.target.ListStaged(h.Files))
		if len(staged) != folders || result.RecordsWritten != records {
			t.Fatalf("%d records are in %d files", result.RecordsWritten, len(staged))
		}
		for _, part := range staged {
			if got := must(os.ReadFile(h.target.StagedPath("a", part.Name))); string(got) != "v\n"+string(want[part.Name]) {
				t.Errorf("%s starts with %.40q, want %.40q after its header", part.Name, got, want[part.Name])
			}
		}
	}
}
