package format

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A likeness is how closely a name in a file matches a field's. Where several
// names match, the closest is read.
type likeness int

const (
	sameLetters likeness = iota // "Order ID", "order_id" and "OrderID"
	otherCase                   // "ID" and "id"
	identical
)

// closestFirst lists all likenesses.
var closestFirst = [...]likeness{identical, otherCase, sameLetters}

// key returns a text that all names with this likeness to each other share.
func (l likeness) key(name string) string {
	switch l {
	case identical:
		return name
	case otherCase:
		return strings.ToLower(name)
	}
	letters := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-.\ufeff", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
	return cmp.Or(letters, name)
}

// joinNames returns the name of a struct's member, as a column.
func joinNames(outer, member string) string {
	if outer == "" {
		return member
	}
	return outer + "." + member
}

// isTagged reports whether a struct tag gave a field its own name.
func isTagged(field abi.Field) bool {
	return len(field.Path) > 0 && field.Path[len(field.Path)-1].Tagged
}

// MatchName returns the places of the names that match a column's most closely, as the cells of a header would.
func MatchName(names [][]byte, column abi.Field) []int {
	index := indexNames(names, abi.Schema{column})
	return index.find(column)
}
