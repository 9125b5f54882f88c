package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A tree is the files of one archive. A failure to read one shows in pack.
type tree struct {
	files map[string]file // a folder's name ends in a slash
	err   error
}

type file struct {
	data []byte
	mode int64
}

// add also adds the folders above a file.
func (t *tree) add(name string, data []byte, mode int64) {
	if t.files == nil {
		t.files = map[string]file{}
	}
	t.files[name] = file{data, mode}
	for i, c := range name {
		if c == '/' {
			t.files[name[:i+1]] = file{mode: 0o755}
		}
	}
}

func (t *tree) copy(name, source string, mode int64) {
	data, err := os.ReadFile(source)
	t.err = errors.Join(t.err, err)
	t.add(name, data, mode)
}

func (t *tree) copyAll(folder, pattern string, mode int64) {
	sources, _ := filepath.Glob(pattern)
	if len(sources) == 0 {
		t.err = errors.Join(t.err, fmt.Errorf("there is no %s", pattern))
	}
	for _, source := range sources {
		t.copy(folder+"/"+path.Base(source), source, mode)
	}
}

func (t *tree) addDocuments(folder string, notices []byte) {
	t.copy(folder+"/LICENSE", "LICENSE", 0o644)
	t.add(folder+"/THIRD-PARTY-LICENSES", notices, 0o644)
	t.copyAll(folder+"/docs", "docs/*.md", 0o644)
	t.copyAll(folder+"/monitoring", "deploy/monitoring/*", 0o644)
}

// pack returns a tar.gz in which everything belongs to root and has the same time.
func (t *tree) pack(at time.Time) ([]byte, error) {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	archive := tar.NewWriter(packed)
	err := t.err
	for _, name := range slices.Sorted(maps.Keys(t.files)) {
		f, kind := t.files[name], byte(tar.TypeReg)
		if strings.HasSuffix(name, "/") {
			kind = tar.TypeDir
		}
		if err == nil {
			err = archive.WriteHeader(&tar.Header{
				Typeflag: kind, Name: name, Mode: f.mode, Size: int64(len(f.data)), ModTime: at,
				Uname: "root", Gname: "root", Format: tar.FormatGNU,
			})
		}
		if err == nil {
			_, err = archive.Write(f.data)
		}
	}
	err = errors.Join(err, archive.Close(), packed.Close())
	return out.Bytes(), err
}
