package mr

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Aggregate returns one pair for every key, with several aggregates of its values. R is
// a struct, each of whose fields has a tag that says what it holds:
//
//	type summary struct {
//		Orders    int64      `agg:"count"`
//		Revenue   mr.Decimal `agg:"sum(Price)"`
//		Average   float64    `agg:"mean(Price)"`
//		First     time.Time  `agg:"min(At)"`
//		Last      time.Time  `agg:"max(At)"`
//		Rated     int64      `agg:"count(Stars)"`
//		Customers int64      `agg:"distinct(Customer)"`
//	}
//	byCity := mr.Aggregate[summary](ordersByCity)
//
// The name in brackets is that of a field of V. Without one, the function takes the whole value. Nulls are
// passed over, as in SQL. Where a key has only nulls, a pointer in R is nil, and any other sum is zero.
// A distinct count is exact, and takes a shuffle of its own. Sums are as in [Sum].
func Aggregate[R, K, V any](in Dataset[Pair[K, V]]) Dataset[Pair[K, R]] {
	return aggregate[R](newStep(in.job, "Aggregate"), in, abi.Sink{})
}

// Total is [Aggregate] over all records. It returns exactly one, even if there are none.
func Total[R, T any](in Dataset[T]) Dataset[R] {
	s := newStep(in.job, "Total")
	unkeyed := then(s, in, func(out *flow[Pair[struct{}, T]]) func(T) {
		emit := pairEmitter(out)
		return func(record T) { emit(struct{}{}, record) }
	})
	return values(s, aggregate[R](s, unkeyed, abi.Sink{Single: true}))
}

func aggregate[R, K, V any](s step, in Dataset[Pair[K, V]], to abi.Sink) Dataset[Pair[K, R]] {
	t := reflect.TypeFor[R]()
	keys, all := newPairCodec[K, struct{}](s).key, newCodec(s, "value", reflect.TypeFor[V](), fieldRules{})
	results := newCodec(s, "result", t, fieldRules{})
	if kindOf(t) != abi.Struct || t.NumField() != len(results.schema) {
		s.fail("mr." + s.verb + " needs a struct with a field for each aggregate and no struct inside it, not " + t.String())
	}
	var distinct []Dataset[Pair[K, struct{}]]
	to.Combine = abi.Aggregated
	for i, result := range results.schema {
		function, name := parseAggregate(s, t.Field(i))
		a := abi.Aggregate{Column: abi.None, Result: result}
		switch {
		case function == "distinct":
			refusePartition(s, in)
			ofKeys := newCodec(s, "value", reflect.TypeFor[V](), fieldRules{isKey: true})
			distinct = append(distinct, distinctValues(s, in, keys, ofKeys.named(s, name)))
			a.Input = len(distinct)
		case function != "count" || name != "":
			of := all.named(s, name)
			if len(of.schema) != 1 {
				s.fail("the field " + result.Name + " needs the name of one field in its tag, as in " + function + "(Price)")
			}
			a.Function, a.Of = abi.Function(slices.Index(aggregateFunctions, function)), of.schema[0]
			a.Column = slices.IndexFunc(all.places, func(at place) bool { return at.offset == of.places[0].offset })
		}
		checkAggregate(s, &a)
		to.Aggregates = append(to.Aggregates, a)
	}
	exchange := shuffle(s, in, pairCodec{keys, all.narrowTo(to.Aggregates)}, to)
	for _, ones := range distinct {
		writePairs(exchange, ones, pairCodec{key: keys})
	}
	return readBack[K, R](exchange, pairCodec{keys, results})
}

// narrowTo returns the codec of the fields that some aggregate takes, and numbers the aggregates' columns by it. The fields
// keep their order, since the host takes two schemas of the same kinds for the same, and passes records from one to the other.
func (c codec) narrowTo(aggregates []abi.Aggregate) (used codec) {
	for column := range c.schema {
		isUsed := false
		for i := range aggregates {
			if aggregates[i].Column == column {
				aggregates[i].Column, isUsed = len(used.schema), true
			}
		}
		if isUsed {
			used = used.then(codec{c.schema[column : column+1], c.places[column : column+1]})
		}
	}
	return used
}

// aggregateFunctions starts with those of [abi.Function], in their order.
var aggregateFunctions = []string{"count", "sum", "mean", "min", "max", "distinct"}

func parseAggregate(s step, f reflect.StructField) (function, of string) {
	function, of, hasName := strings.Cut(strings.ReplaceAll(f.Tag.Get("agg"), " ", ""), "(")
	of, isClosed := strings.CutSuffix(of, ")")
	if !slices.Contains(aggregateFunctions, function) || hasName != isClosed {
		s.fail("the field " + f.Name + ` needs a tag such as agg:"sum(Price)", with one of ` + strings.Join(aggregateFunctions, ", "))
	}
	return function, strings.TrimPrefix(of, "*")
}

func checkAggregate(s step, a *abi.Aggregate) {
	switch want := a.Function.ResultKind(a.Of.Kind); {
	case want == 0:
		s.fail("the field " + a.Result.Name + " asks for the " + a.Function.String() + " of a " + a.Of.Kind.String() + ", which has none")
	case !a.Takes():
		s.fail("the field " + a.Result.Name + " holds a " + a.Function.String() + ", and so needs a type of the kind " + want.String())
	case a.Function >= abi.MinOf && (a.Result.Bits < a.Of.Bits || a.Result.Length != a.Of.Length || a.Result.Kind != want):
		s.fail("the field " + a.Result.Name + " needs the type of the values that it holds the " + a.Function.String() + " of")
	}
}

// named returns the codec of the field or the struct of a name. The empty name is that of the whole value.
func (c codec) named(s step, name string) (part codec) {
	for i, f := range c.schema {
		if name == "" || f.Name == name || strings.HasPrefix(f.Name, name+".") {
			part = part.then(codec{c.schema[i : i+1], c.places[i : i+1]})
		}
	}
	if len(part.schema) == 0 && name != "" {
		i := findColumn(s, "mr."+s.verb, c.schema, name)
		return codec{c.schema[i : i+1], c.places[i : i+1]}
	}
	return part
}

// distinctValues returns a key once for each different value, other than null, that some fields have with it.
func distinctValues[K, V any](s step, in Dataset[Pair[K, V]], keys, fields codec) Dataset[Pair[K, struct{}]] {
	type keyed = Pair[K, V]
	c := pairCodec{key: keys.then(fields.at(unsafe.Offsetof(keyed{}.Value)))}
	first := fields.at(unsafe.Offsetof(keyed{}.Value)).places
	exchange := s.add(abi.Node{Op: abi.Exchange, Sink: abi.Sink{Combine: abi.Aggregated}})
	writeRecords(exchange, in, c)
	return afterShuffle(exchange, func(emit func(K, struct{})) {
		held := new(keyed)
		eachPair(s.job.task, c, func(p keyed, _ struct{}) {
			*held = p
			isNull := len(first) == 1 && first[0].nullable && *(*unsafe.Pointer)(unsafe.Add(unsafe.Pointer(held), first[0].offset)) == nil
			if !isNull {
				emit(p.Key, struct{}{})
			}
		})
	})
}
