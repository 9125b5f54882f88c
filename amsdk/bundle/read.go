package bundle

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// ErrNotBundle is the error for data that is something else altogether.
var ErrNotBundle = errors.New("not a Bobbin bundle")

// A Bundle is an archive whose manifest and table of contents are sound.
type Bundle struct {
	Manifest Manifest
	archive  *zip.Reader
}

// A Member is a file in a bundle.
type Member struct {
	Name string `json:"name"`
	Size int64  `json:"size_bytes"`
}

// Read opens the bundle in r. It unpacks only the manifest and the start of the
// module; [Bundle.Verify] reads the rest.
func Read(r io.ReaderAt, size int64) (*Bundle, error) {
	if size > MaxSize {
		return nil, fmt.Errorf("it is %v, and a bundle may be at most %v", resource.Bytes(size), resource.Bytes(MaxSize))
	}
	// The zip package keeps the whole table of contents in memory, so bound what it may read.
	metered := &meter{r, maxMembers * (maxNameLength + 256)}
	archive, err := zip.NewReader(metered, size)
	switch {
	case metered.left < 0, archive != nil && len(archive.File) > maxMembers:
		return nil, fmt.Errorf("it has more than the limit of %d members", maxMembers)
	case err != nil && !errors.Is(err, zip.ErrInsecurePath): // checkMembers names the member
		return nil, explainNotZip(r)
	}
	metered.left = unmetered
	b := &Bundle{archive: archive}
	if err := b.readManifest(); err != nil {
		return nil, err
	}
	if err := cmp.Or(b.checkMembers(), b.checkProcess()); err != nil {
		return nil, err
	}
	for _, member := range b.Manifest.modules() {
		magic, err := b.head(member, int64(len(wasmMagic)))
		if err == nil && string(magic) != wasmMagic {
			err = fmt.Errorf("its %s is not a WebAssembly module", member)
		}
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}

const unmetered = 1 << 62

// A meter fails once more than left bytes have been read through it.
type meter struct {
	io.ReaderAt
	left int64
}

func (m *meter) ReadAt(p []byte, offset int64) (int, error) {
	if m.left != unmetered {
		m.left -= int64(len(p))
		if m.left < 0 {
			return 0, io.ErrShortBuffer
		}
	}
	return m.ReaderAt.ReadAt(p, offset)
}

func explainNotZip(r io.ReaderAt) error {
	var magic [4]byte
	n, _ := r.ReadAt(magic[:], 0) // a file too short for a signature has none
	switch string(magic[:n]) {
	case "PK\x03\x04":
		return errors.New("it is cut short or damaged: build or copy it again")
	case wasmMagic:
		return fmt.Errorf("%w but a bare wasm module: run a program with `bobbin exec`, or pack a job with `bobbin build`", ErrNotBundle)
	}
	return fmt.Errorf("%w: make one with `bobbin build DIR`", ErrNotBundle)
}

func (b *Bundle) readManifest() error {
	data, err := b.head(manifestMember, maxManifestSize)
	if err != nil || json.Unmarshal(data, &b.Manifest) != nil || b.Manifest.Format < 1 {
		return fmt.Errorf("%w: it is a zip archive without a valid %s", ErrNotBundle, manifestMember)
	}
	if b.Manifest.Format > newestFormat {
		return fmt.Errorf("it has bundle format %d, and this version of Bobbin reads up to %d: upgrade, or build it again",
			b.Manifest.Format, newestFormat)
	}
	if b.Manifest.Framework != mapReduce && b.Manifest.Framework != streaming {
		return fmt.Errorf("it is for the framework %.40q, and this version of Bobbin knows only %q and %q",
			b.Manifest.Framework, mapReduce, streaming)
	}
	return b.Manifest.checkPrograms()
}

// checkMembers may trust the declared sizes: the zip package fails a member that exceeds its own.
func (b *Bundle) checkMembers() error {
	seen := make(map[string]bool, len(b.archive.File))
	room := uint64(maxUnpackedSize)
	for _, f := range b.archive.File {
		name, size := strings.TrimSuffix(f.Name, "/"), f.UncompressedSize64
		switch {
		case !isPlainName(name):
			return fmt.Errorf("its member %.100q has no plain, relative name", f.Name)
		case !f.Mode().IsRegular() && !f.Mode().IsDir():
			return fmt.Errorf("its member %q is a link or a device, and a bundle holds only files", name)
		case seen[name]:
			return fmt.Errorf("it has two members called %q", name)
		case strings.HasPrefix(name, modulesPrefix) && size > maxModuleSize:
			return fmt.Errorf("its module is above the limit of %v", resource.Bytes(maxModuleSize))
		case size > room:
			return fmt.Errorf("it unpacks to more than the limit of %v", resource.Bytes(maxUnpackedSize))
		}
		seen[name] = true
		room -= size
	}
	return nil
}

func isPlainName(name string) bool {
	hasOddCharacter := strings.Contains(name, `\`) || strings.ContainsFunc(name, unicode.IsControl)
	return fs.ValidPath(name) && name != "." && len(name) <= maxNameLength && !hasOddCharacter
}

// head returns up to limit bytes of a member.
func (b *Bundle) head(name string, limit int64) ([]byte, error) {
	for _, f := range b.archive.File {
		if f.Name == name {
			r, err := f.Open()
			if err != nil {
				return nil, damaged(f, err)
			}
			defer r.Close()
			data, err := io.ReadAll(io.LimitReader(r, limit))
			return data, damaged(f, err)
		}
	}
	return nil, fmt.Errorf("it has no %s", name)
}

func damaged(f *zip.File, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("its member %q is damaged (%w): build or copy it again", f.Name, err)
}

// Members lists the bundle's files, in their order in the archive.
func (b *Bundle) Members() (members []Member) {
	for _, f := range b.archive.File {
		if f.Mode().IsRegular() {
			members = append(members, Member{f.Name, int64(f.UncompressedSize64)})
		}
	}
	return members
}

// Verify unpacks every member and compares it with its checksum.
func (b *Bundle) Verify() error {
	for _, f := range b.archive.File {
		r, err := f.Open()
		if err == nil {
			_, err = io.Copy(io.Discard, r)
			err = errors.Join(err, r.Close())
		}
		if err != nil {
			return damaged(f, err)
		}
	}
	return nil
}
