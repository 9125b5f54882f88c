package evict

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func TestTrim(t *testing.T) {
	// An item is a byte of the user that its first letter names. "!" must stay, and "?" fails to go.
	for name, c := range map[string]struct {
		items   string
		limit   resource.Bytes
		removed string
	}{
		"within the limit":               {"a1 b1", 2, ""},
		"one user loses the first":       {"a1 a2 a3", 1, "a1 a2"},
		"the heaviest pays":              {"b1 a1 a2 a3 a4", 3, "a1 a2"},
		"until another is as heavy":      {"b1 b2 b3 a1 a2 a3 a4", 4, "a1 a2 b1"},
		"a failure frees nothing":        {"a? a1 a2", 2, "a1"},
		"what must stay counts":          {"b1 b2 a! a! a1", 4, "a1"},
		"and does not push others out":   {"b1 b2 a! a! a! a!", 4, ""},
		"unless they hold too much, too": {"b1 b2 b3 a! a! a! a!", 4, "b1"},
	} {
		var items []Item
		var removed []string
		for id := range strings.FieldsSeq(c.items) {
			item := Item{User: id[:1], Size: 1}
			switch id[1] {
			case '!':
			case '?':
				item.Remove = func() bool { return false }
			default:
				item.Remove = func() bool {
					removed = append(removed, id)
					return true
				}
			}
			items = append(items, item)
		}
		Trim(items, c.limit)
		if got := strings.Join(removed, " "); got != c.removed {
			t.Errorf("%s: removed %q, want %q", name, got, c.removed)
		}
	}
}
