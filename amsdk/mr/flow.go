package mr

import (
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A flow is a node with the type of its records. In a task, the source pushes
// each record to the steps and sinks that use it, and each step pushes on what it
// emits. So a step runs once for a record, however many outputs it leads to.
type flow[T any] struct {
	node
	uses []use[T]
	emit func(T) // made by the first call of emitter
}

// A use is a step or a sink that takes the records of a flow.
type use[T any] struct {
	// One of these is set.
	step *node
	sink *sink
	// open returns the function to call for each record.
	open func() func(T)
	// openPairs may be set if T is a Pair[K, V]. It returns nil, or a func(K, V)
	// that does the same as open's result, so that a job's emit can be the encoder itself.
	openPairs func() any
}

// running returns the uses that are part of the running stage.
func (f *flow[T]) running() (sinks, steps []use[T]) {
	for _, u := range f.uses {
		if u.sink != nil && u.sink.out != nil {
			sinks = append(sinks, u)
		} else if u.step != nil && u.step.running {
			steps = append(steps, u)
		}
	}
	return sinks, steps
}

// emitter returns the function that passes a record to all of f's uses in the running stage.
func (f *flow[T]) emitter() func(T) {
	if f.emit != nil {
		return f.emit
	}
	// A step may change the record that it is given. So sinks, which only read
	// it, come first, and every step but the last gets a copy.
	sinks, steps := f.running()
	var all []func(T)
	for _, u := range sinks {
		all = append(all, u.open())
	}
	for i, u := range steps {
		take := u.open()
		if i < len(steps)-1 {
			take = withCopy(take)
		}
		all = append(all, take)
	}
	f.emit = all[0]
	if len(all) > 1 {
		f.emit = func(record T) {
			for _, take := range all {
				take(record)
			}
		}
	}
	return f.emit
}

// directPairs is the openPairs of f's only use. It returns nil if there are several.
func (f *flow[T]) directPairs() any {
	sinks, steps := f.running()
	if all := append(sinks, steps...); len(all) == 1 && all[0].openPairs != nil {
		return all[0].openPairs()
	}
	return nil
}

// pairEmitter is f.emitter for a step that emits a key and a value.
func pairEmitter[K, V any](f *flow[Pair[K, V]]) func(K, V) {
	if emit, ok := f.directPairs().(func(K, V)); ok {
		return emit
	}
	emit := f.emitter()
	return func(key K, value V) { emit(Pair[K, V]{key, value}) }
}

// read returns the records that each yields.
func read[T any](s step, from abi.Source, each func(yield func(T))) Dataset[T] {
	out := &flow[T]{}
	out.setSource(s, &source{Source: from, run: func() { each(out.emitter()) }})
	return Dataset[T]{job: s.job, flow: out}
}

// then adds a step after in. In a task that runs it, open returns its function for each record.
func then[T, U any](s step, in Dataset[T], open func(out *flow[U]) func(T)) Dataset[U] {
	out := &flow[U]{node: node{name: s.name()}}
	out.addInput(&in.flow.node)
	in.flow.uses = append(in.flow.uses, use[T]{step: &out.node, open: func() func(T) { return open(out) }})
	return Dataset[U]{job: s.job, flow: out}
}

// writeFiles makes in one of the job's results.
func writeFiles[T any](in Dataset[T], to sink, open func(*output) func(T)) {
	to.input = &in.flow.node
	in.flow.uses = append(in.flow.uses, use[T]{sink: &to, open: func() func(T) { return open(to.out) }})
	in.job.writers = append(in.job.writers, &to)
}

// writePairs sends in to a sink for a later stage.
func writePairs[K, V any](in Dataset[Pair[K, V]], to sink, open func(*output) func(K, V)) *sink {
	to.input = &in.flow.node
	in.flow.uses = append(in.flow.uses, use[Pair[K, V]]{
		sink: &to,
		open: func() func(Pair[K, V]) {
			emit := open(to.out)
			return func(p Pair[K, V]) { emit(p.Key, p.Value) }
		},
		openPairs: func() any { return open(to.out) },
	})
	return &to
}
