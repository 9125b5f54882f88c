package decode

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	magic, encryptedMagic = "PAR1", "PARE"
	trailerSize           = 4 + 4 // the footer's length, and the magic
	// tailSize is read from the end of a file, in the hope that it holds the footer.
	tailSize = 64 << 10

	errEncrypted = Problem("the Parquet data is encrypted, which Bobbin does not read: write a copy without encryption")
)

// A File is read one row group after another.
type File struct {
	Root      *Node
	CreatedBy string

	from     io.ReaderAt
	size     int64
	tail     []byte // the file's last bytes
	memory   budget
	leaves   []*Node
	groups   list // those after the current one
	chunks   []Chunk
	fetched  []byte    // is shared out among the columns that are read
	oversize []byte    // holds a page that is larger than its column's share
	lengths  [2][]byte // hold the lengths of texts while a page of them is decoded
	codecs   codecs
}

// Open reads the footer of a file. Its buffers never take more than the given memory.
func Open(from io.ReaderAt, size int64, memory int) (*File, error) {
	f := &File{from: from, size: size, memory: budget{limit: int64(memory)}}
	footer, err := f.readFooter()
	if err != nil {
		return nil, err
	}
	var schema, orders list
	_, err = cutStruct(footer, 0, func(id int64, kind thrift.Type, value []byte) {
		// A value has been checked by the time that it is visited.
		switch isList := kind == thrift.LIST; {
		case id == 2 && isList:
			schema, _ = openList(value, 1)
		case id == 4 && isList:
			f.groups, _ = openList(value, 1)
		case id == 6 && kind == thrift.BINARY:
			_, text, _ := cutVarint(value)
			f.CreatedBy = string(text)
		case id == 7 && isList:
			orders, _ = openList(value, 1)
		}
	})
	switch {
	case err != nil:
		return nil, damaged("its footer cannot be read: %v", err)
	case f.groups.depth == 0:
		return nil, damaged("its footer has no list of row groups")
	}
	if err := f.readSchema(&schema); err != nil {
		return nil, err
	}
	if orders.count == len(f.leaves) {
		for _, leaf := range f.leaves {
			var order format.ColumnOrder
			leaf.ordered = orders.decodeNext(&order) == nil && order.Value != nil
		}
	}
	return f, nil
}

func (f *File) readFooter() (footer []byte, _ error) {
	tail := make([]byte, min(f.size, tailSize))
	if err := f.readAt(tail, f.size-int64(len(tail))); err != nil {
		return nil, err
	}
	f.tail = tail
	switch {
	case bytes.HasSuffix(tail, []byte(encryptedMagic)):
		return nil, errEncrypted
	case len(tail) < len(magic)+trailerSize || !bytes.HasSuffix(tail, []byte(magic)):
		return nil, f.explainEnd()
	}
	length := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:]))
	start := f.size - trailerSize - length
	if start < int64(len(magic)) {
		return nil, damaged("its footer claims %d bytes, in a file of %d", length, f.size)
	}
	if err := f.memory.resize(&footer, length, "the footer"); err != nil {
		return nil, err
	}
	return footer, f.readAt(footer, start)
}

// explainEnd says what a file is that does not end as Parquet does.
func (f *File) explainEnd() error {
	head := make([]byte, min(f.size, int64(len(magic))))
	switch err := f.readAt(head, 0); {
	case err != nil:
		return err
	case f.size == 0:
		return Problem("the file is empty, which no Parquet file is: write it again, or leave it out")
	case string(head) == magic:
		return Problem("the Parquet file has no footer: it is cut short, or is still being written")
	case bytes.HasPrefix(head, []byte("\x1f\x8b")), string(head) == "\x28\xb5\x2f\xfd", string(head) == "PK\x03\x04":
		return Problem("the file is compressed as a whole, and Parquet is read only as it was written: unpack it")
	}
	return Problem("the file is not Parquet: leave it out, or read text with mr.ReadCSV, mr.ReadJSONLines or mr.ReadLines")
}

// readAt fills p from a range that lies in the file.
func (f *File) readAt(p []byte, offset int64) error {
	if inTail := offset - (f.size - int64(len(f.tail))); inTail >= 0 {
		copy(p, f.tail[inTail:])
		return nil
	}
	if n, err := f.from.ReadAt(p, offset); n < len(p) {
		return err
	}
	return nil
}

// A Group is a row group.
type Group struct {
	Rows int64
	// Start and End enclose its chunks, and lie in the file.
	Start, End int64
	chunks     []Chunk
}

// A Chunk is the part of a column that is in one row group.
type Chunk struct {
	Elsewhere string `thrift:"1,optional"`
	Meta      struct {
		Codec           format.CompressionCodec `thrift:"4,required"`
		Entries         int64                   `thrift:"5,required"`
		UnpackedSize    int64                   `thrift:"6,optional"`
		Size            int64                   `thrift:"7,required"`
		DataStart       int64                   `thrift:"9,required"`
		DictionaryStart int64                   `thrift:"11,optional"`
		Statistics      statistics              `thrift:"12,optional"`
	} `thrift:"3,optional"`
	Encryption thrift.Null[struct{}] `thrift:"8,optional"`
}

func (c *Chunk) start() int64 {
	if m := &c.Meta; m.DictionaryStart > 0 && m.DictionaryStart < m.DataStart {
		return m.DictionaryStart
	}
	return c.Meta.DataStart
}

// NextGroup returns the next row group that has rows, or nil. It is valid until the next call.
func (f *File) NextGroup() (*Group, error) {
	for f.groups.count > 0 {
		encoded, _ := f.groups.next() // Open has checked it
		var columns list
		g := &Group{Rows: -1, Start: f.size, chunks: f.chunks}
		_, err := cutStruct(encoded, 0, func(id int64, kind thrift.Type, value []byte) {
			if id == 1 && kind == thrift.LIST {
				columns, _ = openList(value, 1)
			} else if id == 3 && kind == thrift.I64 {
				g.Rows, _ = binary.Varint(value)
			}
		})
		switch {
		case err != nil || g.Rows < 0:
			return nil, damaged("a row group has no count of rows")
		case g.Rows == 0:
			continue
		case columns.count != len(f.leaves) || columns.count == 0:
			return nil, damaged("a row group has %d columns, and the schema has %d", columns.count, len(f.leaves))
		}
		return g, f.readChunks(g, &columns)
	}
	return nil, nil
}

func (f *File) readChunks(g *Group, columns *list) error {
	for i, leaf := range f.leaves {
		c := &g.chunks[i]
		*c = Chunk{}
		err := columns.decodeNext(c)
		switch entries := c.Meta.Entries; {
		case err != nil:
			return damaged("the footer's entry for column %q cannot be read: %v", leaf.Path(), err)
		case c.Encryption.Valid && entries == 0:
			continue // its description is encrypted too
		case c.Elsewhere != "":
			return Problem("the file is a summary of other Parquet files: leave it out, and read those")
		case c.start() < int64(len(magic)) || c.Meta.Size <= 0 || c.Meta.Size > f.size-c.start():
			return damaged("column %q lies outside the file", leaf.Path())
		case entries < g.Rows || entries > g.Rows && leaf.Repeats == 0:
			return damaged("column %q has %d values in a row group of %d rows", leaf.Path(), entries, g.Rows)
		}
		g.Start, g.End = min(g.Start, c.start()), max(g.End, c.start()+c.Meta.Size)
	}
	if g.End == 0 {
		return errEncrypted
	}
	return nil
}
