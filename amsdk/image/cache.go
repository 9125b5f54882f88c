package image

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/usercache"
)

const (
	// maxLayer is above what any cluster is likely to take as one blob.
	maxLayer   = 64 * resource.GiB
	keepUnused = 30 * 24 * time.Hour
)

// A cache is a folder of the user's. It holds layers by their digests, and notes on the archives that
// have been read. A modification time is that of the last use.
type cache string

func openCache() (cache, error) {
	home := usercache.Dir()
	if home == "" {
		return "", errors.New("images are pulled into your cache folder, and you have none of your own: set XDG_CACHE_HOME")
	}
	dir := filepath.Join(home, "images-v1")
	return cache(dir), os.MkdirAll(dir, 0o700)
}

func (c cache) layer(digest string) string { return filepath.Join(string(c), digest) }

func (c cache) holds(name string) bool {
	now := time.Now()
	return os.Chtimes(c.layer(name), now, now) == nil
}

func (c cache) add(layer v1.Layer, want v1.Hash) error {
	c.sweep()
	if kind, err := layer.MediaType(); err != nil || !kind.IsLayer() {
		return fmt.Errorf("it is %.100q, and no part of a file system", kind)
	}
	from, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.CreateTemp(string(c), "tmp-")
	if err != nil {
		return err
	}
	defer os.Remove(to.Name())
	got, size, err := v1.SHA256(io.TeeReader(io.LimitReader(from, int64(maxLayer)+1), to))
	switch err = errors.Join(err, to.Sync(), to.Close()); {
	case err != nil:
		return err
	case size > int64(maxLayer):
		return fmt.Errorf("it is larger than the limit of %v", maxLayer)
	case got != want:
		return errors.New("it does not match its digest")
	}
	return os.Rename(to.Name(), c.layer(got.Hex))
}

// sweep removes what has long been unused. What it cannot remove is left for the next time.
func (c cache) sweep() {
	listing, _ := os.ReadDir(string(c))
	for _, entry := range listing {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepUnused {
			_ = os.Remove(c.layer(entry.Name()))
		}
	}
}
