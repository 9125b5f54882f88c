package config

import (
	"cmp"
	"encoding"
	"errors"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Bounds on a document once its aliases are expanded.
const (
	maxValues = 1_000_000
	maxDepth  = 100
)

// A checker walks a document beside the type that it is meant for, and returns a
// copy whose values the YAML library reads as their writer meant them. The library
// alone would word faults in Go's terms, round 1.5 to an integer and read 010 as 8.
type checker struct {
	values, depth int
	key           string // the nearest one, for messages
}

func (c *checker) check(node *yaml.Node, into slot) (*yaml.Node, error) {
	c.values++
	c.depth++
	defer func() { c.depth-- }()
	if c.values > maxValues || c.depth > maxDepth {
		return nil, errorAt(node, "the file expands to more than %d values or %d levels", maxValues, maxDepth)
	}
	for into.Kind() == reflect.Pointer {
		into.Type = into.Elem()
	}
	node = new(*resolve(node)) // An alias may put the original in slots of other types.
	switch {
	case node.ShortTag() == "!!null":
		return node, nil
	case decodesItself(into.Type):
		return node, c.checkValue(node, into.Type)
	case into.Kind() == reflect.Struct, into.Kind() == reflect.Map:
		return node, c.checkMapping(node, into.Type)
	case into.Kind() == reflect.Slice:
		return node, c.checkList(node, slot{into.Elem(), into.enum})
	}
	respell(node, into)
	return node, c.checkValue(node, into.Type)
}

func decodesItself(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case yaml.Unmarshaler, encoding.TextUnmarshaler, *yaml.Node:
		return true
	}
	return false
}

func (c *checker) checkList(node *yaml.Node, items slot) (err error) {
	if node.Kind != yaml.SequenceNode {
		return c.mismatch(node, "a list, like [a, b]")
	}
	node.Content = slices.Clone(node.Content)
	for i, item := range node.Content {
		if resolve(item).ShortTag() == "!!null" {
			return errorAt(item, "the list has an empty entry")
		}
		if node.Content[i], err = c.check(item, items); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkMapping(node *yaml.Node, t reflect.Type) (err error) {
	if node.Kind != yaml.MappingNode {
		return c.mismatch(node, "keys and values, like name: value")
	}
	fields := fieldsOf(t)
	seen := map[string]int{}
	node.Content = slices.Clone(node.Content)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if line, repeated := seen[key.Value]; repeated {
			return errorAt(key, "key %q is already set on line %d", key.Value, line)
		}
		seen[key.Value] = key.Line
		into, known := fields[key.Value]
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			into = slot{Type: reflect.SliceOf(t)}
		case key.ShortTag() == "!!merge":
			into = slot{Type: t}
		case !known && fields[anyKey].Type != nil:
			into = fields[anyKey]
		case !known:
			return unknownKey(key, slices.Sorted(maps.Keys(fields)))
		}
		c.key = key.Value
		if pair[1], err = c.check(value, into); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkValue(node *yaml.Node, t reflect.Type) error {
	value := reflect.New(t)
	err := node.Decode(value.Interface())
	if asFlag, ok := value.Interface().(interface{ Set(string) error }); ok && err == nil && node.Kind == yaml.ScalarNode {
		err = asFlag.Set(node.Value) // which may be stricter, since only people write flags and these files
	}
	_, wrongType := errors.AsType[*yaml.TypeError](err)
	whole := (value.Elem().CanInt() || value.Elem().CanUint()) && !decodesItself(t)
	switch {
	case err != nil && !wrongType:
		return errorAt(node, "%s: %w", c.key, err)
	case t == durationType && wrongType:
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
