package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// memberProbe is how far into a file some member has to match a field.
const memberProbe = 16 << 20

// An object finds the job's columns in JSON objects.
type object struct {
	root    *member
	columns []jsonColumn

	// These describe the current line.
	found     []found // for each column
	unmatched []byte  // a key that is no field's
}

type jsonColumn struct {
	abi.Field
	mayLack bool // a number that is missing reads as zero
	quoted  bool // its value lies within a string
}

type found struct {
	key, text []byte
	like      likeness
	rival     []byte // a key that fits as well as key does
}

func newObject(fields abi.Schema) (*object, error) {
	root, err := newMembers(fields)
	if err != nil {
		return nil, err
	}
	o := &object{root: root, found: make([]found, len(fields))}
	for i, field := range fields {
		path := pathOf(field)
		omitted := slices.ContainsFunc(path, func(m abi.Member) bool { return m.Omit })
		o.columns = append(o.columns, jsonColumn{field, field.Optional || omitted, path[len(path)-1].Quoted})
		if len(path) > 1 { // a flattened file has the key "user.name" for a nested field
			flat := abi.Member{Name: field.Name, Tagged: isTagged(field)}
			root.children = append(root.children, &member{Member: flat, field: i})
		}
	}
	root.index()
	return o, nil
}

// startObjects moves from the start of the text to the section's first line.
func (r *Reader) startObjects() (err error) {
	if r.object == nil {
		if r.object, err = newObject(r.Source.Columns); err != nil {
			return &DataError{r.section.Path, err.Error()}
		}
	}
	needsMatch := slices.ContainsFunc(r.Source.Columns, func(f abi.Field) bool { return !f.Optional })
	if needsMatch && r.section.Start == 0 {
		if err := r.checkAnyMatch(); err != nil {
			return err
		}
		if err := r.rewind(); err != nil {
			return err
		}
	}
	return r.startLines()
}

// checkAnyMatch refuses a file that has members, but none for any field. One
// such line proves nothing, so this reads on until a line has a field, if need
// be past the end of the section.
func (r *Reader) checkAnyMatch() error {
	o := r.object
	var unmatched string
	for !r.atEnd() && r.offset < memberProbe {
		line, err := r.takeLine()
		if err != nil {
			return err
		}
		if o.parse(line) != nil {
			continue // it is reported when it is read as a record
		}
		if slices.ContainsFunc(o.found, func(f found) bool { return f.key != nil }) {
			return nil
		}
		if unmatched == "" && o.unmatched != nil {
			unmatched = quote(unquoteJSON(o.unmatched))
		}
	}
	if unmatched == "" {
		return nil
	}
	return &DataError{r.section.Path, fmt.Sprintf("no member matches any field: the file has members such as %s, "+
		"and the job reads %q; tag each field with `json:\"its name\"`, or all with `json:\",optional\"`", unmatched, o.columns[0].Name)}
}

func (r *Reader) nextObject() (line, value []byte, err error) {
	line, err = r.takeLine()
	if err != nil {
		return nil, nil, err
	}
	o := r.object
	if err := o.parse(line); err != nil {
		if errors.Is(err, errNoRecord) {
			r.Passed.Blanks++
		}
		return line, nil, err
	}
	r.value = r.value[:0]
	for i, f := range o.found {
		column := &o.columns[i]
		if f.rival != nil {
			return line, nil, malformedf("the members %.80s and %.80s could both be %q", f.key, f.rival, column.Name)
		}
		if r.value, err = column.append(r.value, f.text, i == len(o.found)-1); err != nil {
			return line, nil, malformedf("the member %q %v", column.Name, err)
		}
	}
	return line, r.value, nil
}

// parse finds the columns in a line.
func (o *object) parse(line []byte) error {
	line, _ = cutByteOrderMark(line)
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return errNoRecord
	}
	if line[0] == '[' || string(line) == "{" {
		return malformed("the line is not one whole object, so the file may be JSON and not JSON Lines: " +
			"convert it with jq -c '.[]' or jq -c .")
	}
	if err := checkJSON(line); err != nil {
		return malformedf("the line is not JSON: %v", err)
	}
	if line[0] != '{' {
		return malformedf("the line is %s, and not an object", quote(line))
	}
	clear(o.found)
	o.unmatched = nil
	return o.walk(match{o.root, identical}, line)
}

// walk notes the columns in an object, which must be valid JSON.
func (o *object) walk(in match, text []byte) error {
	for text = skipPunctuation(text[1:]); text[0] != '}'; {
		var key, value []byte
		key, text = cutValue(text)
		value, text = cutValue(text)
		m := in.find(key)
		m.like = min(m.like, in.like) // a path matches as closely as its worst part
		switch {
		case m.member == nil:
			o.unmatched = key
		case m.field != noField:
			if f := &o.found[m.field]; f.key == nil || m.like > f.like {
				*f = found{key: key, text: value, like: m.like}
			} else if m.like == f.like {
				f.rival = key
			}
		case value[0] == '{':
			if err := o.walk(m, value); err != nil {
				return err
			}
		case string(value) != "null":
			return malformedf("the member %.80s holds %s, which is not an object", key, quote(value))
		}
	}
	return nil
}

// append encodes a JSON value, or its lack, as the column's kind. Numbers and
// booleans may be in quotes, and may be read as strings. The error is a sentence
// that lacks only its subject, the member.
func (c *jsonColumn) append(dst, text []byte, last bool) (_ []byte, err error) {
	const advice = "to read that as zero, tag its field `json:\",optional\"`"
	absent, isNumber := len(text) == 0 || string(text) == "null", !isText(c.Kind) && c.Kind != abi.Bool
	switch {
	case absent && isNumber && !c.mayLack:
		return dst, errors.New("is missing or null: " + advice)
	case absent:
		return appendZero(dst, c.Kind, last), nil
	case c.Kind == abi.Bytes:
		return appendText(dst, text, last), nil
	case text[0] == '{' || text[0] == '[':
		return dst, holds(text, errors.New("needs a field that is a struct or a json.RawMessage"))
	case text[0] == '"':
		text = unquoteJSON(text)
	}
	if c.Kind == abi.String && c.quoted {
		if !isJSONString(text) {
			return dst, holds(text, errors.New(`lacks the second pair of quotes that the tag's option "string" stands for`))
		}
		text = unquoteJSON(text)
	}
	if c.Kind == abi.String {
		return appendText(dst, text, last), nil
	}
	text = bytes.TrimSpace(text)
	switch missing := isMissing(text, c.Kind); {
	case missing && c.mayLack:
		return appendZero(dst, c.Kind, last), nil
	case missing:
		err = errors.New("stands for no value: " + advice)
	case isNumber:
		dst, err = appendNumber(dst, &c.Field, text)
	default:
		dst, err = appendBool(dst, text)
	}
	return dst, holds(text, err)
}

func isJSONString(text []byte) bool {
	return json.Valid(text) && text[0] == '"' && text[len(text)-1] == '"'
}
