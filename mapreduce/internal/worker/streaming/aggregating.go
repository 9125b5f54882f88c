package streaming

import (
	"fmt"

	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/streaming/aggregate"
)

func (a *attempt) mapAndAggregate() {
	rule := ruleOf(a.stream.MapOutput)
	combiner := aggregate.Combiner{Memory: int(a.Budget.Record), Emit: func(key, value []byte) { a.shuffle(pair{key, value, true}) }}
	a.mapFiles(func(line []byte) {
		p := rule.cut(line)
		if err := combiner.Add(p.key, p.value); err != nil {
			check(fmt.Errorf("the reducer aggregate cannot use a line of the mapper's: %w\n  input: %s", err, a.file))
		}
	})
	combiner.Flush()
}

func (a *attempt) reduceByAggregate() {
	// No program runs, so its memory is free.
	reducer := aggregate.Reducer{Memory: int(a.Budget.Guest / 2), Emit: func(id, result []byte) { a.output(pair{id, result, true}) }}
	for records := (groups{host: a.host}); records.next(); {
		p := decoded(records.key, records.value)
		check(reducer.Add(p.key, p.value))
	}
	check(reducer.Flush())
}
