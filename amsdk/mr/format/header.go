package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// maxTitleRows is how many rows with text may come before a header.
const maxTitleRows = 50

func (r *Reader) startTable() error {
	separators := []byte(",;\t|")
	if r.Source.Format == abi.TSV {
		separators = []byte("\t,;|")
	}
	dialect := r.Source.Dialect
	if dialect.Separator != 0 || dialect.NoHeader {
		separators = []byte{cmp.Or(dialect.Separator, separators[0])}
	}
	r.table = table{Dialect: dialect, cells: r.table.cells, escaped: r.table.escaped}
	r.table.Separator = separators[0]
	var err error
	if dialect.NoHeader {
		err = r.placeInOrder()
	} else {
		err = r.findHeader(separators)
	}
	switch {
	case err != nil || r.section.Start <= r.offset || r.atEnd():
		return r.explain(err)
	case dialect.NoQuotes:
		return r.seekLine(r.section.Start, r.end)
	}
	return r.explain(r.seekRow(r.offset))
}

func (r *Reader) placeInOrder() error {
	t := &r.table
	for i := range r.Source.Columns {
		t.places = append(t.places, i)
	}
	t.width, t.widest = len(t.places), len(t.places)
	return r.seekText()
}

// A candidate is a row that might be the header.
type candidate struct {
	row     []byte
	found   int
	missing []string
}

// findHeader moves past the first row that, with one of the separators, names
// all the columns that the job needs.
func (r *Reader) findHeader(separators []byte) error {
	var best candidate
	for _, r.table.Separator = range separators {
		if found, err := r.scanForHeader(&best); found || err != nil {
			return err
		}
	}
	problem := fmt.Sprintf("no header names the column %s; the nearest is %s", strings.Join(best.missing, ", "), quote(best.row))
	switch {
	case best.row == nil:
		problem = "its first row has no end: look for a quotation mark that is not closed"
	case best.found == 0:
		problem += ": read a file without one WithoutHeader(), or give it WithSeparator(c)"
	default:
		problem += ": tag the field with `csv:\"another name\"` or `csv:\",optional\"`"
	}
	return &DataError{r.section.Path, problem}
}

func (r *Reader) scanForHeader(best *candidate) (found bool, _ error) {
	if err := r.seekText(); err != nil {
		return false, err
	}
	t := &r.table
	var above Passed
	for above.Titles <= maxTitleRows {
		if err := r.need(1); err != nil {
			return false, err
		} else if r.atEnd() {
			return above.Titles == 0, nil // an empty file needs no header
		}
		start := r.offset
		row, err := r.takeRow()
		if errors.Is(err, errOpenQuote) || errors.Is(err, errLongQuote) {
			break // perhaps only with this separator
		} else if err != nil {
			return false, err
		}
		if t.isBlank(row) {
			above.Blanks++
			continue
		}
		c, err := t.match(row, r.Source.Columns)
		if err != nil {
			return false, &DataError{r.locate(start), err.Error()}
		}
		if c.found > 0 && c.missing == nil {
			t.adopt(row)
			if r.section.Start == 0 {
				r.Passed.Titles, r.Passed.Blanks = r.Passed.Titles+above.Titles, r.Passed.Blanks+above.Blanks
			}
			return true, nil
		}
		if best.row == nil || c.found > best.found {
			*best, best.row = c, bytes.Clone(row)
		}
		above.Titles++
	}
	return false, nil
}

// match sets t.places as if row were the header. It fails if row is one, but
// has two cells for a column.
func (t *table) match(row []byte, columns abi.Schema) (c candidate, ambiguous error) {
	if t.split(row) != nil {
		t.cells = nil
	}
	exact, loose := map[string][]int{}, map[string][]int{}
	for i, cell := range t.cells {
		name := string(bytes.TrimSpace(cell))
		exact[name], loose[looseName(name)] = append(exact[name], i), append(loose[looseName(name)], i)
	}
	t.places = t.places[:0]
	var optional []string
	for _, column := range columns {
		places := exact[column.Name]
		if places == nil {
			places = loose[looseName(column.Name)]
		}
		switch {
		case len(places) > 1:
			ambiguous = fmt.Errorf("columns %d and %d of the header, %s and %s, could both be %q: rename one, or give the field a tag with the exact name",
				places[0]+1, places[1]+1, quote(t.cells[places[0]]), quote(t.cells[places[1]]), column.Name)
			fallthrough
		case len(places) == 1:
			t.places, c.found = append(t.places, places[0]), c.found+1
		case column.Optional:
			t.places, optional = append(t.places, -1), append(optional, strconv.Quote(column.Name))
		default:
			c.missing = append(c.missing, strconv.Quote(column.Name))
		}
	}
	if c.found == 0 {
		c.missing = append(c.missing, optional...)
	}
	if c.missing != nil {
		return c, nil
	}
	return c, ambiguous
}

// adopt makes the row that was just matched the header.
func (t *table) adopt(row []byte) {
	t.header, t.width, t.widest = bytes.Clone(row), filled(t.cells), len(t.cells)
	t.padded = t.width > 1 && !slices.ContainsFunc(t.cells[1:t.width], func(cell []byte) bool { return !bytes.HasPrefix(cell, []byte{' '}) })
}

// looseName is the same for "Order ID", "order_id" and "OrderID".
func looseName(name string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-.\ufeff", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name), name)
}

func separatorName(c byte) string {
	return cmp.Or(map[byte]string{',': "commas", ';': "semicolons", '\t': "tabs"}[c], strconv.QuoteRune(rune(c)))
}
