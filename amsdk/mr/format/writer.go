package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A RecordError is a record that the format cannot hold, which a retry would
// meet again.
type RecordError struct{ error }

var errNotAsPlanned = RecordError{errors.New("the job wrote a record that does not have the types in its plan")}

// A Writer writes records in the format of a sink.
type Writer struct {
	to      io.Writer
	format  abi.Format
	columns []column
	keys    int     // how many of the columns are the key's
	copies  bool    // a key and a value are written just as they are encoded
	header  []byte  // of CSV or TSV, without its line break
	names   nameSet // in the header
	root    *member // of JSON
	text    []byte  // not yet written

	Records int64 // written so far
}

// A column is a field of the output, with its value in the current record.
type column struct {
	abi.Field
	role string // "key" or "value"
	last bool   // of its key or value

	text []byte // of a string
	bits uint64 // of any other kind
}

func (c *column) name() string { return cmp.Or(c.Name, c.role) }

func (c *column) appendTo(dst []byte) []byte { return appendField(dst, c.Kind, c.text, c.bits) }

// refuse returns the error for a value that the format cannot hold.
func (c *column) refuse(problem string) error {
	what := c.role
	if c.Name != "" {
		what += "'s field " + c.Name
	}
	return RecordError{fmt.Errorf("the %s %s %s", what, quote(c.appendTo(nil)), problem)}
}

// NewWriter returns a writer for the records of a stage that writes files.
func NewWriter(to io.Writer, stage abi.Stage) (*Writer, error) {
	w := &Writer{to: to, format: stage.Sink.Format, keys: len(stage.Key)}
	w.addColumns(stage.Key, "key")
	w.addColumns(stage.Value, "value")
	var err error
	switch w.format {
	case abi.Raw:
		w.copies = !slices.ContainsFunc(w.columns, func(c column) bool { return !c.last || !isText(c.Kind) })
	case abi.JSONLines:
		w.root, err = newMembers(w.namedFields())
	default:
		err = w.startTable(stage.Sink.Header)
	}
	if err != nil {
		return nil, RecordError{fmt.Errorf("in the output, %w", err)}
	}
	return w, nil
}

func (w *Writer) addColumns(schema abi.Schema, role string) {
	for i, field := range schema {
		w.columns = append(w.columns, column{Field: field, role: role, last: i == len(schema)-1})
	}
}

func (w *Writer) namedFields() (fields abi.Schema) {
	for _, c := range w.columns {
		c.Name = c.name()
		fields = append(fields, c.Field)
	}
	return fields
}

func (w *Writer) startTable(withHeader bool) error {
	separator := byte(',')
	if w.format == abi.TSV {
		separator = '\t'
	}
	named := map[string]bool{}
	for i, field := range w.namedFields() {
		if withHeader && named[field.Name] {
			return fmt.Errorf("two fields are called %q: give one another name with a tag", field.Name)
		}
		named[field.Name] = true
		w.names.add([]byte(field.Name))
		if i > 0 {
			w.header = append(w.header, separator)
		}
		w.header = appendCSV(w.header, []byte(field.Name))
	}
	if withHeader {
		w.text = append(append(w.text, w.header...), '\n')
	}
	return nil
}

// Add writes a batch of records, which may come from anyone.
func (w *Writer) Add(batch []byte) error {
	for len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok {
			return errNotAsPlanned
		}
		if w.copies {
			w.text = append(w.text, batch[abi.HeaderSize:len(batch)-len(rest)]...)
		} else if err := w.appendRecord(key, value); err != nil {
			return err
		}
		w.Records++
		batch = rest
		if len(w.text) >= abi.BatchSize {
			if err := w.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush writes what Add has buffered.
func (w *Writer) Flush() error {
	_, err := w.to.Write(w.text)
	w.text = w.text[:0]
	if err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

func (w *Writer) appendRecord(key, value []byte) (err error) {
	if !decodeColumns(w.columns[:w.keys], key) || !decodeColumns(w.columns[w.keys:], value) {
		return errNotAsPlanned
	}
	switch w.format {
	case abi.TSV:
		err = w.appendTSVRow()
	case abi.CSV:
		w.appendCSVRow()
	case abi.JSONLines:
		err = w.appendObject(w.root)
	default:
		for i := range w.columns {
			w.text = w.columns[i].appendTo(w.text)
		}
		return nil
	}
	w.text = append(w.text, '\n')
	return err
}

// decodeColumns sets the columns' values, and reports whether data held just those.
func decodeColumns(columns []column, data []byte) bool {
	for i := range columns {
		c, ok := &columns[i], false
		c.text, c.bits, data, ok = c.Kind.Cut(data, c.last)
		if !ok {
			return false
		}
	}
	return len(data) == 0
}

func (w *Writer) appendTSVRow() error {
	const advice = ", which TSV cannot: write CSV or JSON Lines, with mr.WriteCSV or mr.WriteJSONLines"
	for i := range w.columns {
		c := &w.columns[i]
		mayHoldTabs := c.last && c.role == "value"
		for _, b := range c.text {
			switch {
			case b > '\r':
			case b == '\n' || b == '\r':
				return c.refuse("holds a line break" + advice)
			case b == '\t' && !mayHoldTabs:
				return c.refuse("holds a tab" + advice)
			}
		}
		if i > 0 {
			w.text = append(w.text, '\t')
		}
		w.text = c.appendTo(w.text)
	}
	return nil
}

// appendCSVRow quotes the first cell of a row that a reader would otherwise
// take for a blank one, or for a header.
func (w *Writer) appendCSVRow() {
	start, firstEnd := len(w.text), len(w.text)
	onlyNames := true
	for i := range w.columns {
		c := &w.columns[i]
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if isText(c.Kind) {
			w.text = appendCSV(w.text, c.text)
			onlyNames = onlyNames && w.names.has(c.text)
		} else {
			cell := len(w.text)
			w.text = c.appendTo(w.text)
			onlyNames = onlyNames && w.names.has(w.text[cell:])
		}
		if i == 0 {
			firstEnd = len(w.text)
		}
	}
	row := w.text[start:]
	onlyCommas := len(row) < len(w.columns)
	if onlyCommas || onlyNames && !bytes.HasPrefix(row, []byte{'"'}) {
		w.text = slices.Insert(slices.Insert(w.text, firstEnd, '"'), start, '"')
	}
}

// appendCSV writes a cell, in quotation marks if a reader would otherwise cut or trim it.
func appendCSV(dst, text []byte) []byte {
	isPadded := len(bytes.TrimSpace(text)) < len(text) || bytes.HasPrefix(text, []byte(byteOrderMark))
	if !isPadded && !bytes.ContainsAny(text, ",\"\r\n") {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	dst = append(dst, bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...)
	return append(dst, '"')
}
