// Package types is a job that passes values of every type through every kind of step, and reports which came out.
package types

import (
	"iter"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

// A Nested has structs inside it, by value and by pointer.
type Nested struct {
	Name  string
	Inner struct {
		Small int8
		Raw   []byte
	}
	Next *struct{ Ratio float32 }
}

// A Row has a field of each type.
type Row struct {
	Pointer *int32
	List    []string
	Nested  Nested
	Time    time.Time
	Date    mr.Date
	Decimal mr.Decimal
	Map     map[string][]int64
}

// Samples is how many values each type has.
const Samples = 4

// Rows has the values of each type in ascending order.
func Rows() [Samples]Row {
	widest, _ := mr.ParseDecimal(strings.Repeat("9", 36) + ".99")
	rows := [Samples]Row{
		{Time: time.Unix(-1e9, 1).UTC(), Date: mr.NewDate(1, 1, 1), Decimal: widest.Neg()},
		{
			new(int32(math.MinInt32)), []string{}, Nested{Name: "a"}, time.Unix(0, 0).UTC(),
			-1, mr.NewDecimal(-1, 2), map[string][]int64{},
		},
		{
			new(int32(0)), []string{"", "a\x00"}, Nested{Name: "a"}, time.Unix(0, 1).UTC(),
			0, mr.NewDecimal(101, 2), map[string][]int64{"": nil},
		},
		{
			new(int32(7)), []string{strings.Repeat("é", 200)}, Nested{Name: "a\x00" + strings.Repeat("b", 200)},
			time.Unix(4e9, 999).UTC(), mr.NewDate(9999, 12, 31), widest, map[string][]int64{"a": {}, "b": {math.MinInt64, 1}},
		},
	}
	for i := range rows {
		rows[i].Nested.Inner.Small, rows[i].Nested.Inner.Raw = int8(60*i-128), []byte(strconv.Itoa(i))
	}
	rows[2].Nested.Next = &struct{ Ratio float32 }{-0.1}
	return rows
}

// Each of the facts is what a step saw: the name of a type, that of the step, and the positions of some samples.
type facts = mr.Dataset[string]

// Job reads rows from Parquet. It writes them again, and counts the facts about their fields.
func Job(job *mr.Job) {
	rows := mr.ReadParquet[Row](job.Input())
	mr.WriteParquet(rows, job.NamedOutput("parquet"))
	mr.WriteJSONLines(rows, job.NamedOutput("json"))
	all := mr.Union(
		asKey(newColumn(rows, "pointer", func(r Row) *int32 { return r.Pointer })),
		asKey(newColumn(rows, "list", func(r Row) []string { return r.List })),
		asKey(newColumn(rows, "nested", func(r Row) Nested { return r.Nested })),
		asKey(newColumn(rows, "time", func(r Row) time.Time { return r.Time })),
		asKey(newColumn(rows, "date", func(r Row) mr.Date { return r.Date })),
		asKey(newColumn(rows, "decimal", func(r Row) mr.Decimal { return r.Decimal })),
		asValue(newColumn(rows, "map", func(r Row) map[string][]int64 { return r.Map })),
	)
	mr.WriteTSV(mr.Count(mr.KeyBy(all, func(fact string) string { return fact })), job.Output())
}

type column[T any] struct {
	name    string
	values  mr.Dataset[T]
	samples []T
}

func newColumn[T any](rows mr.Dataset[Row], name string, field func(Row) T) column[T] {
	c := column[T]{name: name, values: mr.Transform(rows, func(r Row, emit func(T)) error {
		emit(field(r))
		return nil
	})}
	for _, r := range Rows() {
		c.samples = append(c.samples, field(r))
	}
	return c
}

// position is -1 for a value that has changed on its way.
func (c column[T]) position(value T) int {
	return slices.IndexFunc(c.samples, func(sample T) bool { return reflect.DeepEqual(sample, value) })
}

// report names the samples that a step saw, and leaves out repeats.
func report[T, R any](c column[T], step string, in mr.Dataset[R], saw func(R) []T) facts {
	return mr.Transform(in, func(record R, emit func(string)) error {
		words := []string{c.name, step}
		for _, value := range saw(record) {
			words = append(words, strconv.Itoa(c.position(value)))
		}
		emit(strings.Join(slices.Compact(words), " "))
		return nil
	})
}

type wrapped[T any] struct {
	Before string
	Field  T
	After  uint16
}

func asValue[T any](c column[T]) facts {
	inOrder := mr.Reduce(mr.KeyBy(c.values, func(T) bool { return true }), func(_ bool, values iter.Seq[T], emit func(bool, []T)) error {
		emit(true, slices.Collect(values))
		return nil
	})
	fields := mr.Map(c.values, func(value T, emit func(int, wrapped[T])) error {
		emit(c.position(value), wrapped[T]{"before", value, 513})
		return nil
	})
	return mr.Union(
		report(c, "value", mr.Values(inOrder), func(values []T) []T { return values }),
		report(c, "field", mr.Values(mr.Sort(fields)), func(w wrapped[T]) []T {
			if w.Before != "before" || w.After != 513 {
				return nil
			}
			return []T{w.Field}
		}),
	)
}

func asKey[T any](c column[T]) facts {
	same := func(value T) T { return value }
	different := mr.Distinct(c.values)
	few, all := mr.KeyBy(different, same), mr.Collect(different)
	table := mr.Lookup(few)
	greatest := mr.TopK(mr.KeyBy(c.values, func(value T) mr.Desc[T] { return mr.Desc[T]{Value: value} }), 1)
	return mr.Union(
		asValue(c),
		report(c, "join", mr.LeftJoin(mr.KeyBy(c.values, same), few), func(p mr.Pair[T, mr.Joined[T, *T]]) []T {
			if p.Value.Right == nil {
				return nil
			}
			return []T{p.Key, p.Value.Left, *p.Value.Right}
		}),
		report(c, "top", greatest, func(p mr.Pair[mr.Desc[T], T]) []T { return []T{p.Key.Value, p.Value} }),
		report(c, "sides", mr.Using(different, all, table), func(key T) []T {
			if value, ok := table.Get(key); ok {
				return []T{key, value, all.Value()[c.position(key)]}
			}
			return nil
		}),
	)
}
