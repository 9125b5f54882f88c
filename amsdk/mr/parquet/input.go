package parquet

import (
	"errors"
	"fmt"
	"sync"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// blockRows is how many rows are decoded at a time, so that their columns stay in the processor's cache.
const blockRows = 1024

// counting returns the numbers from zero up to n, which is at most the size of a block or of a dictionary.
func counting(n int) []int32 { return numbersFromZero()[:n:n] }

var numbersFromZero = sync.OnceValue(func() []int32 {
	numbers := make([]int32, max(blockRows, decode.MaxDictionary)+1)
	for i := range numbers {
		numbers[i] = int32(i)
	}
	return numbers
})

// An inputColumn reads a column of a file into a field, a block of entries at a time.
type inputColumn struct {
	decode.Column
	field      *abi.Field
	last       bool // no other field can follow
	conversion conversion

	vector *decode.Vector
	// values has those of the block, or all of a dictionary. What is worked out for a dictionary serves many blocks.
	values     typed
	dictionary int     // the number of the one in values, or zero
	entries    []int32 // an index in values for each entry of the block. A null has values.count
	cells      cells
	hasCells   bool // for all of the dictionary
	filter     filter

	withNulls, picks []int32 // memory for entries, and for a selection of them
}

// load reads n entries that are ready.
func (c *inputColumn) load(n int) (err error) {
	if c.vector, err = c.Read(n); err != nil || c.LevelsOnly {
		return err
	}
	v := c.vector
	if v.Dictionary == 0 || v.Dictionary != c.dictionary {
		c.conversion.apply(&c.values, v.Values)
		c.dictionary, c.hasCells, c.filter.hasVerdicts = v.Dictionary, false, false
	}
	c.entries = v.IDs
	if v.Dictionary == 0 {
		c.entries = counting(c.values.count)
	}
	if len(v.Defined) == 0 {
		return nil
	}
	c.withNulls = decode.Resized(c.withNulls, n)
	ids, defined := c.entries, c.Node.Defined
	for i, level := range v.Defined {
		if level == defined {
			c.withNulls[i], ids = ids[0], ids[1:]
		} else {
			c.withNulls[i] = int32(c.values.count)
		}
	}
	c.entries = c.withNulls
	return nil
}

// pick returns the index in values for each of some entries, which are in ascending order.
func (c *inputColumn) pick(selection []int32) []int32 {
	if len(selection) == len(c.entries) {
		return c.entries
	}
	c.picks = decode.Resized(c.picks, len(selection))
	picks, entries := c.picks, c.entries
	for i, entry := range selection {
		picks[i] = entries[entry]
	}
	return picks
}

// encode makes sure that there are cells for picks.
func (c *inputColumn) encode(picks []int32) {
	if c.dictionary != 0 {
		picks = counting(c.values.count)
	}
	if !c.hasCells {
		c.cells.encode(&c.values, picks, c.field, c.last)
		c.hasCells = true
	}
}

func takesNull(field *abi.Field) bool { return field.Nullable || field.Optional }

// mayBeUnfit reports whether misfit could find anything in the block.
func (c *inputColumn) mayBeUnfit() bool {
	return c.values.unfit != nil || len(c.vector.Defined) > 0 && !takesNull(c.field)
}

// misfit says why the field cannot hold an entry, if it cannot.
func (c *inputColumn) misfit(entry int32) string {
	i := c.entries[entry]
	if int(i) == c.values.count && !takesNull(c.field) {
		return nullMisfit(c.Node, c.field)
	}
	if problem := c.values.unfit[i]; problem != "" {
		return fmt.Sprintf("column %q %s", c.Node.Path(), problem)
	}
	return ""
}

func nullMisfit(node *decode.Node, field *abi.Field) string {
	advice := fmt.Sprintf("column %q is null: declare it as the pointer *%s", node.Path(), goType(field))
	if field.Name == "" { // an element of a slice or a map has no tag
		return advice
	}
	return advice + ", or tag it `parquet:\",optional\"` to read null as zero"
}

// inColumn adds the name of a column to a problem of the file's.
func inColumn(node *decode.Node, err error) error {
	if problem, ok := errors.AsType[decode.Problem](err); ok {
		return decode.Problem(fmt.Sprintf("column %q: %s", node.Path(), problem))
	}
	return err
}
