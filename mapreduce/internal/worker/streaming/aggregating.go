package streaming

import (
	"fmt"

	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/streaming/aggregate"
)

func (a *attempt) mapAndAggregate() {
	rule := ruleOf(a.stream.MapOutput)
	emit := func(key, value []byte) { a.shuffle(pair{key, value, true}) }
	combiner := aggregate.Combiner{Memory: int(a.Budget.Record), Emit: emit}
	a.mapFiles(func(line []byte) {
		p := rule.cut(line)
		if err := combiner.Add(p.key, p.value); err != nil {
			check(fmt.Errorf("the reducer aggregate cannot use a line of the mapper's: %w\n  input: %s", err, a.file))
		}
	})
	combiner.Flush()
}

func (a *attempt) reduceByAggregate() {
	emit := func(id, result []byte) { a.output(pair{id, result, true}) }
	// No program runs, so the reducer can use the memory that is set aside for one.
	reducer := aggregate.Reducer{Memory: int(a.Budget.Guest / 2), Emit: emit}
	records := shuffled{host: a.host}
	for records.next() {
		p := mustDecode(records.key, records.value)
		check(reducer.Add(p.key, p.value))
	}
	check(reducer.Flush())
}
