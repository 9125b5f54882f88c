package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// maxTitleRows is how many rows with text may come before a header.
const maxTitleRows = 50

// startTable learns the layout of a file from its start, and moves to the section's first row.
func (r *Reader) startTable() error {
	t, dialect := &r.table, r.Source.Dialect
	separators := []byte(",;\t|")
	if r.Source.Format == abi.TSV {
		separators = []byte("\t,;|")
	}
	if dialect.Separator != 0 {
		separators = []byte{dialect.Separator}
	}
	*t = table{Dialect: dialect, crlf: t.crlf, cells: t.cells, unescaped: t.unescaped}
	t.maxCells = max(r.MaxRecord/8, abi.MaxFields)
	if dialect.NoHeader {
		t.Separator = separators[0]
		t.placeInOrder(len(r.Source.Columns))
	} else if err := r.findHeader(separators); err != nil {
		return err
	}
	switch {
	case r.section.Start <= r.offset || r.atEnd():
		return nil
	case dialect.NoQuotes:
		return r.seekLine(r.section.Start, r.end)
	}
	return r.seekRow(r.offset)
}

func (t *table) placeInOrder(columns int) {
	for i := range columns {
		t.places = append(t.places, i)
	}
	t.width, t.widest = columns, columns
}

// A candidate is a row that might be the header.
type candidate struct {
	row     []byte
	found   int      // how many of the job's columns it names
	missing []string // the quoted names of those that it lacks
}

// findHeader moves past the first row that, with one of the separators, names
// all the columns that the job needs.
func (r *Reader) findHeader(separators []byte) error {
	var best candidate
	for _, separator := range separators {
		r.table.Separator = separator
		if found, err := r.scanForHeader(&best); found || err != nil {
			return err
		}
	}
	if best.row == nil {
		return &DataError{r.section.Path, "its first row has no end: look for a quotation mark that is not closed"}
	}
	advice := "tag the field with `csv:\"another name\"` or `csv:\",optional\"`"
	if best.found == 0 {
		advice = "read a file without one WithoutHeader(), or give it WithSeparator(c)"
	}
	missing := strings.Join(best.missing, ", ")
	problem := fmt.Sprintf("no header names the column %s; the nearest is %s: %s", missing, quote(best.row), advice)
	return &DataError{r.section.Path, problem}
}

// scanForHeader tries the file's first rows with one separator, and keeps the nearest miss in best.
func (r *Reader) scanForHeader(best *candidate) (found bool, _ error) {
	if err := r.rewind(); err != nil {
		return false, err
	}
	t := &r.table
	for titles := 0; titles <= maxTitleRows; {
		if err := r.need(1); err != nil {
			return false, err
		}
		if r.atEnd() {
			return titles == 0, nil // an empty file needs no header
		}
		start := r.offset
		row, err := r.takeRow()
		if errors.Is(err, errOpenQuote) || errors.Is(err, errLongQuote) {
			break // perhaps only with this separator
		} else if err != nil {
			return false, err
		}
		if t.isBlank(row) {
			continue
		}
		if titles == 0 && t.hasLoneCR(row) {
			const problem = `lines end with CR, but the file also has an LF: convert it with tr '\r' '\n'`
			return false, &DataError{r.section.Path, problem}
		}
		c, err := t.match(row, r.Source.Columns)
		if err != nil {
			return false, &DataError{r.locate(start), err.Error()}
		}
		if c.missing == nil {
			return true, r.adoptHeader(row, start)
		}
		if best.row == nil || c.found > best.found {
			c.row = bytes.Clone(row)
			*best = c
		}
		titles++
	}
	return false, nil
}

// hasLoneCR reports whether a row has a CR outside quotation marks, and so may be many rows.
func (t *table) hasLoneCR(row []byte) bool {
	before, _, found := bytes.Cut(row, []byte{'\r'})
	return found && !t.endsQuoted(before, false)
}

// match sets t.places as if row were the header. It fails if row is one, but
// has two cells for a column.
func (t *table) match(row []byte, columns abi.Schema) (c candidate, ambiguous error) {
	if t.split(row) != nil {
		t.cells = nil
	}
	names := indexNames(t.cells, columns)
	t.places = t.places[:0]
	var optional []string
	for _, column := range columns {
		places := names.find(column)
		if len(places) > 1 {
			a, b := places[0], places[1]
			ambiguous = fmt.Errorf("columns %d and %d of the header, %s and %s, could both be %q: "+
				"rename one, or give the field a tag with the exact name", a+1, b+1, quote(t.cells[a]), quote(t.cells[b]), column.Name)
		}
		switch {
		case len(places) > 0:
			t.places = append(t.places, places[0])
			c.found++
		case column.Optional:
			t.places = append(t.places, -1)
			optional = append(optional, strconv.Quote(column.Name))
		default:
			c.missing = append(c.missing, strconv.Quote(column.Name))
		}
	}
	if c.found == 0 { // a header names at least one column
		c.missing = append(c.missing, optional...)
	}
	if c.missing != nil {
		return c, nil
	}
	return c, ambiguous
}

// headerNames has the cells of a header that could name one of the job's columns.
type headerNames struct {
	cells  [][]byte
	places [len(closestFirst)]map[string][]int // by likeness, and then by its key
}

func indexNames(cells [][]byte, columns abi.Schema) headerNames {
	h := headerNames{cells: cells}
	for _, like := range closestFirst {
		places := map[string][]int{}
		for _, column := range columns {
			places[like.key(column.Name)] = nil
		}
		for i, cell := range cells {
			key := like.key(string(bytes.TrimSpace(cell)))
			if _, wanted := places[key]; wanted {
				places[key] = append(places[key], i)
			}
		}
		h.places[like] = places
	}
	return h
}

// find returns the cells that match a column most closely. A tag spells a name
// out, so a leading underscore counts for it: "_id" is not the tag "id".
func (h *headerNames) find(column abi.Field) []int {
	differsInUnderscore := func(place int) bool {
		return bytes.HasPrefix(bytes.TrimSpace(h.cells[place]), []byte("_")) != strings.HasPrefix(column.Name, "_")
	}
	for _, like := range closestFirst {
		places := h.places[like][like.key(column.Name)]
		if isTagged(column) {
			places = slices.DeleteFunc(slices.Clone(places), differsInUnderscore)
		}
		if len(places) > 0 {
			return places
		}
	}
	return nil
}

// adoptHeader makes the row that was just matched, at offset, the header.
func (r *Reader) adoptHeader(row []byte, offset int64) error {
	t := &r.table
	t.header, t.width, t.widest = bytes.Clone(row), filled(t.cells), len(t.cells)
	for _, cell := range t.cells[:t.width] {
		t.names.add(bytes.TrimSpace(cell))
	}
	lacksSpace := func(cell []byte) bool { return !bytes.HasPrefix(cell, []byte{' '}) }
	t.padded = t.width > 1 && !slices.ContainsFunc(t.cells[1:t.width], lacksSpace)
	if r.section.Start > 0 {
		return nil
	}
	return r.passTitles(offset)
}

// passTitles goes through the rows above the header again, now that the columns
// are known. It counts them, and rejects any that could be a record.
func (r *Reader) passTitles(header int64) error {
	if err := r.rewind(); err != nil {
		return err
	}
	for t := &r.table; ; {
		start := r.offset
		row, err := r.takeRow()
		switch {
		case err != nil || start == header:
			return err
		case t.isBlank(row):
			r.Passed.Blanks++
		case t.width == 1 || r.encodeRow(row) != nil || filled(t.cells) < t.width:
			r.Passed.Titles++
		default:
			problem := malformed("the row could be data, but lies above the header: move the header to the top")
			if err := r.reject(start, row, problem); err != nil {
				return err
			}
		}
	}
}

func separatorName(c byte) string {
	return cmp.Or(map[byte]string{',': "commas", ';': "semicolons", '\t': "tabs"}[c], strconv.QuoteRune(rune(c)))
}
