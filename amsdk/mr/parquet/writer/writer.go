// Package writer turns batches of records into a Parquet file. It splits each record
// among its columns, and encodes and compresses those a page at a time.
package writer

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	records "github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// Extension ends the name of a file, whatever its codec.
const Extension = ".parquet"

const (
	magic            = "PAR1"
	maxGroupRows     = 1 << 20
	maxPageBytes     = 256 << 10 // before encoding
	maxDictionary    = 1 << 20
	leastColumnBytes = 4 << 10
	// The sizes of pages and of the row group are looked at after this many bytes of records.
	checkEvery = 32 << 10
)

var errNotAsPlanned = refusal("the job wrote a record that does not have the types in its plan")

// refusal returns the error for a type or a value that Parquet cannot hold.
func refusal(text string, args ...any) error {
	return records.NewRecordError(fmt.Errorf(text, args...))
}

// Options are the choices that an output's plan leaves open.
type Options struct {
	Codec Codec
	// Survey is that of all the output's records. See [records.Surveyor].
	Survey []byte
	// Memory bounds a row group, which is held until it is complete.
	Memory int
}

// A Writer writes one file after another, all with the same columns.
type Writer struct {
	key, value []node
	columns    []*column
	pages      pageEncoder
	memory     int
	pageBytes  int

	to        *bufio.Writer
	offset    int64 // bytes written to the file
	footer    format.FileMetaData
	rows      int64 // in the open row group
	unchecked int   // bytes of records since the last check of sizes
}

// New returns a writer for the records of o, which has no Folders. Call [Writer.Start] first.
func New(o abi.Output, options Options) (*Writer, error) {
	b := schemaBuilder{survey: options.Survey}
	key, value, err := b.build(o)
	if err != nil {
		return nil, refusal("in the output, %w", err)
	}
	w := &Writer{key: key, value: value, columns: b.columns, memory: options.Memory, to: bufio.NewWriterSize(nil, 64<<10)}
	if w.pages.codec, w.pages.compress, err = options.Codec.compressor(); err != nil {
		return nil, err
	}
	// The open pages may take an eighth of the memory, and so may the values of the dictionaries.
	share := max(options.Memory/8/len(w.columns), leastColumnBytes)
	w.pageBytes = min(share, maxPageBytes)
	w.footer = format.FileMetaData{Version: 1, Schema: b.elements, CreatedBy: "bobbin"}
	for _, c := range w.columns {
		c.dictionary.limit = min(share, maxDictionary)
		c.startChunk()
		w.footer.ColumnOrders = append(w.footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	return w, nil
}

// Start begins a file. The one before must have been finished.
func (w *Writer) Start(to io.Writer) {
	w.to.Reset(to)
	w.offset, w.footer.NumRows, w.footer.RowGroups = 0, 0, nil
	w.write([]byte(magic))
}

// write leaves its error in w.to, which reports it when it is flushed.
func (w *Writer) write(data []byte) {
	_, _ = w.to.Write(data)
	w.offset += int64(len(data))
}

func (w *Writer) flush() error {
	if err := w.to.Flush(); err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

// Add takes a batch of records, which may come from anyone. After an error the writer is of no more use.
func (w *Writer) Add(batch []byte) error {
	for len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok {
			return errNotAsPlanned
		}
		if err := splitWhole(w.key, key); err != nil {
			return err
		}
		if err := splitWhole(w.value, value); err != nil {
			return err
		}
		w.rows++
		w.unchecked += len(batch) - len(rest)
		batch = rest
		if w.unchecked >= checkEvery || w.rows == maxGroupRows {
			if err := w.checkSizes(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Rows is how many records the file has so far.
func (w *Writer) Rows() int64 { return w.footer.NumRows + w.rows }

// checkSizes ends the pages that are full, and then the row group if that is.
func (w *Writer) checkSizes() error {
	w.unchecked = 0
	held := 0
	for _, c := range w.columns {
		if c.pageSize() >= w.pageBytes {
			if err := c.endPage(&w.pages); err != nil {
				return err
			}
		}
		held += c.memory()
	}
	if held < w.memory && w.rows < maxGroupRows {
		return nil
	}
	return w.endGroup()
}

func (w *Writer) endGroup() error {
	if w.rows == 0 {
		return nil
	}
	group := format.RowGroup{NumRows: w.rows, FileOffset: w.offset, Ordinal: int16(len(w.footer.RowGroups))}
	for _, c := range w.columns {
		described, pages, err := c.endChunk(&w.pages, w.offset)
		if err != nil {
			return err
		}
		for _, page := range pages {
			w.write(page)
		}
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: described})
		group.TotalByteSize += described.TotalUncompressedSize
		group.TotalCompressedSize += described.TotalCompressedSize
	}
	w.footer.RowGroups = append(w.footer.RowGroups, group)
	w.footer.NumRows += w.rows
	w.rows = 0
	return w.flush()
}

// Flush finishes the file. One without rows still has its columns.
func (w *Writer) Flush() error {
	if err := w.endGroup(); err != nil {
		return err
	}
	footer, err := thrift.Marshal(&thrift.CompactProtocol{}, &w.footer)
	if err != nil {
		return err
	}
	w.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	return w.flush()
}
