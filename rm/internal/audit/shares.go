package audit

import (
	"slices"
	"time"
)

// shares holds entries by their owner, and knows whose must go first.
type shares struct {
	byOwner map[owner]*share
	size    int64
}

type share struct {
	entries []*Entry // oldest first, and never empty
	size    int64
}

// add reports whether the entry is new.
func (s *shares) add(e Entry) bool {
	owner := e.owner()
	own := s.byOwner[owner]
	if own == nil {
		own = &share{}
		s.byOwner[owner] = own
	}
	at, _ := slices.BinarySearchFunc(own.entries, e.Time, func(held *Entry, t time.Time) int {
		return held.Time.Compare(t)
	})
	for ; at < len(own.entries) && own.entries[at].Time.Equal(e.Time); at++ {
		if own.entries[at].key() == e.key() {
			return false
		}
	}
	own.entries = slices.Insert(own.entries, at, &e)
	own.size += e.size()
	s.size += e.size()
	return true
}

// evict removes the oldest entry of the owner who holds the most, and returns it.
func (s *shares) evict() Entry {
	var largest *share
	for _, candidate := range s.byOwner {
		if largest == nil || candidate.size > largest.size {
			largest = candidate
		}
	}
	oldest := *largest.entries[0]
	largest.entries[0], largest.entries = nil, largest.entries[1:]
	largest.size -= oldest.size()
	s.size -= oldest.size()
	if len(largest.entries) == 0 {
		delete(s.byOwner, oldest.owner())
	}
	return oldest
}

// latest returns the last n entries that match, oldest first.
func (s *shares) latest(n int, matches func(*Entry) bool) (found []*Entry) {
	for _, share := range s.byOwner {
		enough := len(found) + n
		for _, e := range slices.Backward(share.entries) {
			if len(found) == enough {
				break
			}
			if matches(e) {
				found = append(found, e)
			}
		}
	}
	slices.SortFunc(found, func(a, b *Entry) int { return a.Time.Compare(b.Time) })
	return found[max(0, len(found)-n):]
}
