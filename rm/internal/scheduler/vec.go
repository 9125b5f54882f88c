package scheduler

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// The dimensions of a vec.
const (
	memory = iota
	cpu
	disk
	firstNamed
	dims = firstNamed + MaxNamedResources
)

// MaxNamedResources is how many kinds of named resource can be in use at once.
// It makes a vec one cache line.
const MaxNamedResources = 5

// unbounded stands for no limit. Real totals stay below it, and it leaves room
// to add them without overflow.
const unbounded = 1 << 61

// vec is an exact amount of every resource.
type vec [dims]int64

func (v *vec) add(o *vec, times int) {
	for d := range v {
		v[d] += o[d] * int64(times)
	}
}

func (v vec) plus(o *vec, times int) vec {
	v.add(o, times)
	return v
}

// covers reports whether v has enough of every resource that o uses.
func (v *vec) covers(o *vec) bool {
	for d := range v {
		if o[d] > v[d] && o[d] > 0 {
			return false
		}
	}
	return true
}

// slotsFor is how many of o fit in v.
func (v *vec) slotsFor(o *vec) int {
	n := int64(math.MaxInt32)
	for d := range v {
		if o[d] > 0 {
			n = min(n, v[d]/o[d])
		}
	}
	return int(max(n, 0))
}

func (v *vec) amount() (a amount) {
	for d := range v {
		a[d] = float64(v[d])
	}
	return a
}

func noLimit() (v vec) {
	for d := range v {
		v[d] = unbounded
	}
	return v
}

// amount is a vec that can be divided: a share or a demand.
type amount [dims]float64

func (a *amount) add(o *amount, times float64) {
	for d := range a {
		a[d] += o[d] * times
	}
}

func (a amount) times(f float64) amount {
	for d := range a {
		a[d] *= f
	}
	return a
}

// fraction is how much of o fits in a, from 0 to 1.
func (a *amount) fraction(o *amount) float64 {
	f := 1.0
	for d := range a {
		if o[d] > 0 && a[d] < f*o[d] {
			f = a[d] / o[d]
		}
	}
	return max(f, 0)
}

// vec rounds to the nearest whole amounts.
func (a *amount) vec() (v vec) {
	for d := range a {
		v[d] = int64(math.Round(min(a[d], unbounded)))
	}
	return v
}

// vec converts r. Its named resources must have dimensions already.
func (s *Scheduler) vec(r resource.Resource) (vec, error) {
	v := vec{memory: int64(r.Memory), cpu: int64(r.CPU), disk: int64(r.Disk)}
	if len(r.Named) > 0 {
		for _, name := range namesIn(r) {
			d := s.dimension(name)
			if d < 0 {
				return v, fmt.Errorf("no node offers the resource %q", name)
			}
			v[d] = r.Named[name]
		}
	}
	for _, n := range v {
		if n < 0 || n > int64(resource.MaxBytes) {
			return v, fmt.Errorf("%v holds an amount that is negative or above the limit of 2^50", r)
		}
	}
	return v, nil
}

// limit converts l. A resource that l leaves out keeps its value in v.
func (s *Scheduler) limit(l queues.Limit, v vec) vec {
	if l.Memory != nil {
		v[memory] = int64(*l.Memory)
	}
	if l.CPU != nil {
		v[cpu] = int64(*l.CPU)
	}
	if l.Disk != nil {
		v[disk] = int64(*l.Disk)
	}
	for name, n := range l.Named {
		v[s.dimension(name)] = min(n, unbounded)
	}
	return v
}

// resource converts v, leaving out what is unbounded.
func (s *Scheduler) resource(v vec) resource.Resource {
	for d := range v {
		if v[d] < 0 || v[d] >= unbounded {
			v[d] = 0
		}
	}
	r := resource.Resource{Memory: resource.Bytes(v[memory]), CPU: resource.CPU(v[cpu]), Disk: resource.Bytes(v[disk])}
	for d := firstNamed; d < dims; d++ {
		if v[d] > 0 {
			if r.Named == nil {
				r.Named = map[string]int64{}
			}
			r.Named[s.names[d]] = v[d]
		}
	}
	return r
}

func (s *Scheduler) dimension(name string) int {
	if name == "" {
		return -1
	}
	return slices.Index(s.names[:], name)
}

func namesIn(r resource.Resource) []string {
	if len(r.Named) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Named)), func(name string) bool { return r.Named[name] == 0 })
}

// registerNames gives each named resource a dimension. It reuses those of names that nothing uses
// any more.
func (s *Scheduler) registerNames(names []string) error {
	for _, name := range names {
		if name == "" {
			return fmt.Errorf("a named resource needs a name")
		}
		if s.dimension(name) >= 0 {
			continue
		}
		d := firstNamed
		for d < dims && s.names[d] != "" && (slices.Contains(names, s.names[d]) || s.uses(d)) {
			d++
		}
		if d == dims {
			return fmt.Errorf("resource %q is one too many: a cluster counts at most %d named resources, and has %q",
				name, MaxNamedResources, s.names[firstNamed:])
		}
		s.names[d] = name
	}
	return nil
}

func (s *Scheduler) uses(d int) bool {
	for _, p := range s.partitions {
		if p.known[d] > 0 || p.root.used[d] > 0 {
			return true
		}
	}
	for _, a := range s.apps {
		for _, ask := range a.asks.list {
			if ask.size[d] > 0 {
				return true
			}
		}
		if a.task[d] > 0 {
			return true
		}
	}
	return slices.Contains(s.limitNames, s.names[d])
}
