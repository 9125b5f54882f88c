package untar

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

// unpack takes layers whose entries are words: "dir/", "file", "link->target", "hard=>target" and "device!".
// It returns the result in the same words.
func unpack(t *testing.T, layers ...string) (string, error) {
	var archives []io.Reader
	for _, layer := range layers {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		for word := range strings.FieldsSeq(layer) {
			header := &tar.Header{Name: word, Mode: 0o6777}
			for mark, kind := range map[string]byte{"->": tar.TypeSymlink, "=>": tar.TypeLink, "!": tar.TypeChar} {
				if name, target, ok := strings.Cut(word, mark); ok {
					header.Name, header.Linkname, header.Typeflag = name, target, kind
				}
			}
			if err := w.WriteHeader(header); err != nil {
				t.Fatal(err)
			}
		}
		archives = append(archives, &data)
	}
	outer := t.TempDir()
	if err := os.Mkdir(outer+"/root", 0o700); err != nil {
		t.Fatal(err)
	}
	err := Into(outer+"/root", slices.Values(archives), Options{Limit: 1 << 20, Layered: true})
	if beside, _ := os.ReadDir(outer); len(beside) != 1 {
		t.Errorf("%q wrote outside its folder", layers)
	}
	var found []string
	_ = fs.WalkDir(os.DirFS(outer+"/root"), ".", func(name string, entry fs.DirEntry, _ error) error {
		info, _ := entry.Info()
		switch target, _ := os.Readlink(outer + "/root/" + name); {
		case target != "":
			name += "->" + target
		case entry.IsDir():
			name += "/"
		case info.Mode() != 0o555:
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
		found = append(found, name)
		return nil
	})
	return strings.Join(found[1:], " "), err
}

func TestLayers(t *testing.T) {
	for layers, want := range map[string]string{
		"a/b a/c | a/.wh.b":                     "a/ a/c",
		"a/b a/d/e | a/d/new a/.wh..wh..opq":    "a/ a/d/ a/d/new",
		"a/b | a/b a/.wh.b":                     "a/ a/b",
		"a/b | .wh.a | a/c":                     "a/ a/c",
		"a/b | a":                               "a",
		"a | a/ a/b":                            "a/ a/b",
		"usr/bin/ bin->usr/bin | bin/sh":        "bin->usr/bin usr/ usr/bin/ usr/bin/sh",
		"run/ var/run->/run | /var/run/x":       "run/ run/x var/ var/run->/run",
		"up->../.. | up/x":                      "up->../.. x",
		"keep up->.. | up/.wh.root":             "keep up->..",
		"./ dev/null! a | b=>/a":                "a b",
		"target link->target | link | .wh.gone": "link target",
	} {
		if got, err := unpack(t, strings.Split(layers, "|")...); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", layers, got, err, want)
		}
	}
}

func TestLayersThatAreRefused(t *testing.T) {
	for layer, want := range map[string]string{
		"../x":                     "not a place inside",
		"a/.wh...":                 "names nothing",
		"a->b b->a a/x":            "more than 40 links",
		"a=>/etc/passwd":           "no earlier file",
		strings.Repeat("a ", 1000): "whole cache",
		strings.Repeat("a/", 200):  "nested deeper",
	} {
		if _, err := unpack(t, layer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", layer, err, want)
		}
	}
}
