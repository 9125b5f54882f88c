package bundle

import (
	"fmt"
	"os"
	"testing"
)

func TestBundlesOfFormat1Open(t *testing.T) {
	for name, want := range map[string]string{
		"mapreduce": "{1 mapreduce map[]  <nil>} [{modules/job.wasm 8} {files/words/stop.txt 4}]",
		"streaming": "{1 streaming map[mapper:[words.wasm -l] reducer:[words.wasm]]  <nil>} " +
			"[{modules/mapper.wasm 8} {modules/reducer.wasm 8}]",
	} {
		data, err := os.ReadFile("testdata/format1/" + name + ".zip")
		if err != nil {
			t.Fatal(err)
		}
		b, err := read(data)
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(b.Manifest, b.Members()[1:])
		if err := b.Verify(); err != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestABundleOfFormat2Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/format2/process.zip")
	if err != nil {
		t.Fatal(err)
	}
	b, err := read(data)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(*b.Manifest.Process, b.Members()[1:]); got != "{[./job] linux/amd64} [{program/job 4}]" {
		t.Errorf("got %s", got)
	}
}
