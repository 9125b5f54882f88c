package cache

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const (
	listingFile = "listing"
	sizeFile    = "size"
)

// writeListing is [writeManifest] for a tree.
func writeListing(entry string) error {
	listing, total := manifest{}, resource.Bytes(0)
	data := filepath.Join(entry, dataDir)
	err := filepath.WalkDir(data, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		total += resource.Footprint(info.Size())
		if !d.IsDir() && utf8.ValidString(path) { // JSON would change any other name.
			listing[path[len(data)+1:]] = fingerprint{Size: info.Size(), Modified: info.ModTime().UnixNano()}
		}
		return nil
	})
	if err != nil {
		return err
	}
	text, err := json.Marshal(listing)
	if err != nil {
		return err
	}
	total += resource.Bytes(len(text))
	return errors.Join(
		os.WriteFile(filepath.Join(entry, listingFile), text, 0o600),
		os.WriteFile(filepath.Join(entry, sizeFile), strconv.AppendInt(nil, int64(total), 10), 0o600),
		syncDisk(entry), // once, where a sync for each file would take minutes
		os.WriteFile(filepath.Join(entry, manifestFile), []byte("{}"), 0o600),
	)
}

// checkListing compares a tree with its listing. It fails with [fs.ErrNotExist] for any other entry.
func checkListing(entry string) error {
	listing, err := readManifest(entry, listingFile)
	if err != nil {
		return err
	}
	return listing.check(entry, false)
}

// treeSize is zero for an entry that is no tree.
func treeSize(entry string) resource.Bytes {
	text, _ := os.ReadFile(filepath.Join(entry, sizeFile))
	size, _ := strconv.ParseInt(string(text), 10, 64)
	return resource.Bytes(size)
}
