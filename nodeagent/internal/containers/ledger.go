package containers

import (
	"github.com/bobbin-run/bobbin/internal/resource"
)

// A ledger counts what the node has left. Adopted containers can make that negative.
type ledger struct {
	free resource.Resource
	// freed is closed, and replaced, whenever something is given back.
	freed chan struct{}
}

func newLedger(capacity resource.Resource) ledger {
	l := ledger{free: resource.Resource{Named: map[string]int64{}}, freed: make(chan struct{})}
	l.add(capacity, 1)
	return l
}

func (l *ledger) take(r resource.Resource) { l.add(r, -1) }

func (l *ledger) give(r resource.Resource) {
	l.add(r, 1)
	close(l.freed)
	l.freed = make(chan struct{})
}

func (l *ledger) add(r resource.Resource, sign int64) {
	l.free.Memory += resource.Bytes(sign) * r.Memory
	l.free.CPU += resource.CPU(sign) * r.CPU
	l.free.Disk += resource.Bytes(sign) * r.Disk
	for name, count := range r.Named {
		l.free.Named[name] += sign * count
	}
}

func within(r, room resource.Resource) bool {
	for name, count := range r.Named {
		if count > max(room.Named[name], 0) {
			return false
		}
	}
	return r.Memory <= room.Memory && r.CPU <= room.CPU && r.Disk <= max(room.Disk, 0)
}
