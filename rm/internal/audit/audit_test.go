package audit

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestRotationKeepsTheLatest(t *testing.T) {
	dir := t.TempDir()
	log, err := Open(filepath.Join(dir, "audit.log"), 500)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for i := range 200 {
		if err := log.Record(Entry{Action: fmt.Sprint(i, "\n{}")}); err != nil {
			t.Fatal(err)
		}
	}
	entries, err := log.Latest(20)
	if err != nil || len(entries) != 20 {
		t.Fatalf("got %d entries, %v", len(entries), err)
	}
	for i, e := range entries {
		if want := fmt.Sprint(180+i, "\n{}"); e.Action != want {
			t.Errorf("entry %d is %q, want %q", i, e.Action, want)
		}
	}
	if files, _ := filepath.Glob(filepath.Join(dir, "*")); len(files) != KeptFiles {
		t.Errorf("%d files are kept, want %d", len(files), KeptFiles)
	}
}
