package memhost

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A task is the [abi.Host] of one run of the guest.
type task struct {
	run    *run
	number int // of its stage
	source source
	sinks  []sink
	tables []*table
	fed    bool // the job has been given a record
	err    error
}

func (t *task) serve() (err error) {
	defer func() {
		if t.err != nil {
			_ = recover() // from check, unless the guest has recovered already
			err = t.err
		}
	}()
	t.run.guest(t)
	return nil
}

// copyAll runs a stage that has no code of its own. Its source is an exchange.
func (t *task) copyAll() error {
	batch := newExchange(nil, t.source.(*exchange).records, false).batch
	for _, to := range t.sinks {
		if err := to.Add(batch); err != nil {
			return err
		}
	}
	return nil
}

// check stops the guest with a panic.
func (t *task) check(err error) {
	if err != nil {
		t.err = err
		panic(err)
	}
}

func (t *task) Params() (batch []byte) {
	for name, value := range t.run.Params {
		batch = abi.AppendRecord(batch, []byte(name), []byte(value))
	}
	return batch
}

func (t *task) Plan(plan []byte) int {
	if t.number == abi.NoStage {
		t.run.encoded = bytes.Clone(plan)
	} else if !abi.SameSteps(plan, t.run.encoded) {
		t.check(errors.New("the job connected other steps than when it was planned"))
	}
	return t.number
}

func (t *task) Read() []byte {
	batch, err := t.source.next()
	t.check(err)
	t.fed = t.fed || len(batch) > 0
	return batch
}

func (t *task) SideFile(name []byte) []byte {
	contents, ok := t.run.SideFiles[string(name)]
	if !ok {
		t.check(fmt.Errorf("the job reads the side file %q, and the case's SideFiles lack it", name))
	}
	return []byte(contents)
}

func (t *task) Count(batch []byte) {
	for len(batch) > 0 {
		var name, value []byte
		name, value, batch, _ = abi.CutRecord(batch)
		amount, _ := abi.ParseTotal(value) // an SDK encoded it
		counters := t.run.counters
		counters[string(name)] = counters[string(name)].Plus(amount)
		if len(name) == 0 || len(name) > abi.MaxCounterNameBytes || len(counters) > abi.MaxCounters {
			t.check(fmt.Errorf("the counter %q is past the limit of %d, with names of 1 to %d bytes",
				name, abi.MaxCounters, abi.MaxCounterNameBytes))
		}
	}
}

func (t *task) Wiring() []byte {
	wiring := t.run.plan.Stages[t.number].Wiring(func(int) bool { return true })
	wiring.Round, wiring.Memory = t.run.round, guestMemory
	return wiring.Encode()
}

func (t *task) Send(port int, batch []byte) {
	if 0 <= port && port < len(t.sinks) {
		t.check(t.sinks[port].Add(batch))
	} else {
		t.check(t.table(port).probe.Send(batch))
	}
}

func (t *task) table(port int) *table {
	if port < len(t.sinks) || port >= len(t.sinks)+len(t.tables) {
		t.check(fmt.Errorf("the job uses port %d, which has no table", port))
	}
	return t.tables[port-len(t.sinks)]
}

func (t *task) Receive(port int) []byte { return t.table(port).fill(nil, abi.BatchSize) }
func (t *task) File() []byte            { return []byte(t.source.file()) }
func (t *task) Write(batch []byte)      { t.Send(0, batch) }
func (t *task) Done()                   {}

func (t *task) Fail(data []byte) {
	if t.err != nil {
		return
	}
	f, _ := abi.ParseFailure(data) // an SDK encoded it
	if f.Where != "" {
		f.Message += "\n  at " + f.Where
	}
	if t.fed {
		if place := t.source.blame(f); place != "" {
			f.Message += "\n  input: " + place
		}
	}
	t.err = errors.New(f.Message)
}
