package decode

import (
	"cmp"
	"slices"
)

const (
	leastWindow = 16 << 10
	// widestGap is how many unwanted bytes are read to save a request.
	widestGap = 8 << 10
)

// A window moves through the bytes of a chunk.
type window struct {
	file        *File
	buffer      []byte
	unread      []byte // the part of buffer that is at offset
	offset, end int64
}

// Start moves columns to the start of a row group.
//
// They share one buffer. If the chunks fit in it, those that are neighbours are fetched with one read.
// Otherwise each gets a share in proportion to its size, and fills that as often as it needs.
func (f *File) Start(g *Group, columns []*Column) error {
	if len(columns) == 0 {
		return nil
	}
	var stored, pages int64
	for _, c := range columns {
		chunk := &g.chunks[c.Node.index]
		if chunk.Encryption.Valid {
			return errEncrypted
		}
		c.start(f, chunk, int(f.memory.limit)/8/len(columns))
		const usualPages = 2 << 20 // a dictionary and a page of values
		stored, pages = stored+chunk.Meta.Size, pages+min(chunk.Meta.UnpackedSize, usualPages)
	}
	room := min(max(f.memory.limit-2*pages, f.memory.limit/16), f.memory.limit/3)
	share := min(float64(room)/float64(stored), 1)

	// A read is a range of the file, for one column or for several whole chunks.
	type read struct {
		start, end int64
		columns    []*Column
	}
	var reads []read
	var total int64
	byOffset := slices.SortedFunc(slices.Values(columns), func(a, b *Column) int { return cmp.Compare(a.from.offset, b.from.offset) })
	for _, c := range byOffset {
		start, end := c.from.offset, c.from.end
		end = min(end, start+max(int64(share*float64(end-start)), leastWindow))
		if n := len(reads); n > 0 && share == 1 && start >= reads[n-1].end && start-reads[n-1].end <= widestGap {
			total += end - reads[n-1].end
			reads[n-1].end, reads[n-1].columns = end, append(reads[n-1].columns, c)
		} else {
			total += end - start
			reads = append(reads, read{start, end, []*Column{c}})
		}
	}
	if err := f.memory.resize(&f.fetched, total, "a row group"); err != nil {
		return err
	}
	free := f.fetched
	for _, r := range reads {
		buffer := free[:r.end-r.start]
		free = free[len(buffer):]
		if err := f.readAt(buffer, r.start); err != nil {
			return err
		}
		for _, c := range r.columns {
			c.from.buffer = buffer[c.from.offset-r.start : min(c.from.end, r.end)-r.start]
			c.from.unread = c.from.buffer
		}
	}
	return nil
}

func (w *window) left() int64 { return w.end - w.offset }

// peek returns at least the next n bytes, which the chunk must have. They are valid until any column's next call.
func (w *window) peek(n int64) ([]byte, error) {
	switch f := w.file; {
	case n <= int64(len(w.unread)):
		return w.unread, nil
	case n <= int64(len(w.buffer)):
		kept := copy(w.buffer, w.unread)
		w.unread = w.buffer[:min(int64(len(w.buffer)), w.left())]
		return w.unread, f.readAt(w.unread[kept:], w.offset+int64(kept))
	default:
		if err := f.memory.resize(&f.oversize, n, "a compressed page"); err != nil {
			return nil, err
		}
		kept := copy(f.oversize, w.unread)
		return f.oversize, f.readAt(f.oversize[kept:], w.offset+int64(kept))
	}
}

func (w *window) discard(n int64) {
	w.offset, w.unread = w.offset+n, w.unread[min(n, int64(len(w.unread))):]
}
