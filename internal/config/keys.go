package config

import (
	"cmp"
	"maps"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A slot is what one place in a document takes.
type slot struct {
	reflect.Type
	// enum is set by the tag `config:"enum"`, on a field that takes one of a few
	// words. The words are lower case, and people may write them in any case.
	enum bool
}

// anyKey stands for the keys of a map.
const anyKey = "*"

// fieldsOf returns the slot of each key that a struct or map takes.
func fieldsOf(t reflect.Type) map[string]slot {
	switch t.Kind() {
	case reflect.Pointer:
		return fieldsOf(t.Elem())
	case reflect.Map:
		return map[string]slot{anyKey: {Type: t.Elem()}}
	}
	fields := map[string]slot{}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if strings.Contains(options, "inline") {
			maps.Copy(fields, fieldsOf(field.Type))
		} else if field.IsExported() && name != "-" {
			fields[cmp.Or(name, strings.ToLower(field.Name))] = slot{field.Type, field.Tag.Get("config") == "enum"}
		}
	}
	return fields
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
