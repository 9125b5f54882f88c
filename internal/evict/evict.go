// Package evict decides what leaves a store that users share, so that the heaviest user pays
// first. It does not know what the store holds.
package evict

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// An Item is something that takes room in a store.
type Item struct {
	User string
	Size resource.Bytes
	// Remove removes the item, and reports whether it could. It is nil for an item that must stay.
	Remove func() bool
}

// Trim removes items until their sizes add up to at most limit. Each time, it takes the first item
// in the list of the user who then holds the most.
//
// A user who holds no more than an equal part of the limit loses nothing. So what another user has
// that must stay does not push that user out, and the store stays above its limit instead.
func Trim(items []Item, limit resource.Bytes) {
	var total resource.Bytes
	held, removable := map[string]resource.Bytes{}, map[string][]Item{}
	for _, item := range items {
		total += item.Size
		held[item.User] += item.Size
		if item.Remove != nil {
			removable[item.User] = append(removable[item.User], item)
		}
	}
	users := slices.Sorted(maps.Keys(removable))
	for total > limit && len(users) > 0 {
		user := slices.MaxFunc(users, func(a, b string) int { return cmp.Compare(held[a], held[b]) })
		if held[user] <= limit/resource.Bytes(len(held)) {
			return
		}
		item := removable[user][0]
		removable[user] = removable[user][1:]
		if len(removable[user]) == 0 {
			users = slices.DeleteFunc(users, func(other string) bool { return other == user })
		}
		if item.Remove() {
			total -= item.Size
			held[user] -= item.Size
		}
	}
}
