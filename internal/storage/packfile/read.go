package packfile

import (
	"encoding/binary"
	"fmt"
	"io"
	"sort"
	"sync"
)

// readTries is how often one block is asked for, since a connection may break
// or have been idle for too long.
const readTries = 4

// A cursor reads a packfile's bytes. It keeps one blob open and one block in
// memory, so reading on costs no request, even into the next file.
type cursor struct {
	store Store
	blobs []Blob
	ends  []int64 // of each blob, in the packfile

	mu    sync.Mutex
	body  io.ReadCloser // positioned just after block, or nil
	block []byte
	start int64 // of block, in the packfile
}

func newCursor(store Store, blobs []Blob) *cursor {
	c := &cursor{store: store, blobs: blobs, block: make([]byte, 0, blockSize+sumSize)}
	var end int64
	for _, blob := range blobs {
		end += blob.Size
		c.ends = append(c.ends, end)
	}
	return c
}

// ReadAt must be given a range within the packfile.
func (c *cursor) ReadAt(p []byte, offset int64) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n < len(p) {
		at := offset + int64(n)
		if at < c.start || at >= c.start+int64(len(c.block)) {
			if err := c.load(at); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], c.block[at-c.start:])
	}
	return n, nil
}

// load gets the block that holds a byte.
func (c *cursor) load(at int64) (err error) {
	i := sort.Search(len(c.ends), func(i int) bool { return c.ends[i] > at })
	blob := c.blobs[i]
	first := c.ends[i] - blob.Size
	number := (at - first) / blockSize
	start := first + number*blockSize
	size := min(blockSize, c.ends[i]-start)
	if number == 0 || start != c.start+int64(len(c.block)) {
		c.closeBlob()
	}
	c.block = c.block[:0]
	salt, sum := int64(saltSize), int64(sumSize)
	if blob.Plain {
		salt, sum = 0, 0
	}
	for range readTries {
		if c.body == nil {
			if c.body, err = c.store.Get(blob.Digest, salt+number*(blockSize+sum)); err != nil {
				return err
			}
		}
		data := c.block[:size+sum]
		if _, err = io.ReadFull(c.body, data); err == nil {
			if blob.Plain || checksum(data[:size]) == binary.LittleEndian.Uint32(data[size:]) {
				c.block, c.start = data[:size], start
				return nil
			}
			err = fmt.Errorf("block %d fails its checksum", number)
		}
		c.closeBlob()
	}
	return fmt.Errorf("read blob %s: %v", blob.Digest, err) //nolint:errorlint // Wrapped, an io.EOF would read as the end of a file.
}

func (c *cursor) closeBlob() {
	if c.body != nil {
		_ = c.body.Close() // it was only read
		c.body = nil
	}
}
