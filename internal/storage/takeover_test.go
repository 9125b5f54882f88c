package storage_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
)

func TestTakeOverKeepsFilesAndDeposesTheMasterBefore(t *testing.T) {
	dir, disk := t.TempDir(), storage.Local{}
	target := func(owner string) storage.Target {
		return storage.Target{Path: filepath.Join(dir, "out"), Staging: filepath.Join(dir, ".staging"), Owner: owner}
	}
	if files, err := target("first").TakeOver(disk); files != nil || err != nil {
		t.Fatalf("with no staging folder: %v, %v", files, err)
	}
	first := storage.TreeOutput(disk, target("first"))
	if _, err := first.Begin(); err != nil {
		t.Fatal(err)
	}
	file, err := first.Create("a", "part")
	if err != nil || errors.Join(file.Sync(), file.Close()) != nil {
		t.Fatal("cannot write a part", err)
	}
	if files, err := target("second").TakeOver(disk); err != nil || !maps.Equal(files, map[string]int{"a": 1}) {
		t.Fatalf("got %v, %v", files, err)
	}
	if err := first.Commit([]string{"a"}); err == nil {
		t.Fatal("the first master could still commit")
	}
	if err := errors.Join(first.Abort(), storage.TreeOutput(disk, target("second")).Commit([]string{"a"})); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(dir, "out", "part")); err != nil {
		t.Error(err)
	}
	if files, err := target("third").TakeOver(disk); files != nil || err != nil {
		t.Errorf("after the commit: %v, %v", files, err)
	}
}
