package format

import (
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A member is a node in the tree of JSON objects that a job's fields make: a
// field, or an object with fields in it.
type member struct {
	abi.Member
	field    int // an index into the fields, or noField for an object
	children []*member

	// These find children by the keys of a file, and are filled by index.
	byName [len(closestFirst)]map[string]*member // by likeness, and then by its key
	known  map[string]match                      // by the JSON text of a key
	usual  []keyMatch                            // the keys of the first objects, which later ones tend to have in the same order

	label []byte // the JSON text of its key and a colon, for writing
}

const noField = -1

// A match is the member that a key stands for, or nil.
type match struct {
	*member
	like likeness
}

type keyMatch struct {
	key string
	match
}

// maxKnownKeys bounds what is remembered of objects whose keys are data.
const maxKnownKeys = 1024

// newMembers returns the outermost object.
func newMembers(fields abi.Schema) (*member, error) {
	root := &member{field: noField}
	for i, field := range fields {
		at, path := root, field.Members()
		for depth, step := range path {
			child, isLast := at.child(step.Name), depth == len(path)-1
			if child == nil {
				child = &member{Member: step, field: noField, label: append(appendJSONString(nil, []byte(step.Name)), ':')}
				at.children = append(at.children, child)
			} else if isLast || child.field != noField {
				return nil, fmt.Errorf("two fields are called %q: give one another name with a tag", step.Name)
			}
			at = child
		}
		at.field = i
	}
	return root, nil
}

func (m *member) child(name string) *member {
	i := slices.IndexFunc(m.children, func(c *member) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return m.children[i]
}

// index prepares m and the objects in it for find. A tag matches its own name,
// in any case, and a Go name also its other spellings. Of two children that a
// key matches equally, the first takes it.
func (m *member) index() {
	m.known = map[string]match{}
	for _, like := range closestFirst {
		m.byName[like] = map[string]*member{}
		for _, child := range slices.Backward(m.children) {
			if like != sameLetters || !child.Tagged {
				m.byName[like][like.key(child.Name)] = child
			}
		}
	}
	for _, child := range m.children {
		if child.field == noField {
			child.index()
		}
	}
}

// findAt is find for the key at a position in its object.
func (m *member) findAt(position int, key []byte) match {
	if position < len(m.usual) && m.usual[position].key == string(key) {
		return m.usual[position].match
	}
	found := m.find(key)
	if position == len(m.usual) && position < maxKnownKeys && len(key) <= abi.MaxNameBytes {
		m.usual = append(m.usual, keyMatch{string(key), found})
	}
	return found
}

// find takes the JSON text of a key.
func (m *member) find(key []byte) match {
	found, ok := m.known[string(key)]
	if ok {
		return found
	}
	name := string(unquoteJSON(key))
	for _, like := range closestFirst {
		if child := m.byName[like][like.key(name)]; child != nil {
			found = match{child, like}
			break
		}
	}
	if len(m.known) < maxKnownKeys && len(key) <= abi.MaxNameBytes {
		m.known[string(key)] = found
	}
	return found
}
