package mr

import (
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A flow is a node with the type of its records. In a task, the source pushes
// each record to the steps and outputs that use it, and each step pushes on what it
// emits. So a step runs once for a record, however many outputs it leads to.
type flow[T any] struct {
	*node
	uses []use[T]
	emit func(T) // made by the first call of emitter
}

// A use is an inlet that takes the records of a flow.
type use[T any] struct {
	abi.Inlet
	// open returns the function to call for each record.
	open func(abi.Route) func(T)
	// openPairs may be set if T is a Pair[K, V]. It returns nil, or a func(K, V)
	// that does the same as open's result, so that a job's emit can be the encoder itself.
	openPairs func(abi.Route) any
	reads     bool // even as a step it never changes a record
}

func newDataset[T any](n *node) Dataset[T] {
	return Dataset[T]{job: n.step.job, flow: &flow[T]{node: n}}
}

// connect makes in the next of n's inputs. Its records are written, if at all, with the given fields.
func connect[T any](n *node, in Dataset[T], c pairCodec, u use[T]) {
	if in.job != n.step.job {
		n.step.fail("mr." + n.step.verb + " was given a zero Dataset")
	}
	u.Inlet = abi.Inlet{Node: n.number, Input: len(n.Inputs)}
	n.Inputs = append(n.Inputs, abi.Input{From: in.flow.number, Key: c.key.schema, Value: c.value.schema})
	in.flow.uses = append(in.flow.uses, u)
}

// running returns the uses that are part of the running stage: those that only read a record, and the others.
func (f *flow[T]) running() (readers, steps []use[T]) {
	for _, u := range f.uses {
		switch r, ok := f.step.job.task.routes[u.Inlet]; {
		case !ok:
		case u.reads || r.Output != abi.None || r.Table != abi.None:
			readers = append(readers, u)
		default:
			steps = append(steps, u)
		}
	}
	return readers, steps
}

// emitter returns the function that passes a record to all of f's uses in the running stage.
func (f *flow[T]) emitter() func(T) {
	if f.emit != nil {
		return f.emit
	}
	// A step may change the record that it is given. So those that only read
	// it come first, and every step but the last gets a copy.
	readers, steps := f.running()
	routes := f.step.job.task.routes
	var all []func(T)
	for _, u := range readers {
		all = append(all, u.open(routes[u.Inlet]))
	}
	for i, u := range steps {
		take := u.open(routes[u.Inlet])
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
	readers, steps := f.running()
	if all := append(readers, steps...); len(all) == 1 && all[0].openPairs != nil {
		return all[0].openPairs(f.step.job.task.routes[all[0].Inlet])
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

// pairUse is a use that takes a key and a value apart.
func pairUse[K, V any](open func(abi.Route) func(K, V)) use[Pair[K, V]] {
	var emit func(K, V) // several inputs of a Union may ask for it
	opened := func(r abi.Route) func(K, V) {
		if emit == nil {
			emit = open(r)
		}
		return emit
	}
	return use[Pair[K, V]]{
		open: func(r abi.Route) func(Pair[K, V]) {
			emit := opened(r)
			return func(p Pair[K, V]) { emit(p.Key, p.Value) }
		},
		openPairs: func(r abi.Route) any { return opened(r) },
	}
}

// read returns the records that each yields.
func read[T any](s step, from abi.Source, each func(yield func(T))) Dataset[T] {
	out := newDataset[T](s.add(abi.Node{Op: abi.Read, Source: from}))
	out.flow.start = func() { each(out.flow.emitter()) }
	return out
}

// then adds a step after in. In a task that runs it, open returns its function for each record.
func then[T, U any](s step, in Dataset[T], open func(out *flow[U]) func(T)) Dataset[U] {
	out := newDataset[U](s.add(abi.Node{Op: abi.Step}))
	connect(out.flow.node, in, pairCodec{}, use[T]{open: func(abi.Route) func(T) { return open(out.flow) }})
	return out
}

// pass returns the records of all the inputs as they are. The host may have those of an input kept for a later stage.
func pass[T any](s step, inputs []Dataset[T]) Dataset[T] {
	out := newDataset[T](s.add(abi.Node{Op: abi.Pass}))
	n, t := out.flow.node, s.job.task
	c, problem := recordCodec[T](fieldRules{})
	for i, in := range inputs {
		connect(n, in, c, use[T]{
			open: func(r abi.Route) func(T) {
				if r.Output != abi.None {
					return recordEmitter[T](t, r.Output, c)
				}
				return out.flow.emitter()
			},
			openPairs: func(r abi.Route) any {
				if r.Output != abi.None {
					return nil
				}
				return out.flow.directPairs()
			},
		})
		if problem != "" {
			n.Inputs[i] = abi.Input{From: in.flow.number, Unfit: "Bobbin " + problem}
		}
		n.enter = append(n.enter, func() { eachRecord(t, c, out.flow.emitter()) })
	}
	return out
}

// writeRecords makes in an input of n, which is always written.
func writeRecords[T any](n *node, in Dataset[T], c pairCodec) {
	connect(n, in, c, use[T]{open: func(r abi.Route) func(T) { return recordEmitter[T](n.step.job.task, r.Output, c) }})
}

// recordEmitter returns a function that writes records to a port.
func recordEmitter[T any](t *task, port int, c pairCodec) func(T) {
	// The record is the key of the row, and the codec finds both its parts there.
	emit := newEmitter[T, struct{}](t.newOutput(port, c, unsafe.Sizeof(row[T, struct{}]{})))
	return func(record T) { emit(record, struct{}{}) }
}

// writePairs is writeRecords for a shuffle, with codecs that each start at offset zero.
func writePairs[K, V any](n *node, in Dataset[Pair[K, V]], c pairCodec) {
	connect(n, in, c, pairUse(func(r abi.Route) func(K, V) { return pairWriter[K, V](n.step.job.task, r.Output, c) }))
}

func pairWriter[K, V any](t *task, port int, c pairCodec) func(K, V) {
	return newEmitter[K, V](t.newOutput(port, c.valueAt(unsafe.Offsetof(row[K, V]{}.value)), unsafe.Sizeof(row[K, V]{})))
}
