package cache

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const manifestFile = "manifest"

var errDamaged = errors.New("the cache entry is damaged")

// A manifest describes an entry's files, by their paths below its data folder.
type manifest map[string]fingerprint

type fingerprint struct {
	Size     int64
	Modified int64 // Unix nanoseconds
	Checksum uint32
}

// writeManifest describes a built entry. It syncs the data first, so that after a
// power cut no manifest describes blocks that were not written.
func writeManifest(entry string) error {
	m := manifest{}
	data := filepath.Join(entry, dataDir)
	err := filepath.WalkDir(data, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		if !d.Type().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		sum, err := checksum(path, true)
		m[path[len(data)+1:]] = fingerprint{info.Size(), info.ModTime().UnixNano(), sum}
		return err
	})
	if err != nil {
		return err
	}
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(entry, manifestFile), text, 0o600)
}

func readManifest(entry, file string) (m manifest, err error) {
	text, err := os.ReadFile(filepath.Join(entry, file))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	return m, err
}

// check compares an entry with its manifest: by size and time, and if thorough by content.
func check(entry string, thorough bool) error {
	m, err := readManifest(entry, manifestFile)
	if err != nil {
		return err
	}
	return m.check(entry, thorough)
}

func (m manifest) check(entry string, thorough bool) error {
	for name, want := range m {
		path := filepath.Join(entry, dataDir, name)
		info, err := os.Lstat(path)
		if err != nil || info.Size() != want.Size || info.ModTime().UnixNano() != want.Modified {
			return errDamaged
		}
		if thorough {
			if sum, err := checksum(path, false); err != nil || sum != want.Checksum {
				return errDamaged
			}
		}
	}
	return nil
}

func checksum(path string, sync bool) (uint32, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	h := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err = io.Copy(h, f); err == nil && sync {
		err = f.Sync()
	}
	return h.Sum32(), err
}

// size includes the blocks of the entry's own folders, which bounds the number of entries.
func (m manifest) size() resource.Bytes {
	total := 16 * resource.KiB
	for _, f := range m {
		total += resource.Bytes(f.Size)
	}
	return total
}
