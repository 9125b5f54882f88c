package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A RecordError is a record that the format cannot hold, which a retry would
// meet again.
type RecordError struct{ error }

var errMalformed = RecordError{errors.New("the job wrote a record that does not have the types in its plan")}

// A Writer writes records in the format of a sink.
type Writer struct {
	to      io.Writer
	format  abi.Format
	columns []column
	keys    int    // how many of the columns are the key's
	ending  string // follows each record
	// verbatim means that a key and a value are written just as they are encoded.
	verbatim bool
	text     []byte

	Records int64 // written so far
}

type column struct {
	abi.Field
	role   string // "key" or "value"
	last   bool   // of its key or value
	before string // what is written before it
}

func (c column) name() string { return cmp.Or(c.Name, c.role) }

// NewWriter returns a writer for the records of a stage that writes files.
func NewWriter(to io.Writer, stage abi.Stage) (*Writer, error) {
	w := &Writer{to: to, format: stage.Sink.Format, keys: len(stage.Key)}
	separator := map[abi.Format]string{abi.TSV: "\t", abi.CSV: ","}[w.format]
	for i, field := range slices.Concat(stage.Key, stage.Value) {
		c := column{Field: field, role: "value", last: i == w.keys-1 || i == w.keys+len(stage.Value)-1}
		if i < w.keys {
			c.role = "key"
		}
		if i > 0 {
			c.before = separator
		}
		named := stage.Sink.Header || w.format == abi.JSONLines
		if named && slices.ContainsFunc(w.columns, func(other column) bool { return other.name() == c.name() }) {
			return nil, RecordError{fmt.Errorf("two fields of the output are called %q: give one another name with a tag", c.name())}
		}
		w.columns = append(w.columns, c)
	}
	if w.format != abi.Raw {
		w.ending = "\n"
	}
	w.verbatim = w.format == abi.Raw && !slices.ContainsFunc(w.columns, func(c column) bool { return !c.last || c.Kind > abi.Bytes })
	if w.format == abi.JSONLines {
		w.nest()
	} else if stage.Sink.Header {
		for _, c := range w.columns {
			w.text = appendCSV(append(w.text, c.before...), []byte(c.name()))
		}
		w.text = append(w.text, w.ending...)
	}
	return w, nil
}

// nest sets the punctuation that makes objects of the columns' dotted names.
func (w *Writer) nest() {
	var open []string
	for i := range w.columns {
		path, shared := strings.Split(w.columns[i].name(), "."), 0
		for shared < min(len(open), len(path)-1) && open[shared] == path[shared] {
			shared++
		}
		before := []byte("{")
		if i > 0 {
			before = []byte(strings.Repeat("}", len(open)-shared) + ",")
		}
		for _, name := range path[shared:] {
			before = append(appendJSONString(before, []byte(name)), ":{"...)
		}
		w.columns[i].before, open = string(before[:len(before)-1]), path[:len(path)-1]
	}
	w.ending = strings.Repeat("}", len(open)+1) + "\n"
	if len(w.columns) == 0 {
		w.ending = "{}\n"
	}
}

// Add writes a batch of records, which may come from anyone.
func (w *Writer) Add(batch []byte) error {
	for len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok {
			return errMalformed
		}
		if w.verbatim {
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

func (w *Writer) appendRecord(key, value []byte) error {
	start := len(w.text)
	if err := w.appendFields(w.columns[:w.keys], key); err != nil {
		return err
	}
	if err := w.appendFields(w.columns[w.keys:], value); err != nil {
		return err
	}
	if w.format == abi.CSV && len(w.text)-start < len(w.columns) { // only commas, which would read as a blank row
		w.text = append(w.text, `""`...)
	}
	w.text = append(w.text, w.ending...)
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

func (w *Writer) appendFields(columns []column, data []byte) error {
	for i := range columns {
		c := &columns[i]
		text, bits, rest, ok := c.Kind.Cut(data, c.last)
		if !ok {
			return errMalformed
		}
		w.text, data = append(w.text, c.before...), rest
		var problem string
		switch {
		case w.format == abi.JSONLines:
			w.text, problem = appendJSONField(w.text, c.Kind, text, bits)
		case w.format == abi.CSV && c.Kind <= abi.Bytes:
			w.text = appendCSV(w.text, text)
		case w.format == abi.TSV:
			problem = tsvProblem(text, c.last && c.role == "value")
			fallthrough
		default:
			w.text = appendField(w.text, c.Kind, text, bits)
		}
		if problem != "" {
			return c.refuse(appendField(nil, c.Kind, text, bits), problem)
		}
	}
	if len(data) > 0 {
		return errMalformed
	}
	return nil
}

func (c column) refuse(text []byte, problem string) error {
	what := c.role
	if c.Name != "" {
		what += "'s field " + c.Name
	}
	return RecordError{fmt.Errorf("the %s %s %s", what, quote(text), problem)}
}

func tsvProblem(text []byte, endsLine bool) string {
	const advice = ", which TSV cannot: write CSV or JSON Lines, with mr.WriteCSV or mr.WriteJSONLines"
	for _, c := range text {
		switch {
		case c > '\r':
		case c == '\n' || c == '\r':
			return "holds a line break" + advice
		case c == '\t' && !endsLine:
			return "holds a tab" + advice
		}
	}
	return ""
}

func appendCSV(dst, text []byte) []byte {
	if !bytes.ContainsAny(text, ",\"\r\n") && len(bytes.TrimSpace(text)) == len(text) {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...), '"')
}

func appendJSONField(dst []byte, kind abi.Kind, text []byte, bits uint64) (_ []byte, problem string) {
	switch f := abi.FloatFromBits(bits); {
	case !utf8.Valid(text):
		return dst, "is not UTF-8, which JSON must be: use strings.ToValidUTF8, or write CSV"
	case kind == abi.String:
		return appendJSONString(dst, text), ""
	case kind == abi.Bytes && len(text) == 0:
		return append(dst, "null"...), ""
	case kind == abi.Bytes:
		compact := bytes.NewBuffer(dst)
		if json.Compact(compact, text) != nil {
			return dst, "is not JSON text, which a []byte must hold in JSON Lines: make it a string"
		}
		return compact.Bytes(), ""
	case kind >= abi.Float64 && (math.IsNaN(f) || math.IsInf(f, 0)):
		return dst, "is a number that JSON cannot hold: leave it out, or write CSV"
	}
	return appendField(dst, kind, nil, bits), ""
}

func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c == '\t':
			dst = append(dst, `\t`...)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(dst, '"')
}
