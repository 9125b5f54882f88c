package format

import (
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

// NewRecordError is for the writers of other packages.
func NewRecordError(err error) error { return RecordError{err} }

var errNotAsPlanned = RecordError{errors.New("the job wrote a record that does not have the types in its plan")}

// A Writer writes records in the format of a sink.
type Writer struct {
	to      io.Writer
	format  abi.Format
	columns []column
	keys    int     // how many of the columns are the key's
	copies  bool    // a key and a value are written just as they are encoded
	root    *member // of JSON
	text    []byte  // not yet written

	// These are for CSV and TSV.
	cells []*column // the columns, with its members in place of each Struct
	names nameSet   // of the cells
	// lastHoldsTabs is false in partition folders, where a reader could take a tab for a sign that the row has their columns.
	lastHoldsTabs bool
	json          []byte // of a cell, before it is quoted

	Records int64 // written so far
}

// NewWriter returns a writer for the records of a stage that writes files.
func NewWriter(to io.Writer, stage abi.Stage) (*Writer, error) {
	keys, keyErr := newColumns(stage.Key, &column{what: "key", last: true}, "'s field ")
	values, valueErr := newColumns(stage.Value, &column{what: "value", last: true}, "'s field ")
	w := &Writer{to: to, format: stage.Sink.Format, columns: slices.Concat(keys, values), keys: len(keys)}
	err := cmp.Or(keyErr, valueErr)
	switch {
	case err != nil:
	case w.format == abi.Raw:
		w.copies = !slices.ContainsFunc(w.columns, func(c column) bool { return !c.last || !c.Kind.IsText() || c.Nullable })
	case w.format == abi.JSONLines:
		w.root, err = newMembers(w.namedFields())
	default:
		w.lastHoldsTabs = len(values) > 0 && !stage.Sink.InFolders
		err = w.startTable(stage.Sink.Header)
	}
	if err != nil {
		return nil, RecordError{fmt.Errorf("in the output, %w", err)}
	}
	return w, nil
}

// namedFields calls a field without a name "key" or "value".
func (w *Writer) namedFields() (fields abi.Schema) {
	for _, c := range w.columns {
		c.Name = cmp.Or(c.Name, c.what)
		fields = append(fields, c.Field)
	}
	return fields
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
	afterKey, hasKey := decodeColumns(w.columns[:w.keys], key)
	afterValue, hasValue := decodeColumns(w.columns[w.keys:], value)
	if !hasKey || !hasValue || len(afterKey)+len(afterValue) > 0 {
		return errNotAsPlanned
	}
	switch w.format {
	case abi.TSV:
		w.text, err = w.appendTSVRow(w.text)
	case abi.CSV:
		w.text, err = w.appendCSVRow(w.text)
	case abi.JSONLines:
		w.text, err = w.root.appendObject(w.text, w.columns)
	default:
		for i := range w.columns {
			if c := &w.columns[i]; c.Kind.IsText() {
				w.text = append(w.text, c.text...)
			} else if !c.null {
				w.text = c.appendTo(w.text, &c.Field)
			}
		}
		return nil
	}
	w.text = append(w.text, '\n')
	return err
}
