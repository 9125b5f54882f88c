package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// maxKnownKeys bounds what is remembered of objects whose keys are data.
const maxKnownKeys = 1024

// An object finds the job's columns in JSON objects.
type object struct {
	root  *member
	found []found // for each column, in the current line
}

// A member is a column, or an object with columns in it.
type member struct {
	column       int // or -1
	exact, loose map[string]*member
	known        map[string]match // by the text of a key
}

type match struct {
	*member
	exact bool
}

type found struct {
	key, text []byte
	exact     bool
	rival     []byte // a key that fits as well as key does
}

func newObject(columns abi.Schema) *object {
	o := &object{root: &member{column: -1}, found: make([]found, len(columns))}
	for i, column := range columns {
		at := o.root
		for name := range strings.SplitSeq(column.Name, ".") {
			at = at.child(name)
		}
		at.column = i
		o.root.child(column.Name).column = i // a key may have the dots in it
	}
	return o
}

func (m *member) child(name string) *member {
	if m.exact == nil {
		m.exact, m.loose, m.known = map[string]*member{}, map[string]*member{}, map[string]match{}
	}
	if m.exact[name] == nil {
		m.exact[name] = &member{column: -1}
		m.loose[looseName(name)] = m.exact[name]
	}
	return m.exact[name]
}

func (m *member) find(key []byte) match {
	child, ok := m.known[string(key)]
	if ok {
		return child
	}
	name := string(unquoteJSON(key))
	child.member, child.exact = m.exact[name]
	if !child.exact {
		child.member = m.loose[looseName(name)]
	}
	if len(m.known) < maxKnownKeys && len(key) <= abi.MaxNameBytes {
		m.known[string(key)] = child
	}
	return child
}

func (r *Reader) nextObject() (text, value []byte, _ error) {
	end, err := r.lineEnd(0)
	if err != nil {
		return nil, nil, err
	}
	text = withoutCR(r.unread[:end])
	r.skipLine(end)
	line := bytes.TrimSpace(bytes.TrimPrefix(text, []byte(byteOrderMark))) // files may have been joined
	switch {
	case len(line) == 0:
		r.Passed.Blanks++
		return nil, nil, errNoRecord
	case line[0] == '[' || string(line) == "{":
		return text, nil, problem("the line is not one whole object, so the file may be JSON and not JSON Lines: convert it with jq -c '.[]' or jq -c .")
	case !json.Valid(line):
		return text, nil, problemf("the line is not JSON: %v", json.Unmarshal(line, new(json.RawMessage)))
	case line[0] != '{':
		return text, nil, problemf("the line is %s, and not an object", quote(line))
	}
	if r.object == nil {
		r.object = newObject(r.Source.Columns)
	}
	clear(r.object.found)
	if err := r.object.walk(r.object.root, line); err != nil {
		return text, nil, err
	}
	r.value = r.value[:0]
	for i, column := range r.Source.Columns {
		f := r.object.found[i]
		if f.rival != nil {
			return text, nil, problemf("the members %.80s and %.80s could both be %q", f.key, f.rival, column.Name)
		}
		if r.value, err = appendJSON(r.value, column, f.text, i == len(r.Source.Columns)-1); err != nil {
			return text, nil, problemf("the member %q %v", column.Name, err)
		}
	}
	return text, r.value, nil
}

// walk notes the columns in an object, which must be valid JSON.
func (o *object) walk(in *member, text []byte) error {
	for text = skipPunctuation(text[1:]); text[0] != '}'; {
		var key, value []byte
		key, text = cutValue(text)
		value, text = cutValue(text)
		switch m := in.find(key); {
		case m.member == nil:
		case m.column >= 0:
			if f := &o.found[m.column]; f.key == nil || m.exact && !f.exact {
				*f = found{key: key, text: value, exact: m.exact}
			} else if m.exact == f.exact {
				f.rival = key
			}
		case value[0] == '{':
			if err := o.walk(m.member, value); err != nil {
				return err
			}
		case value[0] != 'n':
			return problemf("the member %.80s holds %s, which is not an object", key, quote(value))
		}
	}
	return nil
}

func skipPunctuation(text []byte) []byte {
	for text[0] <= ' ' || text[0] == ',' || text[0] == ':' {
		text = text[1:]
	}
	return text
}

// cutValue takes a key or a value off the inside of a valid object.
func cutValue(text []byte) (value, rest []byte) {
	for i, depth := 0, 0; ; i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c <= ' ' || c == ',' || c == ':' || c == '}'):
			return text[:i], skipPunctuation(text[i:])
		}
	}
}

func unquoteJSON(text []byte) []byte {
	var s string
	if bytes.IndexByte(text, '\\') < 0 || json.Unmarshal(text, &s) != nil {
		return text[1 : len(text)-1]
	}
	return []byte(s)
}

// appendJSON encodes a value as a column's kind. Numbers and booleans may be in
// quotes, and may be read as strings.
func appendJSON(dst []byte, column abi.Field, text []byte, last bool) ([]byte, error) {
	switch absent := len(text) == 0 || text[0] == 'n'; {
	case absent && column.Kind > abi.Bool && !column.Optional:
		return dst, errors.New("is missing or null: to read that as zero, tag its field `json:\",optional\"`")
	case absent:
		return appendZero(dst, column.Kind, last), nil
	case column.Kind == abi.Bytes:
		return appendText(dst, text, last), nil
	case text[0] == '{' || text[0] == '[':
		return dst, errors.New("holds " + quote(text) + ", which needs a field that is a struct or a json.RawMessage")
	case text[0] == '"':
		text = unquoteJSON(text)
	}
	switch column.Kind {
	case abi.String:
		return appendText(dst, text, last), nil
	case abi.Bool:
		return appendBool(dst, text)
	}
	return appendNumber(dst, column, text)
}
