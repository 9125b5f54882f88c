package storage

import (
	"errors"
	"io/fs"
)

// TakeOver is the alternative to [Output.Begin] that keeps what the attempts of
// earlier masters wrote, and counts each one's files. The caller must know that no
// earlier master can still begin a commit. It returns nil, and changes nothing, if
// there is no staging folder or a commit has touched it.
func (t Target) TakeOver(fsys FS) (files map[string]int, err error) {
	entries, err := fsys.List(t.Staging)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var claims []string
	for _, entry := range entries {
		switch path := Join(t.Staging, entry.Name); {
		case path == t.Files():
		case path == t.Marker() || entry.Mode.IsDir():
			return nil, nil
		default:
			claims = append(claims, path)
		}
	}
	if len(claims) == 0 {
		return nil, nil
	}
	if err := WriteFile(fsys, t.Claim(), nil); err != nil {
		return nil, err
	}
	for _, claim := range claims {
		if err := fsys.RemoveAll(claim); err != nil {
			return nil, err
		}
	}
	staged, err := t.Staged(fsys)
	files = map[string]int{}
	for _, file := range staged {
		files[file.Attempt]++
	}
	return files, err
}
