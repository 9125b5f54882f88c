package decode

import (
	"encoding/binary"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/format"
)

// A Span is a range of bytes.
type Span struct{ Start, End uint32 }

const spanSize = 8

// Values are as a file stores them: numbers are little-endian, and a boolean is one byte.
type Values struct {
	Count int
	Width int // of each value in Data. If it is zero, Spans says where they are
	Data  []byte
	Spans []Span
}

// At returns value i.
func (v *Values) At(i int) []byte {
	if v.Width == 0 {
		return v.Data[v.Spans[i].Start:v.Spans[i].End]
	}
	return v.Data[i*v.Width:][:v.Width]
}

// leastSize is how many bytes a value takes at least, in the plain encoding.
func leastSize(leaf *Node) int {
	if leaf.Width == 0 {
		return 4
	}
	return leaf.Width
}

var errFewValues = damaged("a page has fewer values than it claims")

// cut makes v the first values of data, which is in the plain encoding.
func (v *Values) cut(data []byte, count int) (rest []byte, _ error) {
	end := count * v.Width
	if v.Width == 0 {
		v.Spans = Resized(v.Spans, count)
		for i := range v.Spans {
			start := end + 4
			if start > len(data) {
				return nil, errFewValues
			}
			end = start + int(binary.LittleEndian.Uint32(data[end:]))
			v.Spans[i] = Span{uint32(start), uint32(end)}
		}
	}
	if end > len(data) {
		return nil, errFewValues
	}
	v.Count, v.Data = count, data[:end]
	return data[end:], nil
}

// MaxDictionary bounds the values of a vector's dictionary. Those of a larger one are looked up.
const MaxDictionary = 4096

// A Vector has some entries of a column. An entry is a value, or a null or an empty list at some level above it.
type Vector struct {
	// Defined has the definition level of each entry, and is empty if all are values.
	// Repeats has the repetition level of each, and is empty if the column does not repeat.
	Defined, Repeats []int32
	// Values has one for each entry that is a value, unless it is a dictionary.
	Values *Values
	// Dictionary is zero, or a number that differs for each dictionary of the column.
	// IDs then has an index in Values for each entry that is a value.
	Dictionary int
	IDs        []int32
}

// A Column reads the entries of a leaf, in the row group that [File.Start] has moved it to.
type Column struct {
	Node       *Node
	LevelsOnly bool // its vectors have no values

	file      *File
	from      window
	codec     format.CompressionCodec
	unpaged   int64 // entries in the pages to come
	allowance int   // the bytes that a vector's values should stay under

	dictionaryPage []byte
	dictionary     Values
	hasDictionary  bool
	dictionaries   int  // so far
	longest        int  // value in the dictionary
	indexes        bool // the dictionary is small and much used, so vectors refer to it

	page, plainPage       []byte
	inPage                int // entries that are left
	repeats, defined, ids runs
	pageHasIDs            bool
	plain                 []byte // values that are left, unless the page has IDs

	vector   Vector
	values   Values
	gathered []byte
}

func (c *Column) start(f *File, chunk *Chunk, allowance int) {
	c.file, c.codec, c.allowance = f, chunk.Meta.Codec, allowance
	c.from = window{file: f, offset: chunk.start(), end: chunk.start() + chunk.Meta.Size}
	c.unpaged, c.inPage = chunk.Meta.Entries, 0
	c.values.Width = c.Node.Width
	c.dictionary = Values{Width: c.Node.Width, Spans: c.dictionary.Spans[:0]}
	c.hasDictionary, c.indexes = false, false
	if c.Node.Type == format.Boolean { // its bits are read as the indexes of a dictionary
		c.dictionary.Count, c.dictionary.Data = 2, []byte{0, 1}
		c.hasDictionary, c.indexes, c.dictionaries = true, true, 1
	}
}

// Ready returns how many entries Read can take, up to most. It is zero only at the end of the row group.
func (c *Column) Ready(most int) (int, error) {
	for c.inPage == 0 && c.unpaged > 0 {
		if err := c.nextPage(); err != nil {
			return 0, err
		}
	}
	n := min(most, c.inPage)
	switch {
	case c.pageHasIDs && c.indexes || c.LevelsOnly:
		return n, nil
	case c.pageHasIDs:
		return min(n, c.allowance/max(c.longest, 1)+1), nil
	case c.Node.Width > 0:
		return min(n, c.allowance/c.Node.Width+1), nil
	case len(c.plain) > c.allowance:
		for i, end := 1, 0; i < n && end+4 <= len(c.plain); i++ {
			end += 4 + int(binary.LittleEndian.Uint32(c.plain[end:]))
			if end > c.allowance {
				return i, nil
			}
		}
	}
	return n, nil
}

// Read takes n entries that are ready. They are valid until the next call of either method.
func (c *Column) Read(n int) (*Vector, error) {
	c.inPage -= n
	v := &c.vector
	count, err := c.readLevels(n)
	v.Values, v.Dictionary = &c.values, 0
	switch {
	case err != nil || c.LevelsOnly:
		return v, err
	case !c.pageHasIDs:
		c.plain, err = c.values.cut(c.plain, count)
		return v, err
	}
	v.IDs = Resized(v.IDs, count)
	if !c.ids.read(v.IDs) {
		return nil, errFewValues
	}
	if !allBelow(v.IDs, c.dictionary.Count) {
		return nil, damaged("a page refers to a value that its dictionary lacks")
	}
	if c.indexes {
		v.Values, v.Dictionary = &c.dictionary, c.dictionaries
	} else {
		c.gather(v.IDs)
	}
	return v, nil
}

// readLevels returns how many of n entries are values.
func (c *Column) readLevels(n int) (count int, _ error) {
	v, leaf := &c.vector, c.Node
	if leaf.Repeats > 0 {
		v.Repeats = Resized(v.Repeats, n)
		if !c.repeats.read(v.Repeats) || !allBelow(v.Repeats, int(leaf.Repeats)+1) {
			return 0, errLevels
		}
	}
	v.Defined = v.Defined[:0]
	if leaf.Defined == 0 || c.defined.skipRepeats(leaf.Defined, n) {
		return n, nil
	}
	v.Defined = Resized(v.Defined, n)
	if !c.defined.read(v.Defined) || !allBelow(v.Defined, int(leaf.Defined)+1) {
		return 0, errLevels
	}
	for _, level := range v.Defined {
		if level == leaf.Defined {
			count++
		}
	}
	if count == n {
		v.Defined = v.Defined[:0]
	}
	return count, nil
}

// allBelow reports whether all numbers are from zero up to limit.
func allBelow(numbers []int32, limit int) bool {
	// Two are tested at a time. A number that is negative or too large leaves a sign bit in signs.
	if len(numbers) == 0 || limit == 0 {
		return len(numbers) == 0
	}
	const signBits = 1<<63 | 1<<31
	greatest, signs := uint64(limit-1)<<32|uint64(limit-1), uint64(0)
	for _, pair := range unsafecast.Slice[uint64](numbers) {
		signs |= pair | (greatest - pair)
	}
	return signs&signBits == 0 && uint32(numbers[len(numbers)-1]) < uint32(limit)
}

// gather looks values up in the dictionary.
func (c *Column) gather(ids []int32) {
	v, dictionary := &c.values, &c.dictionary
	c.gathered = Resized(c.gathered, len(ids)*v.Width)
	v.Count, v.Data = len(ids), c.gathered
	switch v.Width {
	case 0:
		v.Data, v.Spans = dictionary.Data, Resized(v.Spans, len(ids))
		lookUp(v.Spans, dictionary.Spans, ids)
	case 4:
		lookUp(unsafecast.Slice[[4]byte](v.Data), unsafecast.Slice[[4]byte](dictionary.Data), ids)
	case 8:
		lookUp(unsafecast.Slice[[8]byte](v.Data), unsafecast.Slice[[8]byte](dictionary.Data), ids)
	default:
		for i, id := range ids {
			copy(v.At(i), dictionary.At(int(id)))
		}
	}
}

func lookUp[T any](dst, table []T, ids []int32) {
	dst = dst[:len(ids)]
	for i, id := range ids {
		dst[i] = table[id]
	}
}
