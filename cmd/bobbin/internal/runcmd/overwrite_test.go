package runcmd

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

func TestAnOverwriteRemovesNothingThatTheJobUses(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	storagetest.Put(t, storage.Local{}, dir, map[string]string{
		"in": "", "main.go": "", "out/_SUCCESS": "", "out/part": "", "out/job.bobbin": "", "out/src/main.go": "", "out/conf/.rc": "",
	})
	storagetest.Must(t, os.Symlink("out", "link"))
	for _, c := range []struct{ input, file, code, refused string }{
		{input: "in", file: "in", code: "."},
		{input: "link", file: "in", code: ".", refused: "input"},
		{input: "in", file: "link/part:words", code: ".", refused: "side file"},
		{input: "in", file: "out/conf", code: ".", refused: "side file"},
		{input: "in", file: "in", code: "link/job.bobbin", refused: "job's own file"},
		{input: "in", file: "in", code: "out/src", refused: "job's own file"},
	} {
		f := jobFlags{
			Flags: job.Flags{Spec: job.Spec{Inputs: []string{dir + "/" + c.input}, Output: dir + "/out", Overwrite: true}},
			files: []string{c.file},
		}
		err := f.checkOverwrite([]string{c.code})
		if (err != nil) != (c.refused != "") || err != nil && !strings.Contains(err.Error(), "would remove the "+c.refused) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestDotsLeadWhereTheSystemTakesThem(t *testing.T) {
	dir := t.TempDir()
	storagetest.Put(t, storage.Local{}, dir, map[string]string{"data": "wrong", "far/data": "right", "far/work/sub/x": ""})
	storagetest.Must(t, os.Symlink("far/work", dir+"/link"))
	t.Chdir(dir + "/link")
	for _, path := range []string{"../data", "sub/../../data", dir + "/link/../data"} {
		got, err := job.DataPath(thisDisk{}, "--input", path)
		text, readErr := os.ReadFile(got)
		if err := errors.Join(err, readErr); err != nil || string(text) != "right" {
			t.Errorf("%s became %s: %v", path, got, err)
		}
	}
	if got, err := job.DataPath(thisDisk{}, "--output", "sub/../new"); got != dir+"/link/new" {
		t.Errorf("a path that needs no resolving became %s: %v", got, err)
	}
}

func TestAnOverwriteDoesNotReplaceALinkToAnOutput(t *testing.T) {
	link := t.TempDir() + "/link"
	if err := os.Symlink(t.TempDir(), link); err != nil {
		t.Fatal(err)
	}
	storagetest.Fails(t, checkJobPaths(job.Spec{Output: link, Overwrite: true}, true), "is a symbolic link")
	_, err := newDestination(link, true)
	storagetest.Fails(t, err, "is a symbolic link")
}

func TestTheWorkingFolderIsNoOutput(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	storagetest.Fails(t, checkJobPaths(job.Spec{Output: dir, Overwrite: true}, true), "is the working folder")
	_, err := newDestination(dir, true)
	storagetest.Fails(t, err, "is the working folder")
}

func TestATildeThatTheShellLeftIsTheHomeFolder(t *testing.T) {
	home, dir := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Chdir(dir)
	storagetest.Put(t, storage.Local{}, home, map[string]string{"a[1]": ""})
	check := func(entry, want, wantPattern string) {
		path, selection := job.ParseInput(thisDisk{}, entry)
		if got, err := job.DataPath(thisDisk{}, "--input", path); got != want || selection.Pattern != wantPattern {
			t.Errorf("%s became %s with the pattern %q: %v", entry, got, selection.Pattern, err)
		}
	}
	check("~/*.gz", home, "*.gz")
	check("orders=~/logs", home+"/logs", "")
	check("~/a[1]", home+"/a[1]", "")
	check("~backup", dir+"/~backup", "")
	storagetest.Must(t, os.Mkdir("~", 0o755))
	check("~/logs", dir+"/~/logs", "")
}
