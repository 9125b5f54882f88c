// Package packfile carries files between a client and a cluster that share no
// disk. The files' bytes are laid end to end and cut into blobs, so that neither
// their number nor their size matters to the blob store. It knows nothing of
// jobs, or of how blobs travel.
package packfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/bobbin-run/bobbin/internal/ids"
)

// Limits of a packfile.
const (
	MaxFiles = 100_000
	// MaxBytes keeps the blobs within those that one submission may name.
	MaxBytes    = 1900 * blobSize
	maxEncoding = 32 << 20
)

// A blob is a salt and then blocks, each followed by its checksum, so that a
// range can be checked without the rest. The salt makes the blob this packfile's
// alone, and so safe to delete.
const (
	saltSize  = 16
	blockSize = 64 << 10
	sumSize   = 4
	blobSize  = 512 * blockSize // without salt and checksums
)

func checksum(block []byte) uint32 { return crc32.Checksum(block, crc32.MakeTable(crc32.Castagnoli)) }

// A Store holds blobs. It repeats a call that fails for a passing reason.
type Store interface {
	// Put stores a blob and returns its digest.
	Put(blob *io.SectionReader) (string, error)
	// Get returns a blob from an offset on.
	Get(digest string, offset int64) (io.ReadCloser, error)
}

// A Packfile says where its files are.
type Packfile struct {
	Blobs []Blob
	Files []File
	// Folders exist even if no file is below them.
	Folders []string
	// Aliases maps further names of files to their paths in Files. Only [Packfile.FS] shows them.
	Aliases map[string]string
}

// A Blob holds the next Size bytes of a packfile.
type Blob struct {
	Digest string
	Size   int64
	// Plain means that it is those bytes alone, of any size: a file that was uploaded as it is.
	Plain bool
}

// A File is a range of a packfile's bytes.
type File struct {
	Path         string
	Offset, Size int64
	// Sum, if set, is a digest of its bytes.
	Sum string
}

// Size is that of all files together.
func (p *Packfile) Size() (size int64) {
	for _, blob := range p.Blobs {
		size += blob.Size
	}
	return size
}

// Digests lists the blobs.
func (p *Packfile) Digests() (digests []string) {
	for _, blob := range p.Blobs {
		digests = append(digests, blob.Digest)
	}
	return digests
}

// Append adds the files of another packfile.
func (p *Packfile) Append(other *Packfile) {
	shift := p.Size()
	for _, file := range other.Files {
		file.Offset += shift
		p.Files = append(p.Files, file)
	}
	p.Blobs = append(p.Blobs, other.Blobs...)
}

// AddPlain adds a file that is one whole blob.
func (p *Packfile) AddPlain(path, digest string, size int64) {
	p.Files = append(p.Files, File{Path: path, Offset: p.Size(), Size: size, Sum: digest})
	if size > 0 {
		p.Blobs = append(p.Blobs, Blob{Digest: digest, Size: size, Plain: true})
	}
}

// Open returns the bytes of all files, at their offsets.
func (p *Packfile) Open(store Store) (_ io.ReaderAt, done func()) {
	c := newCursor(store, p.Blobs)
	return c, c.closeBlob
}

// The encoding is a version byte and a gob, which keeps names that are not UTF-8.
const formatVersion = 1

// Encode returns p in the form that [Decode] reads.
func (p *Packfile) Encode() ([]byte, error) {
	buf := bytes.NewBuffer([]byte{formatVersion})
	err := gob.NewEncoder(buf).Encode(p)
	if len(p.Files) > MaxFiles || buf.Len() > maxEncoding {
		return nil, fmt.Errorf("%d files cannot travel together: the limits are %d files, and %d MiB of names",
			len(p.Files), MaxFiles, maxEncoding>>20)
	}
	return buf.Bytes(), err
}

// Decode reads and checks a packfile, which may come from anyone.
func Decode(data []byte) (*Packfile, error) {
	if len(data) == 0 || data[0] != formatVersion {
		return nil, fmt.Errorf("the list of files is not in format %d: use the cluster's version of bobbin", formatVersion)
	}
	p := &Packfile{}
	err := gob.NewDecoder(bytes.NewReader(data[1:])).Decode(p)
	if err == nil {
		err = p.check()
	}
	if err != nil {
		return nil, fmt.Errorf("the list of files is damaged: %w", err)
	}
	return p, nil
}

func (p *Packfile) check() error {
	if len(p.Files) > MaxFiles {
		return fmt.Errorf("it has more than %d", MaxFiles)
	}
	for _, blob := range p.Blobs {
		if blob.Size < 1 || blob.Size > MaxBytes || blob.Size > blobSize && !blob.Plain || ids.CheckDigest(blob.Digest) != nil {
			return errors.New("a blob has no valid size or digest")
		}
	}
	// Files do not overlap, so a small packfile cannot unpack to a large one.
	end, size := int64(0), p.Size()
	for _, file := range p.Files {
		if file.Offset < end || file.Size < 0 || file.Size > size-file.Offset {
			return fmt.Errorf("%.200q lies outside its blobs", file.Path)
		}
		end = file.Offset + file.Size
	}
	return nil
}

// Save stores p's own description as a blob, and returns the digest for [Load].
func (p *Packfile) Save(store Store) (string, error) {
	data, err := p.Encode()
	if err != nil {
		return "", err
	}
	return store.Put(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

// Load reads what [Packfile.Save] stored.
func Load(store Store, digest string) (*Packfile, error) {
	body, err := store.Get(digest, 0)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxEncoding))
	if err != nil {
		return nil, err
	}
	if sum := sha256.Sum256(data); hex.EncodeToString(sum[:]) != digest {
		return nil, fmt.Errorf("blob %s does not match its digest", digest)
	}
	return Decode(data)
}
