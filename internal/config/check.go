package config

import (
	"cmp"
	"encoding"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Bounds on a document once its aliases are expanded.
const (
	maxValues = 1_000_000
	maxDepth  = 100
)

// A checker walks a document beside the type that it is meant for. The YAML
// library would find most of the same faults, but words them in Go's terms,
// and silently rounds 1.5 to an integer.
type checker struct {
	values, depth int
	key           string // the nearest one, for messages
}

func (c *checker) check(node *yaml.Node, t reflect.Type) error {
	c.values++
	c.depth++
	defer func() { c.depth-- }()
	if c.values > maxValues || c.depth > maxDepth {
		return errorAt(node, "the file expands to more than %d values or %d levels", maxValues, maxDepth)
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	node = resolve(node)
	switch {
	case node.ShortTag() == "!!null":
		return nil
	case decodesItself(t):
		return c.checkValue(node, t)
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return c.checkMapping(node, t)
	case t.Kind() != reflect.Slice:
		return c.checkValue(node, t)
	case node.Kind != yaml.SequenceNode:
		return c.mismatch(node, "a list, like [a, b]")
	}
	for _, item := range node.Content {
		if resolve(item).ShortTag() == "!!null" {
			return errorAt(item, "the list has an empty entry")
		}
		if err := c.check(item, t.Elem()); err != nil {
			return err
		}
	}
	return nil
}

func decodesItself(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case yaml.Unmarshaler, encoding.TextUnmarshaler, *yaml.Node:
		return true
	}
	return false
}

func (c *checker) checkMapping(node *yaml.Node, t reflect.Type) error {
	if node.Kind != yaml.MappingNode {
		return c.mismatch(node, "keys and values, like name: value")
	}
	fields := fieldsOf(t)
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if line, repeated := seen[key.Value]; repeated {
			return errorAt(key, "key %q is already set on line %d", key.Value, line)
		}
		seen[key.Value] = key.Line
		valueType, known := fields[key.Value]
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			valueType = reflect.SliceOf(t)
		case key.ShortTag() == "!!merge":
			valueType = t
		case fields[anyKey] != nil && !known:
			valueType = fields[anyKey]
		case !known:
			return unknownKey(key, slices.Sorted(maps.Keys(fields)))
		}
		c.key = key.Value
		if err := c.check(value, valueType); err != nil {
			return err
		}
	}
	return nil
}

// anyKey stands for the keys of a map.
const anyKey = "*"

// fieldsOf returns the type of each key that a struct or map takes.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	switch t.Kind() {
	case reflect.Pointer:
		return fieldsOf(t.Elem())
	case reflect.Map:
		return map[string]reflect.Type{anyKey: t.Elem()}
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if strings.Contains(options, "inline") {
			maps.Copy(fields, fieldsOf(field.Type))
		} else if field.IsExported() && name != "-" {
			fields[cmp.Or(name, strings.ToLower(field.Name))] = field.Type
		}
	}
	return fields
}

func (c *checker) checkValue(node *yaml.Node, t reflect.Type) error {
	value := reflect.New(t)
	err := node.Decode(value.Interface())
	_, wrongType := errors.AsType[*yaml.TypeError](err)
	whole := (value.Elem().CanInt() || value.Elem().CanUint()) && !decodesItself(t)
	switch {
	case err != nil && !wrongType:
		return errorAt(node, "%s: %w", c.key, err)
	case t == reflect.TypeFor[time.Duration]() && wrongType:
		return c.mismatch(node, "a duration, like 90s, 10m or 2h")
	case whole && (wrongType || node.ShortTag() == "!!float"):
		return c.mismatch(node, "a whole number")
	case !wrongType:
		return nil
	case value.Elem().CanFloat():
		return c.mismatch(node, "a number, like 2 or 0.5")
	case t.Kind() == reflect.Bool:
		return c.mismatch(node, "true or false")
	}
	return c.mismatch(node, "a single value")
}

// mismatch does not quote what it found, which may be a secret.
func (c *checker) mismatch(node *yaml.Node, want string) error {
	return errorAt(node, "%s must be %s", cmp.Or(c.key, "the file"), want)
}

func unknownKey(key *yaml.Node, known []string) error {
	// With a colon or a space missing, a secret value becomes part of its key.
	name := key.Value
	if end := strings.IndexAny(name, ":= "); end > 0 {
		name = name[:end+1] + "..."
	}
	for _, candidate := range known {
		if distance(strings.ToLower(key.Value), candidate) <= min(2, len(candidate)/2) {
			return errorAt(key, "unknown key %.60q; did you mean %q?", name, candidate)
		}
	}
	return errorAt(key, "unknown key %.60q; the keys here are %s", name, strings.Join(known, ", "))
}

// distance counts the insertions, deletions and changes that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
