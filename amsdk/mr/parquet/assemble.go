package parquet

import (
	"bytes"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// A cursor takes the entries of a column in a list, a map or a struct that can be null, one at a time.
type cursor struct {
	*inputColumn
	at, loaded int32 // in the column's block
}

// A part is a nested field, or a field inside one. The levels of its first cursor show its shape in each row.
type part struct {
	field   *abi.Field
	last    bool
	node    *decode.Node // nil if the file has no values for the field
	parts   []*part      // for the Fields of field
	cursors []*cursor    // of all columns in the part

	// These are levels: the least at which the part is not null, and that of the innermost list around it.
	defined, within int32
	repeated        *decode.Node // of a list or a map
	entries         []mapEntry
}

// A mapEntry is where a key starts in a batch, and where it and its value end.
type mapEntry struct{ start, keyEnd, end int }

const mapEntrySize = 3 * 8

// An assembler encodes parts.
type assembler struct {
	limit    int    // of the batch's length, which keeps a record within its own
	misfit   string // the first reason why the row cannot be a record
	err      error
	unsorted []byte
}

// peek returns the levels of a cursor's entry, which are -1 at the end of the row group and after an error.
func (a *assembler) peek(c *cursor) (defined, repeats int32) {
	if c.at == c.loaded && !a.load(c) {
		return -1, -1
	}
	defined = c.Node.Defined
	if len(c.vector.Defined) > 0 {
		defined = c.vector.Defined[c.at]
	}
	if len(c.vector.Repeats) > 0 {
		repeats = c.vector.Repeats[c.at]
	}
	return defined, repeats
}

func (a *assembler) load(c *cursor) bool {
	if a.err != nil {
		return false
	}
	n, err := c.Ready(blockRows)
	if err == nil && n > 0 {
		err = c.load(n)
	}
	if err != nil || n == 0 {
		a.err = inColumn(c.Node, err)
		return false
	}
	if !c.LevelsOnly {
		c.encode(c.entries)
	}
	c.at, c.loaded = 0, int32(n)
	return true
}

func (a *assembler) disagrees(c *cursor) {
	if a.err == nil {
		a.err = inColumn(c.Node, decode.Problem("the Parquet data is damaged: its levels disagree with the rows or with another column"))
	}
}

// expect checks that all cursors of a part are at an entry with a repetition level.
func (a *assembler) expect(p *part, level int32) {
	for _, c := range p.cursors {
		if _, repeats := a.peek(c); repeats != level {
			a.disagrees(c)
		}
	}
}

// maxSkipped bounds the work for a row that is not read, since a few bytes can stand for billions of nulls.
const maxSkipped = 1 << 26

// skip passes a cursor's entries for one value, which lies in lists up to a repetition level.
func (a *assembler) skip(c *cursor, within int32) {
	if defined, _ := a.peek(c); defined < 0 {
		a.disagrees(c)
		return
	}
	c.at++
	for range maxSkipped {
		if c.Node.Repeats <= within {
			return
		}
		if _, repeats := a.peek(c); repeats <= within {
			return
		}
		c.at++
	}
	a.err = inColumn(c.Node, problemf("a row has more than %d values, which is the limit", maxSkipped))
}

func (a *assembler) skipPart(p *part) {
	for _, c := range p.cursors {
		a.skip(c, p.within)
	}
}

func (a *assembler) reject(problem string) {
	if a.misfit == "" {
		a.misfit = problem
	}
}

// append adds the next value of a part.
func (a *assembler) append(dst []byte, p *part) []byte {
	if len(p.cursors) == 0 {
		return a.appendNull(dst, p)
	}
	first := p.cursors[0]
	defined, _ := a.peek(first)
	switch {
	case defined < p.defined:
		a.skipPart(p)
		return a.appendNull(dst, p)
	case !p.field.Kind.IsNested():
		if first.values.unfit != nil {
			a.reject(first.misfit(first.at))
		}
		first.at++
		return append(dst, first.cells.at(first.entries[first.at-1])...)
	case p.field.Nullable:
		dst = append(dst, abi.Present)
	}
	switch {
	case p.field.Kind == abi.Struct:
		return a.appendMembers(dst, p)
	case defined < p.repeated.Defined:
		a.skipPart(p)
		return append(dst, abi.Null)
	}
	return append(a.appendElements(dst, p), abi.Null)
}

func (a *assembler) appendNull(dst []byte, p *part) []byte {
	if !takesNull(p.field) {
		a.reject(nullMisfit(p.node, p.field))
	}
	return p.field.AppendZero(dst, p.last)
}

// appendMembers adds the fields of a struct, or one element of a list or a map.
func (a *assembler) appendMembers(dst []byte, p *part) []byte {
	start, keyEnd := len(dst), 0
	for i, member := range p.parts {
		dst = a.append(dst, member)
		if i == 0 {
			keyEnd = len(dst)
		}
	}
	if p.field.Kind == abi.Map {
		p.entries = append(p.entries, mapEntry{start, keyEnd, len(dst)})
	}
	if first := p.cursors[0]; first.LevelsOnly && !slices.ContainsFunc(p.parts, hasCursors) {
		level := p.within
		if p.repeated != nil {
			level = p.repeated.Repeats
		}
		a.skip(first, level)
	}
	return dst
}

func hasCursors(p *part) bool { return len(p.cursors) > 0 }

func (a *assembler) appendElements(dst []byte, p *part) []byte {
	start := len(dst)
	p.entries = p.entries[:0]
	for a.err == nil {
		dst = a.appendMembers(append(dst, abi.Present), p)
		if len(dst) > a.limit || len(p.entries)*mapEntrySize > 2*a.limit {
			a.err = errLongRow
		}
		if _, repeats := a.peek(p.cursors[0]); repeats < p.repeated.Repeats {
			break
		}
		a.expect(p, p.repeated.Repeats)
	}
	if len(p.entries) > 1 && a.err == nil {
		return a.sortMap(dst, start, p.entries)
	}
	return dst
}

// sortMap puts the entries at the end of dst in the order of their keys. Of those with equal keys the last is kept.
func (a *assembler) sortMap(dst []byte, start int, entries []mapEntry) []byte {
	a.unsorted = append(a.unsorted[:0], dst[start:]...)
	key := func(e mapEntry) []byte { return a.unsorted[e.start-start : e.keyEnd-start] }
	slices.SortStableFunc(entries, func(a, b mapEntry) int { return bytes.Compare(key(a), key(b)) })
	dst = dst[:start]
	for i, e := range entries {
		if i+1 == len(entries) || !bytes.Equal(key(e), key(entries[i+1])) {
			dst = append(append(dst, abi.Present), a.unsorted[e.start-start:e.end-start]...)
		}
	}
	return dst
}
