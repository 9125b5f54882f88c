package format

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// startTable finds the columns that have cells, and writes their names if it is to.
func (w *Writer) startTable(withHeader bool) error {
	var names []string
	var add func(c *column, name string)
	add = func(c *column, name string) {
		if c.Kind != abi.Struct {
			w.cells, names = append(w.cells, c), append(names, name)
			return
		}
		for i := range c.parts {
			add(&c.parts[i], joinNames(name, c.parts[i].Name))
		}
	}
	for i, field := range w.namedFields() {
		add(&w.columns[i], field.Name)
	}
	separator := byte(',')
	if w.format == abi.TSV {
		separator = '\t'
	}
	for i, name := range names {
		w.names.add([]byte(name))
		if !withHeader {
			continue
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("two fields are called %q: give one another name with a tag", name)
		}
		if i == len(names)-1 {
			separator = '\n'
		}
		w.text = append(appendCSV(w.text, []byte(name)), separator)
	}
	return nil
}

// appendCell writes a value that is not text. Null is nothing, and a List or a Map is JSON.
func (c *column) appendCell(dst []byte) ([]byte, error) {
	switch {
	case c.null:
		return dst, nil
	case c.Kind.IsNested():
		return c.appendItems(dst)
	}
	return c.appendTo(dst, &c.Field), nil
}

// couldPassForNull reports whether the column is a string that needs quotation marks if it is empty.
func (c *column) couldPassForNull() bool { return c.mayBeNull && !c.null && c.Kind == abi.String }

func (w *Writer) appendTSVRow(dst []byte) (_ []byte, err error) {
	const advice = ", which TSV cannot: write CSV or JSON Lines, with mr.WriteCSV or mr.WriteJSONLines"
	for i, c := range w.cells {
		if i > 0 {
			dst = append(dst, '\t')
		}
		if !c.isText() {
			if dst, err = c.appendCell(dst); err != nil {
				return dst, err
			}
			continue
		}
		mayHoldTabs := i == len(w.cells)-1 && w.lastHoldsTabs
		for _, b := range c.text {
			switch {
			case b > '\r':
			case b == '\n' || b == '\r':
				return dst, c.refuse("holds a line break" + advice)
			case b == '\t' && !mayHoldTabs:
				return dst, c.refuse("holds a tab" + advice)
			}
		}
		dst = append(dst, c.text...)
		if c.couldPassForNull() && needsAddedQuotes(c.text) {
			dst = append(dst, `""`...)
		}
	}
	return dst, nil
}

// appendCSVRow quotes a cell of a row that a reader would otherwise take for a blank one, or for a header.
func (w *Writer) appendCSVRow(dst []byte) (_ []byte, err error) {
	start, firstEnd := len(dst), len(dst)
	onlyNames := true
	for i, c := range w.cells {
		if i > 0 {
			dst = append(dst, ',')
		}
		text, cell := c.text, len(dst)
		switch {
		case len(text) == 0 && c.couldPassForNull():
			dst = append(dst, `""`...)
		case c.isText():
			dst = appendCSV(dst, text)
		default:
			if dst, err = c.appendCell(dst); err != nil {
				return dst, err
			}
			text = dst[cell:]
			if c.Kind.IsNested() {
				w.json = append(w.json[:0], text...)
				text, dst = w.json, appendCSV(dst[:cell], w.json)
			}
		}
		onlyNames = onlyNames && w.names.has(text)
		if i == 0 {
			firstEnd = len(dst)
		}
	}
	if onlyCommas := len(dst)-start < len(w.cells); onlyCommas {
		// If every cell is null, so is every field that a reader takes them for, and then it keeps the row.
		if i := slices.IndexFunc(w.cells, func(c *column) bool { return !c.mayBeNull }); i >= 0 {
			dst = slices.Insert(dst, start+i, '"', '"')
		}
	} else if onlyNames && !bytes.HasPrefix(dst[start:], []byte{'"'}) {
		dst = slices.Insert(slices.Insert(dst, firstEnd, '"'), start, '"')
	}
	return dst, nil
}

// appendCSV writes a cell, in quotation marks if a reader would otherwise cut or trim it.
func appendCSV(dst, text []byte) []byte {
	if !needsQuotes(text) {
		return append(dst, text...)
	}
	for dst = append(dst, '"'); ; dst = append(dst, '"') {
		before, after, found := bytes.Cut(text, []byte{'"'})
		dst, text = append(append(dst, before...), '"'), after
		if !found {
			return dst
		}
	}
}

var endsCell = [256]bool{',': true, '"': true, '\r': true, '\n': true}

func needsQuotes(text []byte) bool {
	for _, c := range text {
		if endsCell[c] {
			return true
		}
	}
	isPlain := func(c byte) bool { return ' ' < c && c < utf8.RuneSelf }
	if len(text) == 0 || isPlain(text[0]) && isPlain(text[len(text)-1]) {
		return false
	}
	return len(bytes.TrimSpace(text)) < len(text) || bytes.HasPrefix(text, []byte(byteOrderMark))
}
