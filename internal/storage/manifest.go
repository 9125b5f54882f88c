package storage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
)

const (
	manifestFormat = 2
	// format1Name is the file that stood for the manifest in format 1.
	format1Name = "committing"
	// maxJSON bounds a file of the staging folder's own. It holds about a million parts.
	maxJSON = 128 << 20
)

// A Manifest says what a commit publishes. Once it is in the staging folder, the commit has begun.
type Manifest struct {
	Format int
	Parts  []Part

	// MarkerID is the [Version.ID] of the new output's marker, in a [Tree]. It
	// tells the new folder from the old after they may have been exchanged.
	MarkerID uint64 `json:",omitempty"`

	// Replaces says that an object store held an old output. Old names those
	// of its objects that no part takes the place of.
	Replaces bool     `json:",omitempty"`
	Old      []string `json:",omitempty"`
}

func (x *Transaction) readManifest() (m Manifest, found bool, err error) {
	path := x.target.inStaging(manifestName)
	if found, err = ReadJSON(x.store, path, &m); err != nil {
		return m, false, err
	} else if !found {
		return x.readFormat1()
	}
	if m.Format > manifestFormat {
		return m, false, fmt.Errorf("%s has format %d, and this bobbin reads up to %d: upgrade it", path, m.Format, manifestFormat)
	}
	for _, part := range m.Parts {
		if !validName(part.Name) {
			return m, false, fmt.Errorf("%s is damaged: it names the file %.200q", path, part.Name)
		}
	}
	return m, true, nil
}

// readFormat1 makes a manifest of the file that format 1 wrote. In a tree that was empty,
// and came after the parts had been moved. In an object store it named the attempts.
func (x *Transaction) readFormat1() (m Manifest, found bool, err error) {
	path := x.target.inStaging(format1Name)
	if x.renames() {
		found, err = Exists(x.store, path)
		return m, found, err
	}
	var decision struct {
		Attempts map[string]bool
		Files    int
	}
	found, err = ReadJSON(x.store, path, &decision)
	if !found {
		return m, false, err
	}
	staged, err := x.Staged()
	if err != nil {
		return m, false, err
	}
	m.Parts = slices.DeleteFunc(staged, func(part Part) bool { return !decision.Attempts[part.Attempt] })
	if len(m.Parts) != decision.Files {
		return m, false, fmt.Errorf("%s holds %d of the %d files that were to be committed",
			x.target.Staging, len(m.Parts), decision.Files)
	}
	if err := x.store.Prepare(x.target, &m); err != nil {
		return m, false, err
	}
	m.Format = manifestFormat
	return m, true, writeJSON(x.store, x.target.inStaging(manifestName), m)
}

func (x *Transaction) removeManifest() error {
	return x.removeFromStaging(func(entry Entry) bool { return entry.Name == format1Name || entry.Name == manifestName })
}

// ReadJSON decodes a small file into value, and reports false if there is no such file.
func ReadJSON(fsys FS, path string, value any) (found bool, err error) {
	var data bytes.Buffer
	file, err := fsys.Open(path)
	if err == nil {
		_, err = data.ReadFrom(io.NewSectionReader(file, 0, maxJSON))
		_ = file.Close() // It was only read.
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(data.Bytes(), value); err != nil {
		return false, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return true, nil
}

// writeJSON makes a file that is whole or absent, whenever its writer dies.
func writeJSON(fsys FS, path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if len(data) > maxJSON {
		return fmt.Errorf("%s would take more than the limit of %d MiB: write fewer files", path, maxJSON>>20)
	}
	tree, isTree := fsys.(Tree)
	if !isTree {
		return WriteFile(fsys, path, data)
	}
	draft := path + ".new"
	if err := tree.RemoveAll(draft); err != nil {
		return err
	}
	if err := WriteFile(tree, draft, data); err != nil {
		return err
	}
	return tree.Rename(draft, path)
}
