package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A jsonColumn is a field at any depth, and the way to read it from JSON.
type jsonColumn struct {
	abi.Field
	mayLack bool // a value that is missing reads as zero
	quoted  bool // its value lies within a string
	times   *abi.TimeDialect
	object  *object     // of a Struct
	element *jsonColumn // of a List, or the value of a Map
	key     *abi.Field  // of a Map that is an object

	// These are what the current file's folders give a line that lacks the member.
	inFolder    []byte
	folderError error
}

func newJSONColumn(field abi.Field, times *abi.TimeDialect) (c *jsonColumn, err error) {
	path := field.Members()
	c = &jsonColumn{Field: field, times: times, quoted: path[len(path)-1].Quoted}
	c.mayLack = field.Optional || slices.ContainsFunc(path, func(m abi.Member) bool { return m.Omit })
	parts := slices.Clone(jsonParts(&field))
	for i := range parts {
		parts[i].Optional = parts[i].Optional || field.Optional
	}
	switch field.Kind {
	case abi.Struct:
		c.object, err = newObject(parts, times)
	case abi.List, abi.Map:
		c.element, err = newJSONColumn(parts[len(parts)-1], times)
		if len(parts) == 2 {
			c.key = &parts[0]
		}
	}
	return c, err
}

// jsonParts returns f.Fields, except for a Map whose keys cannot be the names of members.
// That is an array of objects with the members "key" and "value", and has the same encoding.
func jsonParts(f *abi.Field) abi.Schema {
	if f.Kind != abi.Map || !f.Fields[0].Nullable && !f.Fields[0].Kind.IsNested() {
		return f.Fields
	}
	entry := slices.Clone(f.Fields)
	entry[0].Name, entry[1].Name, entry[0].Path, entry[1].Path = "key", "value", nil, nil
	return abi.Schema{{Kind: abi.Struct, Fields: entry}}
}

const jsonAdvice = "to read that as zero, tag its field `json:\",optional\"`, or make it a pointer to read nil"

// append encodes a valid JSON value, or the lack of one, as the column's kind.
// The error is a sentence that lacks only its subject, the member.
func (c *jsonColumn) append(dst, text []byte, last bool) ([]byte, error) {
	if len(text) > 0 && string(text) != "null" {
		return c.appendValue(appendPresent(dst, &c.Field), text, last)
	}
	needsValue := isNumber(c.Kind) || isMoment(c.Kind) || c.Length > 0
	if needsValue && !c.Nullable && !c.mayLack {
		return dst, errors.New("is missing or null: " + jsonAdvice)
	}
	return c.AppendZero(dst, last), nil
}

// appendValue is append for a value that is not null, where dst has any [abi.Present] that it needs.
// Numbers and booleans may be in quotes, and may be read as strings.
func (c *jsonColumn) appendValue(dst, text []byte, last bool) (_ []byte, err error) {
	switch {
	case c.Kind.IsNested():
		return c.appendNested(dst, text, last)
	case c.Kind == abi.Bytes && c.Length == 0:
		return appendText(dst, text, last), nil
	case text[0] == '{':
		return dst, holds(text, errors.New("needs a field that is a struct, a map or a json.RawMessage"))
	case text[0] == '[':
		return dst, holds(text, errors.New("needs a field that is a slice or a json.RawMessage"))
	case text[0] == '"':
		text = unquoteJSON(text)
	}
	if c.Kind == abi.String && c.quoted {
		if !isJSONString(text) {
			return dst, holds(text, errors.New(`lacks the second pair of quotes that the tag's option "string" stands for`))
		}
		text = unquoteJSON(text)
	}
	if takesAsItIs(&c.Field, text) {
		return appendText(dst, text, last), nil
	}
	text = bytes.TrimSpace(text)
	switch missing := isMissing(text, c.Kind); {
	case missing && c.Nullable:
		dst[len(dst)-1] = abi.Null
	case missing && c.mayLack:
		dst = c.AppendZero(dst, last)
	case missing:
		err = errors.New("stands for no value: " + jsonAdvice)
	default:
		dst, err = appendScalar(dst, &c.Field, text, last, c.times)
	}
	return dst, holds(text, err)
}

func isJSONString(text []byte) bool {
	return len(text) > 0 && text[0] == '"' && stringLength(text) == len(text)
}

func (c *jsonColumn) appendNested(dst, text []byte, last bool) (_ []byte, err error) {
	switch isArray := c.Kind != abi.Struct && c.key == nil; {
	case isArray && text[0] != '[':
		return dst, holds(text, errors.New("is not an array"))
	case !isArray && text[0] != '{':
		return dst, holds(text, errors.New("is not an object"))
	case c.Kind != abi.Struct:
		return c.appendItems(dst, text)
	}
	if err = c.object.find(text); err == nil {
		dst, err = c.object.appendColumns(dst, last, nil)
	}
	if err != nil {
		return dst, fmt.Errorf("is an object in which %w", err)
	}
	return dst, nil
}

// appendItems encodes an array or an object as a List or a Map.
func (c *jsonColumn) appendItems(dst, text []byte) (_ []byte, err error) {
	start, all := len(dst), items{text: text}
	for i := 1; all.next(); i++ {
		dst = append(dst, abi.Present)
		if c.key != nil {
			key := unquoteJSON(all.key)
			if dst, err = appendScalar(dst, c.key, key, false, c.times); err != nil {
				return dst, fmt.Errorf("has the key %s, which %w", quote(key), err)
			}
		}
		if e := c.element; string(all.value) == "null" && !e.Nullable && !e.Optional && e.Kind != abi.Bytes {
			err = errors.New("is null: make the elements pointers, or tag the field as optional to read zero")
		} else {
			dst, err = e.append(dst, all.value, false)
		}
		if err != nil && c.key != nil {
			return dst, fmt.Errorf("has a value for %.80s that %w", all.key, err)
		} else if err != nil {
			return dst, fmt.Errorf("has an element, number %d, that %w", i, err)
		}
	}
	if c.Kind == abi.Map {
		err = sortEntries(dst[start:], c.Fields)
	}
	return append(dst, abi.Null), err
}

// sortEntries puts the entries of a map in the order of their keys. Each starts with [abi.Present].
func sortEntries(data []byte, parts abi.Schema) error {
	type entry struct{ key, all []byte }
	var entries []entry
	for rest := bytes.Clone(data); len(rest) > 0; {
		value, _ := parts[0].Skip(rest[1:], false)
		next, _ := parts[1].Skip(value, false)
		entries, rest = append(entries, entry{rest[1 : len(rest)-len(value)], rest[:len(rest)-len(next)]}), next
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	for i, e := range entries {
		if i > 0 && bytes.Equal(e.key, entries[i-1].key) {
			key := description{data: e.key}
			key.field(&parts[0], false)
			return fmt.Errorf("has the key %s twice", key.text)
		}
		data = data[copy(data, e.all):]
	}
	return nil
}
