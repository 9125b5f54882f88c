// Package aggregate computes several aggregates of a key's values at once, as in
//
//	SELECT flag, sum(quantity), avg(price), count(*) FROM lineitem GROUP BY flag
//
// A key's progress is a state: plain bytes, which lie in a sorter's table and travel through
// the shuffle in place of the values. States merge in any order and grouping with
// the same result, also for floats, so a job's output does not depend on how its input is split.
package aggregate

import (
	"errors"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// ErrMalformed is the error for a value or a state that does not have the types of its plan.
var ErrMalformed = errors.New("the job wrote a record that does not have the types in its plan")

// A Program makes and merges the states of one shuffle.
//
// A state has the accumulators of fixed size, and then for each least or greatest text a
// 32-bit length, which is one more than that of the text or zero for none, and the text.
type Program struct {
	results []result
	all     []accumulator
	size    int // of the accumulators that are not texts
	texts   int // how many are

	// These are what this input's values feed.
	columns []column
	counts  []int // the offsets of the counts of records
}

// An accumulator is a part of the state. Aggregates share them: a mean needs a sum and a count.
type accumulator struct {
	op            op
	input, column int
	offset, size  int // for a text, offset is its position among the texts
}

type column struct {
	*abi.Field
	size  int // of its encoding, or zero if that varies
	feeds []accumulator
}

type result struct {
	abi.Aggregate
	value, count accumulator
}

// New returns the program for one of the outputs that make a shuffle.
func New(o abi.Output) *Program {
	p := &Program{}
	for i := range o.Value {
		p.columns = append(p.columns, column{Field: &o.Value[i], size: o.Value[i].Kind.Size()})
	}
	for _, a := range o.Sink.Aggregates {
		r := result{Aggregate: a}
		if a.Function != abi.CountOf {
			r.value = p.accumulator(opOf(a.Function, a.Of.Kind), a.Input, a.Column, a.Of.Kind)
		}
		switch {
		case a.Of.Nullable:
			r.count = p.accumulator(count, a.Input, a.Column, 0)
		case a.Function == abi.CountOf || a.Function == abi.MeanOf:
			r.count = p.accumulator(count, a.Input, abi.None, 0)
		}
		p.results = append(p.results, r)
	}
	for _, a := range p.all {
		switch {
		case a.input != o.Sink.Input:
		case a.column == abi.None:
			p.counts = append(p.counts, a.offset)
		default:
			p.columns[a.column].feeds = append(p.columns[a.column].feeds, a)
		}
	}
	return p
}

func (p *Program) accumulator(o op, input, column int, kind abi.Kind) accumulator {
	if i := slices.IndexFunc(p.all, func(a accumulator) bool { return a.op == o && a.input == input && a.column == column }); i >= 0 {
		return p.all[i]
	}
	a := accumulator{op: o, input: input, column: column, offset: p.size, size: o.size(kind)}
	p.size += a.size
	if o.isForText() {
		a.offset = p.texts
		p.texts++
	}
	p.all = append(p.all, a)
	return a
}

// Start appends the state of a key with one value.
func (p *Program) Start(dst, value []byte) ([]byte, error) {
	start := len(dst)
	dst = append(dst, make([]byte, p.size)...)
	if err := p.foldFixed(dst[start:], value); err != nil || p.texts == 0 {
		return dst, err
	}
	for _, text := range p.textsOf(value) {
		dst = appendText(dst, text)
	}
	return dst, nil
}

// Fold adds a value to a state, in place. It reports false, and leaves the state
// as it is, if a text would change. The value then needs a state of its own.
func (p *Program) Fold(state, value []byte) (bool, error) {
	if p.texts > 0 && p.improvesText(state, value) {
		return false, nil
	}
	return true, p.foldFixed(state, value)
}

// Merge returns the state of the values of both states. It changes the first, and may reuse its memory.
func (p *Program) Merge(state, other []byte) ([]byte, error) {
	if len(state) < p.size || len(other) < p.size {
		return nil, ErrMalformed
	}
	for _, a := range p.all {
		if !a.op.isForText() {
			a.op.merge(a.in(state), a.in(other))
		}
	}
	if p.texts == 0 {
		return state, nil
	}
	return p.mergeTexts(state, other)
}

func (a *accumulator) in(state []byte) []byte { return state[a.offset : a.offset+a.size] }
