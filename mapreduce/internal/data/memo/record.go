package memo

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"sort"
	"sync"

	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A Recorder holds a copy of the files that a task writes, in one file of scratch disk. It is safe for concurrent use.
type Recorder struct {
	mu    sync.Mutex
	spool *os.File
	size  int64
	files []*Copy
	err   error // the first
}

// NewRecorder returns one that the caller closes.
func NewRecorder(scratch string) (*Recorder, error) {
	spool, err := os.CreateTemp(scratch, "memo-")
	if err != nil {
		return nil, err
	}
	return &Recorder{spool: spool}, os.Remove(spool.Name())
}

// Close frees the scratch disk.
func (r *Recorder) Close() { r.spool.Close() }

// A Copy is one file. Its writes never fail, since the task does not depend on them.
type Copy struct {
	*mapreducev1.MemoFile
	recorder *Recorder
	extents  []extent
}

// An extent says where the part of a file lies that begins at start.
type extent struct{ start, spooled int64 }

// Begin starts a file, which counts once it is kept.
func (r *Recorder) Begin(name string, mapOutput bool) *Copy {
	return &Copy{MemoFile: &mapreducev1.MemoFile{Name: name, MapOutput: mapOutput}, recorder: r}
}

func (c *Copy) Write(p []byte) (int, error) {
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(c.extents); n == 0 || c.extents[n-1].spooled+c.Size-c.extents[n-1].start != r.size {
		c.extents = append(c.extents, extent{c.Size, r.size})
	}
	if r.err == nil {
		_, r.err = r.spool.WriteAt(p, r.size)
	}
	c.Size += int64(len(p))
	r.size += int64(len(p))
	return len(p), nil
}

// Keep says that the file is whole.
func (c *Copy) Keep() {
	c.recorder.mu.Lock()
	defer c.recorder.mu.Unlock()
	c.recorder.files = append(c.recorder.files, c)
}

// ReadAt must be given a range within the file.
func (c *Copy) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		at := offset + int64(n)
		next := sort.Search(len(c.extents), func(i int) bool { return c.extents[i].start > at })
		part := p[n:]
		if next < len(c.extents) {
			part = part[:min(int64(len(part)), c.extents[next].start-at)]
		}
		var read int
		read, err = c.recorder.spool.ReadAt(part, c.extents[next-1].spooled+at-c.extents[next-1].start)
		n += read
	}
	return n, err
}

// Content reads the file.
func (c *Copy) Content() *io.SectionReader { return io.NewSectionReader(c, 0, c.Size) }

// Finish describes the files that were kept. It returns their size, and a function that reads them one after another.
func (r *Recorder) Finish(key string) (_ *mapreducev1.Memo, size int64, data func() io.Reader, err error) {
	m, buffer := &mapreducev1.Memo{Key: key, Id: rand.Text()}, make([]byte, 128<<10)
	for _, c := range r.files {
		if err := errors.Join(r.err, c.digest(buffer)); err != nil {
			return nil, 0, nil, err
		}
		m.Files, size = append(m.Files, c.MemoFile), size+c.Size
	}
	return m, size, func() io.Reader {
		readers := make([]io.Reader, len(r.files))
		for i, c := range r.files {
			readers[i] = c.Content()
		}
		return io.MultiReader(readers...)
	}, nil
}

func (c *Copy) digest(buffer []byte) error {
	bounds := []int64{0, c.Size}
	if c.MapOutput {
		var err error
		if bounds, err = segment.Bounds(c.Content(), c.Size); err != nil {
			return err
		}
	}
	c.Digests = nil
	for i := range len(bounds) - 1 {
		size := bounds[i+1] - bounds[i]
		if c.MapOutput && size == segment.EmptySize {
			c.Digests = append(c.Digests, make([]byte, digestSize)...)
			continue
		}
		sum := sha256.New()
		if _, err := io.CopyBuffer(sum, io.NewSectionReader(c, bounds[i], size), buffer); err != nil {
			return err
		}
		c.Digests = append(c.Digests, sum.Sum(nil)[:digestSize]...)
	}
	return nil
}
