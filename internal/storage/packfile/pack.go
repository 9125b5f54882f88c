package packfile

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// A Packer writes files, one after another, into a packfile. It holds one block
// in memory, and one blob in a temporary file.
type Packer struct {
	store    Store
	packfile Packfile
	total    int64 // bytes written

	block   []byte
	spool   *os.File
	spooled int64 // bytes in spool
	payload int64 // bytes in spool, without the salt and the checksums
}

// NewPacker returns a packer, which the caller closes.
func NewPacker(store Store) (*Packer, error) {
	spool, err := os.CreateTemp("", "bobbin-packfile-")
	if err != nil {
		return nil, err
	}
	// Without a name it cannot be left behind.
	if err := os.Remove(spool.Name()); err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return &Packer{store: store, spool: spool, block: make([]byte, 0, blockSize+sumSize)}, nil
}

// Close frees the temporary file. It removes no blob.
func (p *Packer) Close() error { return p.spool.Close() }

// Begin ends a file, if there is one, and starts the next.
func (p *Packer) Begin(path string) {
	p.packfile.Files = append(p.packfile.Files, File{Path: path, Offset: p.total})
}

// SetSum gives the latest file its [File.Sum].
func (p *Packer) SetSum(sum string) { p.packfile.Files[len(p.packfile.Files)-1].Sum = sum }

// Write adds to the latest file.
func (p *Packer) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		n := min(len(data)-written, blockSize-len(p.block))
		p.block = append(p.block, data[written:written+n]...)
		written += n
		if len(p.block) == blockSize {
			err = p.endBlock()
		}
	}
	p.total += int64(written)
	p.packfile.Files[len(p.packfile.Files)-1].Size += int64(written)
	return written, err
}

func (p *Packer) endBlock() error {
	if p.spooled == 0 {
		if err := p.writeSpool([]byte(rand.Text()[:saltSize])); err != nil {
			return err
		}
	}
	p.payload += int64(len(p.block))
	err := p.writeSpool(binary.LittleEndian.AppendUint32(p.block, checksum(p.block)))
	p.block = p.block[:0]
	if err != nil || p.payload < blobSize {
		return err
	}
	return p.endBlob()
}

func (p *Packer) writeSpool(data []byte) error {
	if _, err := p.spool.WriteAt(data, p.spooled); err != nil {
		return fmt.Errorf("prepare a blob in the temporary folder: %w", err)
	}
	p.spooled += int64(len(data))
	return nil
}

func (p *Packer) endBlob() error {
	digest, err := p.store.Put(io.NewSectionReader(p.spool, 0, p.spooled))
	if err != nil {
		return err
	}
	p.packfile.Blobs = append(p.packfile.Blobs, Blob{Digest: digest, Size: p.payload})
	p.spooled, p.payload = 0, 0
	return nil
}

// Finish stores what is left.
func (p *Packer) Finish() (_ *Packfile, err error) {
	if len(p.block) > 0 {
		err = p.endBlock()
	}
	if err == nil && p.payload > 0 {
		err = p.endBlob()
	}
	return &p.packfile, err
}
