// Package columns converts between batches of records and blocks of columns, whose buffers lie as
// Apache Arrow's do or in a compact variant. docs/guest-abi.md describes both. The package believes nothing that a guest says.
//
// Arrow's Go library would only hold the buffers: the work is the records' encoding, and the checks.
package columns

import (
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

const (
	// mostColumns bounds the fields of all the layouts of one run, at every depth.
	mostColumns = 64 << 10
	// mostGrowth bounds what a conversion adds to four times its input. A null or an
	// empty struct takes next to no room on one side, so a small block could ask for a great deal.
	mostGrowth = 64 * abi.BatchSize

	microsInSecond = 1_000_000
)

var (
	errMalformed = errors.New("its columns do not have the types that it declared")
	errTooLarge  = errors.New("a block of its columns has too many values")
)

// A Converter serves one run of a guest. Each result is valid until the next call.
type Converter struct {
	layouts []*layout
	columns int // in all the layouts

	vectors []vector // for the block in hand, by the numbers of its columns
	room    int      // how many more bytes that block may turn into
	records []byte
	block   []byte
	key     []byte // the latest of the input, which a record of the next batch may have too
}

// A layout is an [abi.Columns], prepared for converting.
type layout struct {
	abi.Columns
	key, value []column
	count      int // of its columns, at every depth
}

type column struct {
	*abi.Field
	number       int
	last, normal bool
	inner        []column
}

// A vector is the values of one column. In either form, a text is data[bounds[i] : bounds[i+1]-gap].
type vector struct {
	present []byte   // 1 or 0 for each row. In a block from a guest it is empty if there is no null
	bounds  []uint32 // of texts in data, or of a list's elements in its inner columns
	data    []byte
	gap     uint32
	scale   int // of Arrow's decimals
	next    int // a compact column leaves out its nulls, so this is the index of its next value
	own     []byte
}

// Declare takes an encoded [abi.Columns], and returns the number of the layout.
func (c *Converter) Declare(data []byte) (int, error) {
	declared, err := abi.ParseColumns(data)
	if err != nil {
		return 0, fmt.Errorf("it declared columns that are not valid: %w", err)
	}
	l := &layout{Columns: declared}
	l.key, l.value = l.prepare(l.Key, true, l.Normal), l.prepare(l.Value, true, false)
	if len(c.layouts) == abi.MaxLayouts || c.columns+l.count > mostColumns {
		return 0, fmt.Errorf("it declared more than %d layouts or %d columns", abi.MaxLayouts, mostColumns)
	}
	c.layouts, c.columns = append(c.layouts, l), c.columns+l.count
	if more := l.count - len(c.vectors); more > 0 {
		c.vectors = append(c.vectors, make([]vector, more)...)
	}
	return len(c.layouts) - 1, nil
}

func (l *layout) prepare(fields abi.Schema, last, normal bool) []column {
	all := make([]column, len(fields))
	for i := range fields {
		f := &fields[i]
		all[i] = column{Field: f, number: l.count, last: last && i == len(fields)-1 && !f.Descending, normal: normal}
		l.count++
		all[i].inner = l.prepare(f.Fields, all[i].last && f.Kind == abi.Struct, normal)
	}
	return all
}

func (c *Converter) layout(number int) (*layout, error) {
	if number < 0 || number >= len(c.layouts) {
		return nil, errors.New("it named columns that it has not declared")
	}
	return c.layouts[number], nil
}

// A refusal ends a conversion. It unwinds as a panic, which keeps checks out of the loops over values.
type refusal struct{ error }

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case refusal:
		*err = r.error
	default:
		panic(r)
	}
}

func require(holds bool) {
	if !holds {
		panic(refusal{errMalformed})
	}
}

func (col *column) refuse(format string, arguments ...any) {
	what := "a value"
	if col.Name != "" {
		what = "a value of the field " + col.Name
	}
	panic(refusal{errors.New(what + " cannot be stored: " + fmt.Sprintf(format, arguments...))})
}
