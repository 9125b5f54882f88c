package format

import (
	"bytes"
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
	columns []*jsonColumn

	// These describe the current line.
	found     []found // for each column
	unmatched []byte  // a key that is no field's
}

type found struct {
	key, text []byte
	like      likeness
	rival     []byte // a key that fits as well as key does
	flattened []byte // an object of the members such as "from.city" that belong to a Struct
}

func (f *found) addFlattened(key, value []byte) {
	if string(value) == "null" {
		return
	}
	if len(f.flattened) == 0 {
		f.flattened = []byte{'{'}
	} else {
		f.flattened[len(f.flattened)-1] = ','
	}
	f.flattened = append(append(append(append(f.flattened, key...), ':'), value...), '}')
}

func newObject(fields abi.Schema, times *abi.TimeDialect) (*object, error) {
	root, err := newMembers(fields)
	if err != nil {
		return nil, err
	}
	o := &object{root: root, found: make([]found, len(fields))}
	for i, field := range fields {
		column, err := newJSONColumn(field, times)
		if err != nil {
			return nil, err
		}
		o.columns = append(o.columns, column)
		if len(field.Members()) > 1 { // a flattened file has the key "user.name" for a nested field
			flat := abi.Member{Name: field.Name, Tagged: isTagged(field)}
			root.children = append(root.children, &member{Member: flat, field: i, isStruct: field.Kind == abi.Struct})
		}
	}
	root.index()
	return o, nil
}

// startObjects moves from the start of the text to the section's first line.
func (r *Reader) startObjects() (err error) {
	if r.object == nil {
		if r.object, err = newObject(r.Source.Columns, &r.Source.Dialect.Times); err != nil {
			return &DataError{r.section.Path, err.Error()}
		}
	}
	needsMatch := false
	for i, column := range r.object.columns {
		needsMatch = needsMatch || !column.Optional && r.folders[i] == nil
		column.inFolder, column.folderError = nil, nil
		if r.folders[i] != nil {
			column.inFolder, column.folderError = r.folders[i].encode(i == len(r.folders)-1)
		}
	}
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
		if slices.ContainsFunc(o.found, func(f found) bool { return f.key != nil || f.flattened != nil }) {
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

func (r *Reader) nextObject(dst []byte) (line, _ []byte, err error) {
	line, err = r.takeLine()
	if err != nil {
		return nil, dst, err
	}
	if err := r.object.parse(line); err != nil {
		if errors.Is(err, errNoRecord) {
			r.Passed.Blanks++
		}
		return line, dst, err
	}
	dst, err = r.object.appendColumns(dst, true, r.columnStarts)
	return line, dst, err
}

// appendColumns encodes what has been found. It sets starts[i] to where column i starts in dst, unless starts is empty.
func (o *object) appendColumns(dst []byte, last bool, starts []int) (_ []byte, err error) {
	for i, column := range o.columns {
		if i < len(starts) {
			starts[i] = len(dst)
		}
		switch f := &o.found[i]; {
		case f.rival != nil:
			return dst, malformedf("the members %.80s and %.80s could both be %q", f.key, f.rival, column.Name)
		case f.key == nil && column.folderError != nil:
			return dst, column.folderError
		case f.key == nil && column.inFolder != nil:
			dst = append(dst, column.inFolder...)
		default:
			text := f.text
			if f.flattened != nil && (f.key == nil || string(text) == "null") {
				text = f.flattened
			}
			if dst, err = column.append(dst, text, last && i == len(o.columns)-1); err != nil {
				return dst, malformedf("the member %q %v", column.Name, err)
			}
		}
	}
	return dst, nil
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
	var problem error
	if line[0] != '{' {
		problem = malformedf("the line is %s, and not an object", quote(line))
	} else {
		problem = o.find(line)
	}
	if problem == nil {
		return nil
	}
	if err := checkJSON(line); err != nil {
		return malformedf("the line is not JSON: %v", err)
	}
	return problem
}

// find looks for the columns in a text that starts with a brace.
func (o *object) find(text []byte) error {
	clear(o.found)
	o.unmatched = nil
	return o.walk(match{member: o.root, like: identical}, text)
}

// walk notes the columns in an object.
func (o *object) walk(in match, text []byte) error {
	members := items{text: text}
	for position := 0; members.next(); position++ {
		key, value := members.key, members.value
		m := in.findAt(position, key)
		m.like = min(m.like, in.like) // a path matches as closely as its worst part
		switch {
		case m.member == nil:
			o.unmatched = key
		case m.inner != nil:
			o.found[m.field].addFlattened(m.inner, value)
		case m.field != noField:
			if f := &o.found[m.field]; f.key == nil || m.like > f.like {
				f.key, f.text, f.like, f.rival = key, value, m.like, nil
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
	if members.at != len(text) {
		return malformed("the line is not JSON")
	}
	return nil
}
