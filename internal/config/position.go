package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// At says that err is about the value at path, whose elements are keys (strings)
// and list indexes (ints). Calls nest from the inside out, so that a block's
// Validate need not know where the block is. At returns nil if err is nil.
func At(err error, path ...any) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*pathError](err); ok {
		return &pathError{slices.Concat(path, inner.path), inner.err}
	}
	return &pathError{path, err}
}

type pathError struct {
	path []any
	err  error
}

func (e *pathError) Unwrap() error { return e.err }

func (e *pathError) Error() string {
	if len(e.path) == 0 {
		return e.err.Error()
	}
	var where strings.Builder
	for _, step := range e.path {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&where, "[%d]", index)
		} else {
			fmt.Fprintf(&where, ".%v", step)
		}
	}
	return strings.TrimPrefix(where.String(), ".") + ": " + e.err.Error()
}

// lineIn follows the path as far as the document goes, so that an error about a
// missing key lands on the block that should hold it.
func (e *pathError) lineIn(node *yaml.Node) (line int) {
	for _, step := range e.path {
		at, value := child(resolve(node), step)
		if value == nil {
			break
		}
		line, node = at.Line, value
	}
	return line
}

// child returns where an element starts, and its value.
func child(node *yaml.Node, step any) (at, value *yaml.Node) {
	if i, ok := step.(int); ok && node.Kind == yaml.SequenceNode && i < len(node.Content) {
		return node.Content[i], node.Content[i]
	}
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Value == step {
				return pair[0], pair[1]
			}
		}
	}
	return nil, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return e.err.Error() }

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &lineError{node.Line, fmt.Errorf(format, args...)}
}
