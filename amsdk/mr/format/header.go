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
func (r *Reader) startTable() (err error) {
	t, dialect := &r.table, r.Source.Dialect
	separators := []byte(",;\t|")
	if r.Source.Format == abi.TSV {
		separators = []byte("\t,;|")
	}
	if dialect.Separator != 0 {
		separators = []byte{dialect.Separator}
	}
	*t = table{Dialect: dialect, crlf: t.crlf, splitRow: t.splitRow, maxCells: max(r.MaxRecord/8, abi.MaxFields)}
	if t.columns, err = t.newColumns(r.Source.Columns, &cellColumn{last: true}); err != nil {
		return &DataError{r.section.Path, err.Error()}
	}
	for i, folder := range r.folders {
		if folder != nil {
			t.leaves[t.columns[i].leaf].Optional = true
		}
	}
	if dialect.NoHeader {
		t.Separator = separators[0]
		err = r.placeInOrder()
	} else {
		err = r.findHeader(separators)
	}
	if err != nil {
		return err
	}
	if t.widest > 0 { // an empty file has no layout
		t.nullRows = slices.Max(t.places) >= 0 && t.mayAllBeNull()
		t.choosePlainCells(t.columns)
	}
	switch {
	case r.section.Start <= r.offset || r.atEnd():
		return nil
	case dialect.NoQuotes:
		return r.seekLine(r.section.Start, r.end)
	}
	return r.seekRow(r.offset)
}

// placeInOrder lays out a file without a header. If its first row is too short for all
// the job's columns, it is taken to lack those that its folders name, as Hive's files do.
func (r *Reader) placeInOrder() error {
	t := &r.table
	t.places = make([]int, len(t.leaves))
	t.numberPlaces()
	if !r.hasFolders() {
		return nil
	}
	if short, err := r.startsWithShortRow(); err != nil {
		return err
	} else if short {
		for i, folder := range r.folders {
			if folder != nil {
				t.places[t.columns[i].leaf] = -1
			}
		}
		t.numberPlaces()
	}
	return cmp.Or(r.useFolders(), r.rewind())
}

// numberPlaces gives one cell after another to the leaves whose place is not -1.
func (t *table) numberPlaces() {
	t.width = 0
	for i, place := range t.places {
		if place >= 0 {
			t.places[i] = t.width
			t.width++
		}
	}
	t.widest = t.width
}

// startsWithShortRow reports whether the first row that can be split has fewer cells than it needs.
func (r *Reader) startsWithShortRow() (bool, error) {
	for t := &r.table; ; {
		if err := r.need(1); err != nil || r.atEnd() {
			return false, err
		}
		row, err := r.takeRow()
		if err != nil {
			return false, err
		}
		// A row of empty cells may be one of nulls, and shows the width as well as any.
		if t.split(row) == nil && (t.cellCount() > 1 || !t.isBlank(row)) {
			return t.cellCount() < t.width, nil
		}
	}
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
		if found, err := r.scanForHeader(&best, false); found || err != nil {
			return err
		}
	}
	if r.hasFolders() && !slices.ContainsFunc(r.table.leaves, func(f abi.Field) bool { return !f.Optional }) {
		// The job needs nothing but what the folders say, so the header is the first row.
		inRow := slices.IndexFunc(separators, func(c byte) bool { return bytes.IndexByte(best.row, c) >= 0 })
		r.table.Separator = separators[max(inRow, 0)]
		if found, err := r.scanForHeader(&best, true); found || err != nil {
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
func (r *Reader) scanForHeader(best *candidate, takesAny bool) (found bool, _ error) {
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
		c, err := t.match(row)
		if err != nil {
			return false, &DataError{r.locate(start), err.Error()}
		}
		if c.missing == nil || takesAny {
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
func (t *table) match(row []byte) (c candidate, ambiguous error) {
	if t.split(row) != nil {
		t.bounds = t.bounds[:1]
	}
	names := indexNames(t.cells(), t.leaves)
	t.places = t.places[:0]
	var optional []string
	for _, column := range t.leaves {
		places := names.find(column)
		if len(places) > 1 {
			a, b := places[0], places[1]
			ambiguous = fmt.Errorf("columns %d and %d of the header, %s and %s, could both be %q: "+
				"rename one, or give the field a tag with the exact name", a+1, b+1, quote(t.cell(a)), quote(t.cell(b)), column.Name)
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
	cells := t.cells()
	t.header, t.width, t.widest = bytes.Clone(row), t.filled(), len(cells)
	for _, cell := range cells[:t.width] {
		t.names.add(bytes.TrimSpace(cell))
	}
	lacksSpace := func(cell []byte) bool { return !bytes.HasPrefix(cell, []byte{' '}) }
	t.padded = t.width > 1 && !slices.ContainsFunc(cells[1:t.width], lacksSpace)
	if err := r.useFolders(); err != nil || r.section.Start > 0 {
		return err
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
		case t.width == 1 || !t.isRecord(row) || t.filled() < t.width:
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
