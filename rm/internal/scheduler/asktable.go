package scheduler

import (
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// An askTable is an application's outstanding asks. Most masters count their ids
// up and never look one up, so the index by id is built only when first needed.
type askTable struct {
	list    []*pendingAsk // in no order
	highest uint64        // of all ids so far
	byID    map[uint64]*pendingAsk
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

func (t *askTable) find(id uint64) *pendingAsk {
	if id > t.highest || len(t.list) == 0 {
		return nil
	}
	if t.byID == nil {
		t.byID = make(map[uint64]*pendingAsk, len(t.list))
		for _, ask := range t.list {
			t.byID[ask.id] = ask
		}
	}
	return t.byID[id]
}

func (t *askTable) add(ask *pendingAsk) {
	if ask.preference != nil {
		t.preferred += footprint(ask.nodes, ask.racks)
	}
	ask.listedAt, t.list, t.highest = int32(len(t.list)), append(t.list, ask), max(t.highest, ask.id)
	if t.byID != nil {
		t.byID[ask.id] = ask
	}
}

func (t *askTable) remove(ask *pendingAsk) {
	if ask.preference != nil {
		t.preferred -= footprint(ask.nodes, ask.racks)
	}
	end := len(t.list) - 1
	last := t.list[end]
	t.list[ask.listedAt], last.listedAt = last, ask.listedAt
	t.list[end], t.list = nil, t.list[:end]
	delete(t.byID, ask.id)
}

// sorted returns a copy of the asks, in the order in which they are served.
func (t *askTable) sorted() []*pendingAsk {
	return slices.SortedFunc(slices.Values(t.list), compareAsks)
}
