package decode

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"
)

var errLevels = damaged("a page's levels do not fit in it")

// nextPage reads one page of any kind.
func (c *Column) nextPage() error {
	header, err := c.readHeader()
	if err != nil {
		return err
	}
	size, unpackedSize := int64(header.CompressedPageSize), int64(header.UncompressedPageSize)
	if size < 0 || unpackedSize < 0 || size > c.from.left() {
		return damaged("a page claims %d bytes, and %d are left of the column", size, c.from.left())
	}
	stored, err := c.from.peek(size)
	if err != nil {
		return err
	}
	stored = stored[:size]
	c.from.discard(size)
	if header.CRC != 0 && crc32.ChecksumIEEE(stored) != uint32(header.CRC) {
		return damaged("the checksum of the page that ends at byte %d is wrong", c.from.offset)
	}
	switch kind := header.Type; {
	case kind == format.DictionaryPage && header.DictionaryPageHeader.Valid:
		return c.startDictionary(&header.DictionaryPageHeader.V, stored, unpackedSize)
	case kind == format.DataPage && header.DataPageHeader.Valid:
		return c.startPage(&header.DataPageHeader.V, stored, unpackedSize)
	case kind == format.DataPageV2 && header.DataPageHeaderV2.Valid:
		return c.startPageV2(&header.DataPageHeaderV2.V, stored, unpackedSize)
	case kind == format.IndexPage:
		return nil
	}
	return damaged("a page is of no known kind")
}

func (c *Column) readHeader() (*format.PageHeader, error) {
	if c.from.left() == 0 {
		return nil, damaged("the column ends %d values early", c.unpaged)
	}
	for size := int64(1); ; {
		data, err := c.from.peek(size)
		if err != nil {
			return nil, err
		}
		rest, err := cutStruct(data, 0, nil)
		if errors.Is(err, errShort) && int64(len(data)) < c.from.left() {
			size = min(2*int64(len(data)), c.from.left())
			continue
		}
		header := new(format.PageHeader)
		if err == nil {
			err = decodeStruct(data[:len(data)-len(rest)], header)
		}
		if err != nil {
			return nil, damaged("the page header at byte %d cannot be read: %v", c.from.offset, err)
		}
		c.from.discard(int64(len(data) - len(rest)))
		return header, nil
	}
}

func (c *Column) unpack(into *[]byte, stored []byte, size int64, what string) error {
	if err := c.file.memory.resize(into, size, what); err != nil || size == 0 {
		return err
	}
	return c.file.codecs.unpack(c.codec, *into, stored)
}

func (c *Column) startDictionary(header *format.DictionaryPageHeader, stored []byte, size int64) error {
	count, isPlain := int(header.NumValues), header.Encoding == format.Plain || header.Encoding == format.PlainDictionary
	switch {
	case c.LevelsOnly:
		return nil
	case c.hasDictionary || !isPlain:
		return damaged("it has a dictionary that it cannot have")
	case count < 0 || int64(count) > size/int64(leastSize(c.Node)):
		return damaged("a dictionary of %d bytes claims %d values", size, count)
	}
	if err := c.unpack(&c.dictionaryPage, stored, size, "a dictionary"); err != nil {
		return err
	}
	if more := count - cap(c.dictionary.Spans); c.Node.Width == 0 && more > 0 {
		if err := c.file.memory.take(int64(more)*spanSize, "a dictionary"); err != nil {
			return err
		}
		c.dictionary.Spans = make([]Span, count)
	}
	if _, err := c.dictionary.cut(c.dictionaryPage, count); err != nil {
		return err
	}
	c.hasDictionary, c.longest = true, c.Node.Width
	for _, s := range c.dictionary.Spans {
		c.longest = max(c.longest, int(s.End-s.Start))
	}
	const fewBytes = 64 << 10
	c.indexes = count <= MaxDictionary && size <= fewBytes && int64(count) <= c.unpaged/2
	c.dictionaries++
	return nil
}

func (c *Column) startPage(header *format.DataPageHeader, stored []byte, size int64) error {
	err := c.countPage(header.NumValues)
	if err == nil {
		err = c.unpack(&c.page, stored, size, "a page")
	}
	data := c.page
	if err == nil {
		c.repeats, data, err = cutLevels(data, header.RepetitionLevelEncoding, c.Node.Repeats, c.inPage)
	}
	if err == nil {
		c.defined, data, err = cutLevels(data, header.DefinitionLevelEncoding, c.Node.Defined, c.inPage)
	}
	if err != nil {
		return err
	}
	return c.startValues(header.Encoding, data)
}

// startPageV2 reads a page whose levels are never compressed.
func (c *Column) startPageV2(header *format.DataPageHeaderV2, stored []byte, size int64) error {
	repeats := int64(header.RepetitionLevelsByteLength)
	levels := repeats + int64(header.DefinitionLevelsByteLength)
	if repeats < 0 || levels < repeats || levels > min(size, int64(len(stored))) {
		return errLevels
	}
	if err := c.countPage(header.NumValues); err != nil {
		return err
	}
	if err := c.file.memory.resize(&c.page, size, "a page"); err != nil {
		return err
	}
	copy(c.page, stored[:levels])
	c.repeats = runs{data: c.page[:repeats], width: levelWidth(c.Node.Repeats)}
	c.defined = runs{data: c.page[repeats:levels], width: levelWidth(c.Node.Defined)}
	codec := c.codec
	if header.IsCompressed.Valid && !header.IsCompressed.V {
		codec = format.Uncompressed
	}
	if size > levels {
		if err := c.file.codecs.unpack(codec, c.page[levels:], stored[levels:]); err != nil {
			return err
		}
	}
	return c.startValues(header.Encoding, c.page[levels:])
}

func (c *Column) countPage(entries int32) error {
	if entries < 0 || int64(entries) > c.unpaged {
		return damaged("a page claims %d values, and %d are left of the column", entries, c.unpaged)
	}
	c.inPage, c.unpaged = int(entries), c.unpaged-int64(entries)
	return nil
}

func levelWidth(greatest int32) int { return bits.Len32(uint32(greatest)) }

func cutLevels(data []byte, encoding format.Encoding, greatest int32, count int) (_ runs, rest []byte, _ error) {
	width := levelWidth(greatest)
	switch size := (count*width + 7) / 8; {
	case greatest == 0:
		return runs{}, data, nil
	case encoding == format.RLE:
		return cutRuns(data, width)
	case encoding == format.BitPacked && size <= len(data):
		reverseBits(data[:size], width, count)
		return packedRun(data[:size], width), data[size:], nil
	}
	return runs{}, nil, errLevels
}

// cutRuns takes runs that come after their length.
func cutRuns(data []byte, width int) (_ runs, rest []byte, _ error) {
	if len(data) < 4 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
		return runs{}, nil, errLevels
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return runs{data: data[4:end], width: width}, data[end:], nil
}

// reverseBits turns numbers that are packed from the high bit of each byte, as the first writers
// packed levels, into numbers that are packed from the low bit.
func reverseBits(data []byte, width, count int) {
	for i, b := range data {
		data[i] = bits.Reverse8(b)
	}
	for start := 0; start < count*width; start += width {
		for low, high := start, start+width-1; low < high; low, high = low+1, high-1 {
			differ := (data[low/8]>>(low%8) ^ data[high/8]>>(high%8)) & 1
			data[low/8] ^= differ << (low % 8)
			data[high/8] ^= differ << (high % 8)
		}
	}
}
