// Package output writes a job's results and commits them.
package output

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A RecordError is a record that the format cannot hold, which a retry would
// meet again.
type RecordError struct{ error }

var errMalformed = RecordError{errors.New("the job wrote a record that does not have the types in its plan")}

// TSV writes records as lines of tab-separated fields.
type TSV struct {
	w          io.Writer
	key, value abi.Schema
	text       []byte

	Records, Bytes int64 // written so far
}

// NewTSV returns a writer for records of the given schemas.
func NewTSV(w io.Writer, key, value abi.Schema) *TSV { return &TSV{w: w, key: key, value: value} }

// Add writes a batch of records.
func (t *TSV) Add(batch []byte) error {
	for len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok {
			return errMalformed
		}
		if err := t.appendLine(key, value); err != nil {
			return err
		}
		t.Records++
		if batch = rest; len(t.text) >= abi.BatchSize {
			if err := t.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush writes what Add has buffered.
func (t *TSV) Flush() error {
	n, err := t.w.Write(t.text)
	t.text, t.Bytes = t.text[:0], t.Bytes+int64(n)
	if err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

func (t *TSV) appendLine(key, value []byte) error {
	start := len(t.text)
	if err := t.appendFields("key", t.key, key, false); err != nil {
		return err
	}
	if err := t.appendFields("value", t.value, value, true); err != nil {
		return err
	}
	t.text = append(t.text[:max(start, len(t.text)-len("\t"))], '\n')
	return nil
}

// appendFields adds each field and a tab after it.
func (t *TSV) appendFields(role string, schema abi.Schema, data []byte, endsLine bool) error {
	for i, field := range schema {
		last := i == len(schema)-1
		text, bits, rest, ok := field.Kind.Cut(data, last)
		if !ok {
			return errMalformed
		}
		for _, c := range text {
			if c <= '\r' && (c == '\n' || c == '\r' || c == '\t' && (!last || !endsLine)) {
				return separatorError(role, field, text, c)
			}
		}
		t.text, data = append(appendField(t.text, field.Kind, text, bits), '\t'), rest
	}
	if len(data) > 0 {
		return errMalformed
	}
	return nil
}

func separatorError(role string, field abi.Field, text []byte, separator byte) error {
	what := "a line break"
	if separator == '\t' {
		what = "a tab"
	}
	if field.Name != "" {
		role += "'s field " + field.Name
	}
	return RecordError{fmt.Errorf("the %s %s holds %s, which TSV cannot: replace it, or encode the field as CSV or JSON Lines would, with strconv.Quote or encoding/json",
		role, quote(text), what)}
}

func appendField(dst []byte, kind abi.Kind, text []byte, bits uint64) []byte {
	switch kind {
	case abi.Bool:
		return strconv.AppendBool(dst, bits != 0)
	case abi.Uint:
		return strconv.AppendUint(dst, bits, 10)
	case abi.Int:
		return strconv.AppendInt(dst, int64(bits^abi.SignBit), 10)
	case abi.Float64:
		return appendFloat(dst, abi.FloatFromBits(bits), 64)
	case abi.Float32:
		return appendFloat(dst, abi.FloatFromBits(bits), 32)
	}
	return append(dst, text...)
}

// appendFloat writes the shortest digits that read back as f. Like JSON, it
// keeps exponents for the very large and the very small.
func appendFloat(dst []byte, f float64, size int) []byte {
	format := byte('f')
	if abs := max(f, -f); abs >= 1e21 || abs < 1e-6 && abs != 0 {
		format = 'e'
	}
	return strconv.AppendFloat(dst, f, format, -1, size)
}

// Describe renders an encoded key for a message, as far as it is well formed.
func Describe(schema abi.Schema, data []byte) string {
	var fields []string
	for i, field := range schema {
		text, bits, rest, ok := field.Kind.Cut(data, i == len(schema)-1)
		if !ok {
			fields = append(fields, "...")
			break
		}
		if data = rest; field.Kind == abi.String || field.Kind == abi.Bytes {
			fields = append(fields, quote(text))
		} else {
			fields = append(fields, string(appendField(nil, field.Kind, nil, bits)))
		}
	}
	if len(schema) == 1 {
		return fields[0]
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func quote(text []byte) string {
	const shown = 80
	if len(text) > shown {
		return strconv.Quote(string(text[:shown])) + "..."
	}
	return strconv.Quote(string(text))
}
