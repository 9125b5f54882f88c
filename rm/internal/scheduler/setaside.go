package scheduler

import "github.com/bobbin-run/bobbin/internal/resource"

// SetAside is the room that nodes keep for containers that an application waits for.
type SetAside struct {
	Queue      string
	Containers int
	Resource   resource.Resource
}

// SetAside sums the reservations of each application that has any, by its id.
func (s *Scheduler) SetAside() map[string]SetAside {
	all := map[string]SetAside{}
	for id, a := range s.apps {
		var size vec
		containers := 0
		for _, ask := range a.asks.list {
			if ask.hasRoomReserved() {
				count := len(ask.reservations) * ask.batch()
				size.add(&ask.size, count)
				containers += count
			}
		}
		if containers > 0 {
			all[id] = SetAside{a.queue.path, containers, s.resource(size)}
		}
	}
	return all
}
