package writer

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A column is a leaf of the schema, with its chunk of the open row group.
type column struct {
	field    abi.Field // with nothing left open
	surveyed bool      // the survey chose its precision
	name     string    // for messages
	path     []string
	most     levels
	physical format.Type
	width    int      // of a value in page.values; zero if each comes after its length
	unit     timeUnit // of a Time

	page       page
	chunk      chunk
	dictionary dictionary
	bounds     bounds
}

// A page holds the values that have not been encoded yet. It ends only between records.
type page struct {
	values                   []byte // in Parquet's plain encoding, but with a byte for each bool
	repetitions, definitions []byte // empty if the column's greatest level is zero
	count, nulls             int    // count includes nulls
}

// A chunk holds a column's finished pages.
type chunk struct {
	pages              [][]byte
	size, uncompressed int64
	count, nulls       int64
	indexed, plain     int32 // how many pages refer to the dictionary, and how many do not
}

func (c *column) addLevels(at levels) {
	c.page.count++
	if c.most.definition > 0 {
		c.page.definitions = append(c.page.definitions, at.definition)
	}
	if c.most.repetition > 0 {
		c.page.repetitions = append(c.page.repetitions, at.repetition)
	}
}

func (c *column) pageSize() int {
	return len(c.page.values) + len(c.page.definitions) + len(c.page.repetitions)
}

// memory is about what the open row group takes in c.
func (c *column) memory() int { return c.pageSize() + int(c.chunk.size) + c.dictionary.memory() }

func (c *column) isText() bool {
	return c.physical == format.ByteArray || c.physical == format.FixedLenByteArray
}

func (c *column) startChunk() {
	c.chunk = chunk{}
	c.bounds = bounds{signed: c.field.Kind == abi.Decimal}
	c.dictionary.reset()
}

// cutPlain takes the first value off some in the plain encoding. The value keeps its length.
func cutPlain(values []byte, width int) (value, rest []byte) {
	if width == 0 {
		width = 4 + int(binary.LittleEndian.Uint32(values))
	}
	return values[:width], values[width:]
}

func (c *column) endPage(e *pageEncoder) error {
	p := &c.page
	if p.count == 0 {
		return nil
	}
	if err := e.startData(p, c.most); err != nil {
		return err
	}
	// A chunk does not go back to its dictionary once that has failed.
	indexed := c.physical != format.Boolean && c.chunk.plain == 0
	if indexed {
		e.indexes, indexed = c.dictionary.index(e.indexes[:0], p.values, c.width)
	}
	encoding := format.Plain
	switch {
	case indexed:
		encoding = format.RLEDictionary
		c.chunk.indexed++
		if err := e.addIndexes(); err != nil {
			return err
		}
	case c.physical == format.Boolean:
		c.chunk.plain++
		e.addBools(p.values)
	default:
		c.chunk.plain++
		e.body = append(e.body, p.values...)
		c.noteTexts(p.values)
	}
	header := format.PageHeader{Type: format.DataPage}
	header.DataPageHeader.Set(format.DataPageHeader{
		NumValues: int32(p.count), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(p.nulls)},
	})
	c.chunk.count += int64(p.count)
	c.chunk.nulls += int64(p.nulls)
	*p = page{values: emptied(p.values), repetitions: emptied(p.repetitions), definitions: emptied(p.definitions)}
	return c.addPage(e, len(c.chunk.pages), header, e.body)
}

// emptied keeps a buffer's memory, unless a very long record has made it large.
func emptied(buffer []byte) []byte {
	if cap(buffer) > 2*maxPageBytes {
		return nil
	}
	return buffer[:0]
}

// addPage puts a page at the given position in the chunk.
func (c *column) addPage(e *pageEncoder, position int, header format.PageHeader, body []byte) error {
	page, uncompressed, err := e.pack(header, body)
	c.chunk.pages = slices.Insert(c.chunk.pages, position, page)
	c.chunk.size += int64(len(page))
	c.chunk.uncompressed += int64(uncompressed)
	return err
}

// noteTexts widens the bounds by values in the plain encoding. Numbers do so as they are added.
func (c *column) noteTexts(values []byte) {
	for c.isText() && len(values) > 0 {
		var value []byte
		value, values = cutPlain(values, c.width)
		if c.width == 0 {
			value = value[4:]
		}
		c.bounds.addText(value)
	}
}

// endChunk returns the chunk's pages, and describes them as they will be at the given offset of the file.
func (c *column) endChunk(e *pageEncoder, offset int64) (described format.ColumnMetaData, pages [][]byte, err error) {
	if err := c.endPage(e); err != nil {
		return described, nil, err
	}
	described = format.ColumnMetaData{
		Type: c.physical, PathInSchema: c.path, Codec: e.codec, NumValues: c.chunk.count, DataPageOffset: offset,
		Encoding: []format.Encoding{format.Plain, format.RLE},
	}
	countPages := func(kind format.PageType, encoding format.Encoding, count int32) {
		pages := format.PageEncodingStats{PageType: kind, Encoding: encoding, Count: count}
		described.EncodingStats = append(described.EncodingStats, pages)
	}
	if c.chunk.indexed > 0 {
		header := format.PageHeader{Type: format.DictionaryPage}
		header.DictionaryPageHeader.Set(format.DictionaryPageHeader{NumValues: int32(len(c.dictionary.entries)), Encoding: format.Plain})
		if err := c.addPage(e, 0, header, c.dictionary.values); err != nil {
			return described, nil, err
		}
		c.noteTexts(c.dictionary.values)
		described.DictionaryPageOffset, described.DataPageOffset = offset, offset+int64(len(c.chunk.pages[0]))
		described.Encoding = append(described.Encoding, format.RLEDictionary)
		countPages(format.DictionaryPage, format.Plain, 1)
		countPages(format.DataPage, format.RLEDictionary, c.chunk.indexed)
	}
	if c.chunk.plain > 0 {
		countPages(format.DataPage, format.Plain, c.chunk.plain)
	}
	described.TotalCompressedSize, described.TotalUncompressedSize = c.chunk.size, c.chunk.uncompressed
	described.Statistics = c.statistics()
	pages = c.chunk.pages
	c.startChunk()
	return described, pages, nil
}
