package scheduler

import (
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// An askTable is an application's outstanding asks. Most masters count their ids
// up and never look one up, so the index by id is built only when first needed.
type askTable struct {
	list    []*ask // in no order
	highest uint64 // of all ids so far
	byID    map[uint64]*ask
	// preferred is the footprint of the asks' preferences.
	preferred resource.Bytes
}

// footprint is the memory that an ask's preferences take.
func footprint(nodes, racks []string) (size resource.Bytes) {
	const header = 16
	for _, names := range [...][]string{nodes, racks} {
		for _, name := range names {
			size += resource.Bytes(header + len(name))
		}
	}
	return size
}

func (t *askTable) find(id uint64) *ask {
	if id > t.highest || len(t.list) == 0 {
		return nil
	}
	if t.byID == nil {
		t.byID = make(map[uint64]*ask, len(t.list))
		for _, k := range t.list {
			t.byID[k.id] = k
		}
	}
	return t.byID[id]
}

func (t *askTable) add(k *ask) {
	if k.preference != nil {
		t.preferred += footprint(k.nodes, k.racks)
	}
	k.listedAt, t.list, t.highest = int32(len(t.list)), append(t.list, k), max(t.highest, k.id)
	if t.byID != nil {
		t.byID[k.id] = k
	}
}

func (t *askTable) remove(k *ask) {
	if k.preference != nil {
		t.preferred -= footprint(k.nodes, k.racks)
	}
	end := len(t.list) - 1
	last := t.list[end]
	t.list[k.listedAt], last.listedAt = last, k.listedAt
	t.list[end], t.list = nil, t.list[:end]
	delete(t.byID, k.id)
}

// sorted returns a copy of the asks, in the order in which they are served.
func (t *askTable) sorted() []*ask { return slices.SortedFunc(slices.Values(t.list), compareAsks) }
