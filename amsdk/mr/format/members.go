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
	isStruct bool // the field is of that kind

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
	// inner is the JSON text of the rest of a flattened key, such as "city" in "from.city", if the member is a Struct.
	inner []byte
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
		at.field, at.isStruct = i, field.Kind == abi.Struct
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
	found = m.named(name)
	isStruct := func(child *member) bool { return child.isStruct }
	if found.member == nil && len(name) <= abi.MaxNameBytes && slices.ContainsFunc(m.children, isStruct) {
		found = m.structAround(name)
	}
	if len(m.known) < maxKnownKeys && len(key) <= abi.MaxNameBytes {
		m.known[string(key)] = found
	}
	return found
}

func (m *member) named(name string) match {
	for _, like := range closestFirst {
		if child := m.byName[like][like.key(name)]; child != nil {
			return match{member: child, like: like}
		}
	}
	return match{}
}

// structAround finds the Struct whose name comes before one of the dots in a name.
func (m *member) structAround(name string) match {
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if found := m.named(name[:i]); found.member != nil && found.isStruct {
			found.inner = appendJSONString(nil, []byte(name[i+1:]))
			return found
		}
	}
	return match{}
}
