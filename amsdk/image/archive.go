package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/internal/untar"
)

// fromArchive reads a file only once, for as long as it is unchanged and its layers are in the cache.
func (c cache) fromArchive(ctx context.Context, path string, notes func(string, ...any)) (*Image, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	take := func(found v1.Image, err error) (*Image, error) {
		if err != nil {
			return nil, err
		}
		return c.take(found, filepath.Base(path), func(string) bool { return false }, func(string, ...any) {})
	}
	if info.IsDir() {
		return take(fromLayout(path))
	}
	note := fmt.Sprintf("archive-%.16x", sha256.Sum256(fmt.Append(nil, path, storage.VersionOrZero(os.Open(path)))))
	image := &Image{}
	text, err := os.ReadFile(c.layer(note))
	missing := func(name string) bool { return !c.holds(name) }
	if err == nil && json.Unmarshal(text, image) == nil && !slices.ContainsFunc(append(image.Layers, note), missing) {
		return image, nil
	}
	notes("Reading the image %s", path)
	dir, err := tempdir.New("bobbin-image-")
	if err != nil {
		return nil, err
	}
	defer dir.Remove() //nolint:errcheck // The image is good all the same.
	if image, err = take(unpack(ctx, path, dir.Path)); err != nil {
		return nil, err
	}
	if text, err = json.Marshal(image); err == nil {
		_ = atomicfile.Write(c.layer(note), text) // At worst it is read again.
	}
	return image, err
}

// unpack returns the image in an archive. It may depend on files in dir.
func unpack(ctx context.Context, path, dir string) (v1.Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	dir = filepath.Join(dir, "layout")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := untar.Into(dir, slices.Values([]io.Reader{file}), untar.Options{Limit: maxLayer}); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, "index.json")); err == nil {
		return fromLayout(dir)
	}
	if _, err := os.Stat(filepath.Join(dir, "manifest.json")); err == nil {
		return tarball.ImageFromPath(path, nil)
	}
	return nil, errors.New("it has no index.json and no manifest.json: make it with `docker save` or `podman save`, and not with `export`")
}

func fromLayout(dir string) (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, fmt.Errorf("it is no OCI layout: %w", err)
	}
	images, err := imagesIn(index, 0)
	switch {
	case err != nil:
		return nil, err
	case len(images) != 1:
		return nil, fmt.Errorf("it holds %d images for %s: save one alone", len(images), platform.String())
	}
	return images[0], nil
}

// imagesIn lists the distinct images of an index that name no other platform. The only one is taken whatever it names.
func imagesIn(index v1.ImageIndex, depth int) (images []v1.Image, _ error) {
	const maxDepth = 4
	manifest, err := index.IndexManifest()
	if err != nil || depth > maxDepth {
		return nil, err
	}
	seen := map[v1.Hash]bool{}
	for _, entry := range manifest.Manifests {
		foreign := entry.Platform != nil && !entry.Platform.Satisfies(platform) && len(manifest.Manifests) > 1
		if foreign || seen[entry.Digest] {
			continue
		}
		seen[entry.Digest] = true
		var more []v1.Image
		if entry.MediaType.IsIndex() {
			var child v1.ImageIndex
			if child, err = index.ImageIndex(entry.Digest); err == nil {
				more, err = imagesIn(child, depth+1)
			}
		} else {
			more = make([]v1.Image, 1)
			more[0], err = index.Image(entry.Digest)
		}
		if err != nil {
			return nil, err
		}
		images = append(images, more...)
	}
	return images, nil
}
