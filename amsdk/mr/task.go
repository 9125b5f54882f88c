package mr

import (
	"slices"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A task is one run of the job's program, with its place in its input.
type task struct {
	host abi.Host
	rows rowHost // the same host, or nil

	running bool // the plan is handed over, and the fields below are set
	wiring  abi.Wiring
	routes  map[abi.Inlet]abi.Route
	outputs int // that the routes lead to

	// A step that holds records back adds a function that passes them on, once it has opened
	// the steps after it. So each list is run from its end.
	atEnd, beforeBatch []func()

	ended  bool
	taken  int    // bytes of input so far that strings may point into
	file   string // that the batch came from, once the job has asked
	record int    // records taken from the batch
}

// A rowHost also takes and gives records as they lie in memory. See [abi.Layout].
type rowHost interface {
	declare(layout []byte) int
	sendRows(port, layout int, rows []byte)
	// receiveRows gets the next batch of a port, and returns the sizes that takeRows needs room for.
	receiveRows(port, layout int) (count, texts, encoded int)
	takeRows(rows unsafe.Pointer, data []byte)
}

// inputPort stands for the task's input.
const inputPort = abi.None

// leaveBatch finishes with a batch of input, so that a failure is still blamed on the right record.
func (t *task) leaveBatch() {
	for _, pass := range slices.Backward(t.beforeBatch) {
		pass()
	}
	t.record, t.file = 0, ""
}

// nextBatch returns the next batch of input. It is never written to or used again,
// which is why a job may keep the strings that point into it.
func (t *task) nextBatch() (batch []byte) {
	if !t.ended {
		t.leaveBatch()
		batch = t.host.Read()
		t.ended, t.taken = len(batch) == 0, t.taken+len(batch)
	}
	return batch
}

// declare returns the number of the layout of a row, or abi.None if the host would have nothing to convert.
func (t *task) declare(c pairCodec, size uintptr, newKey int) int {
	layout := abi.Layout{Size: int(size), Key: c.key.slots(), Value: c.value.slots(), NewKey: newKey}
	isConverted := func(s abi.Slot) bool { return s.Form != abi.Encoded }
	if t.rows == nil || size > abi.MaxRowSize || !slices.ContainsFunc(slices.Concat(layout.Key, layout.Value), isConverted) {
		return abi.None
	}
	return t.rows.declare(layout.Encode())
}

func (c codec) slots() (all []abi.Slot) {
	for i, at := range c.places {
		slot := abi.Slot{Field: c.schema[i], Form: abi.FormOf(&c.schema[i]), Normal: at.normal}
		if slot.Form != abi.Encoded {
			slot.Offset, slot.Size = int(at.offset), int(at.size)
		}
		all = append(all, slot)
	}
	return all
}

// An outside is a field whose data lies outside its row.
type outside struct {
	places          // just the one
	last, isEncoded bool
}

func (c codec) outside() (all []outside) {
	for i := range c.schema {
		if form := abi.FormOf(&c.schema[i]); form != abi.InPlace {
			all = append(all, outside{c.places[i : i+1], i == len(c.schema)-1, form == abi.Encoded})
		}
	}
	return all
}
