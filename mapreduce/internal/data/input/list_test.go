package input

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// tree makes a folder of files that hold their own names. "a -> b" makes a symbolic link, and "a = b" a hard one.
func tree(t testing.TB, entries ...string) string {
	dir := t.TempDir()
	for _, entry := range entries {
		name, target, symbolic := strings.Cut(entry, " -> ")
		name, original, hard := strings.Cut(name, " = ")
		path := filepath.Join(dir, name)
		storagetest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case symbolic:
			storagetest.Must(t, os.Symlink(target, path))
		case hard:
			storagetest.Must(t, os.Link(filepath.Join(dir, original), path))
		default:
			storagetest.Must(t, os.WriteFile(path, []byte(name), 0o644))
		}
	}
	return dir
}

// selections takes paths and globs below dir, each with or without "NAME:" before it.
func selections(dir string, inputs ...string) (all []Selection) {
	for _, input := range inputs {
		var s Selection
		if name, rest, named := strings.Cut(input, ":"); named {
			s.Name, input = name, rest
		}
		s.Path, s.Pattern = SplitGlob(strings.TrimSuffix(dir+"/"+input, "/."))
		all = append(all, s)
	}
	return all
}

// listed returns the paths below dir that List finds, or its error.
func listed(fsys storage.FS, dir string, inputs ...string) string {
	files, err := List(fsys, selections(dir, inputs...))
	if err != nil {
		return "error: " + strings.ReplaceAll(err.Error(), dir+"/", "")
	}
	var paths []string
	for _, f := range files {
		paths = append(paths, strings.TrimPrefix(f.Path, dir+"/"))
	}
	return strings.Join(paths, " ")
}

// expectListings takes the inputs parted by spaces. Of an error, a wanted text need only be the start.
func expectListings(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	for inputs, want := range want {
		got := listed(storage.Local{}, dir, strings.Fields(inputs)...)
		if got != want && (!strings.HasPrefix(want, "error: ") || !strings.HasPrefix(got, want)) {
			t.Errorf("%s: got %q, want %q", inputs, got, want)
		}
	}
}

func TestHiddenNamesArePassedOverUnlessTheyAreSpeltOut(t *testing.T) {
	dir := tree(t, "in/.crc", "in/_logs/part", "in/_day=1/a", "in/day=2/b", "in/.day=3/c", "in/1.txt", "in/2.txt._COPYING_")
	expectListings(t, dir, map[string]string{
		"in":                 "in/1.txt in/_day=1/a in/day=2/b",
		"in/*/*":             "in/_day=1/a in/day=2/b",
		"in/[12]*":           "in/1.txt",
		"in/_logs in/.crc":   "in/_logs/part in/.crc",
		"in/_l* in/.c*":      "in/_logs/part in/.crc",
		"in/*._COPYING_":     "in/2.txt._COPYING_",
		"in/2.txt._COPYING_": "in/2.txt._COPYING_",
	})
}

func TestAnInputOfOnlyHiddenNamesIsExplained(t *testing.T) {
	dir := tree(t, "all/_a", "all/.b", "all/sub/_c", "all/d._COPYING_", "done/_SUCCESS", "done/_bad-records/part", "some/_a/x", "some/b")
	storagetest.Must(t, os.Mkdir(dir+"/empty", 0o755))
	const cause = " has nothing to read, since names that start with _ or . or end in ._COPYING_ are passed over: "
	expectListings(t, dir, map[string]string{
		"all":       "error: the input all" + cause + "all/.b, all/_a, all/d._COPYING_ and 1 more.",
		"some all":  "error: the input all" + cause,
		"all/d*":    "error: the input all/d*" + cause + "all/d._COPYING_.",
		"some":      "some/b",
		"done":      "",
		"don?":      "",
		"empty":     "",
		"some done": "some/b",
	})
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	dir := tree(t, "loop/sub/up -> ..", "broken/link -> nowhere", "broken/sub/file", "device/null -> "+os.DevNull)
	expectListings(t, dir, map[string]string{
		"gone":          "error: the input gone does not exist",
		"broken":        "error: the input broken/link is a symbolic link that leads nowhere: mend it or remove it",
		"broken/*/file": "broken/sub/file",
		"device":        "error: the input device/null is not a regular file",
	})
	if got := listed(storage.Local{}, dir, "loop"); !strings.Contains(got, "link that loops") {
		t.Errorf("got %q", got)
	}
}

func TestAFileCountsOnceInANamedInput(t *testing.T) {
	dir := tree(t, "dir/a", "dir/sub/b", "link -> dir/sub", "other/hard = dir/a", "other/soft -> ../dir/sub/b", "other/z")
	expectListings(t, dir, map[string]string{
		"dir dir/sub":       "dir/a dir/sub/b",
		"dir/sub dir dir/a": "dir/sub/b dir/a",
		"link dir":          "link/b dir/a",
		"dir other":         "dir/a dir/sub/b other/z",
		"*":                 "dir/a dir/sub/b other/z",
		"x:dir y:link x:*":  "dir/a dir/sub/b link/b other/z",
	})
}

// oneID is a disk on which all files have the same id, as those of two HDFS clusters may.
type oneID struct {
	storage.Local
	looked func() // is called after each Stat
}

func (d oneID) Stat(path string) (storage.Entry, error) {
	entry, err := d.Local.Stat(path)
	entry.Version.ID = 1
	d.looked()
	return entry, err
}

func TestFilesThatShareAnIDAreToldApartEvenIfTheyGrow(t *testing.T) {
	dir := tree(t, "a", "another", "link -> a")
	grow := func() { appendTo(t, dir+"/a", "+") }
	write(dir+"/another", strings.Repeat("x", 100))
	for _, looked := range []func(){func() {}, grow} {
		if got := listed(oneID{looked: looked}, dir, "a", "another", "link"); got != "a another" {
			t.Errorf("got %q", got)
		}
	}
}

func appendTo(t *testing.T, path, text string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	storagetest.Must(t, err)
	_, err = file.WriteString(text)
	storagetest.Must(t, errors.Join(err, file.Close()))
}
