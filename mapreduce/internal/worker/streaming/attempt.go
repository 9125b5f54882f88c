package streaming

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// An attempt is one task in progress. Its methods fail by panicking, as the host's do.
type attempt struct {
	*Worker
	ctx      context.Context
	task     *mapreducev1.Task
	host     abi.Host
	reporter reporter

	file   string // that the mapper is reading
	batch  []byte // on its way to the host
	record []byte // scratch
}

var errDamaged = errors.New("a shuffled record is damaged")

func (a *attempt) run(stage int) {
	checkNode(a.tidy())
	mapOutput := ruleOf(a.stream.MapOutput)
	switch {
	case stage == reduceStage && a.stream.Aggregate:
		a.reduceByAggregate()
	case stage == reduceStage:
		a.reduce()
	case a.stream.MapOnly:
		a.mapFiles(func(line []byte) { a.output(mapOutput.cut(line)) })
	case a.stream.Aggregate:
		a.mapAndAggregate()
	case a.has(job.Combiner):
		a.mapAndCombine()
	default:
		a.mapFiles(func(line []byte) { a.shuffle(mapOutput.cut(line)) })
	}
	a.host.Write(a.batch)
	a.host.Count(a.reporter.batch())
}

func (a *attempt) write(key, value []byte) {
	a.batch = abi.AppendRecord(a.batch, key, value)
	if len(a.batch) >= abi.BatchSize {
		a.host.Write(a.batch)
		a.batch = a.batch[:0]
	}
}

func (a *attempt) output(p pair) {
	a.record = append(p.appendLine(a.record[:0], a.stream.OutputSeparator), '\n')
	a.write(nil, a.record)
}

func (a *attempt) shuffle(p pair) {
	key, value := a.codec.encode(p)
	a.record = append(binary.BigEndian.AppendUint32(a.record[:0], a.codec.hash(p.key)), key...)
	a.write(a.record, value)
}

// mapFiles starts the mapper anew for each file, which it learns from its environment.
func (a *attempt) mapFiles(emit func(line []byte)) {
	batch, mapped, input := a.host.Read(), map[string]bool{}, keyRule{[]byte(a.stream.InputKeySeparator), 1}
	for first := true; first || len(batch) > 0; first = false {
		if len(batch) > 0 {
			a.file = string(a.host.File())
		} else if len(a.task.Pieces) > 0 {
			a.file = string(a.task.Pieces[0].Path)
		}
		mapped[a.file] = true
		a.pipe(job.Mapper, emit, func(lines []byte) []byte {
			if len(batch) == 0 {
				batch = a.host.Read()
			}
			if string(a.host.File()) != a.file {
				return lines
			}
			for len(batch) > 0 {
				var line []byte
				_, line, batch, _ = abi.CutRecord(batch)
				if len(input.separator) > 0 {
					p := input.cut(line)
					lines, line = append(append(lines, p.key...), a.stream.MapInputSeparator...), p.value
				}
				lines = append(append(lines, line...), '\n')
			}
			return lines
		})
	}
	for _, piece := range a.task.Pieces {
		if path := string(piece.Path); piece.Start == 0 && !mapped[path] { // it has no lines
			a.file = path
			a.pipe(job.Mapper, emit, func(lines []byte) []byte { return lines })
		}
	}
}

// mapAndCombine sorts all that the mapper prints, and has one combiner read
// that. The host sorts its output afresh, so it may change keys.
func (a *attempt) mapAndCombine() {
	dir, err := os.MkdirTemp(a.config.Scratch, "combine-")
	checkNode(err)
	defer os.RemoveAll(dir)
	sorted, err := os.CreateTemp(dir, "sorted-")
	checkNode(err)
	defer sorted.Close()

	merger := &extsort.Merger{Dir: dir, Memory: int(a.Budget.Merge), Tick: a.reporter.progress.Step}
	sorter, rule := extsort.NewSorter(a.arena, merger, 1, int(a.Budget.Record)), ruleOf(a.stream.MapOutput)
	a.mapFiles(func(line []byte) {
		key, value := a.codec.encode(rule.cut(line))
		a.record = abi.AppendRecord(a.record[:0], key, value)
		checkNode(sorter.Add(a.record))
	})
	if sorter.Records == 0 {
		return
	}
	stats, err := sorter.Finish(sorted)
	checkNode(err)
	_, err = sorted.Seek(0, io.SeekStart)
	checkNode(err)

	// A combiner gets lines as a reducer does, so it prints keys as the mapper did only if those look alike.
	if a.stream.MapOutput.Separator != a.stream.ReduceInputSeparator {
		rule = ruleOf(a.stream.ReduceOutput)
	}
	records, more := segment.NewReader(sorted, 0, stats.Widest), true
	a.pipe(job.Combiner, func(line []byte) { a.shuffle(rule.cutCombined(line)) }, func(lines []byte) []byte {
		a.reporter.progress.Step()
		for more && len(lines) < pipeBuffer {
			more, err = records.Next()
			checkNode(err)
			if more {
				lines = a.appendInput(lines, records.Key, records.Value)
			}
		}
		return lines
	})
}

func decoded(key, value []byte) pair {
	p, ok := decode(key, value)
	if !ok {
		checkNode(errDamaged)
	}
	return p
}

// appendInput adds a line for a reducer, which has its separator even before an empty value.
func (a *attempt) appendInput(lines, key, value []byte) []byte {
	p := decoded(key, value)
	p.parted = true
	return append(p.appendLine(lines, a.stream.ReduceInputSeparator), '\n')
}

func (a *attempt) reduce() {
	records := groups{host: a.host}
	if !a.has(job.Reducer) {
		for records.next() {
			a.output(decoded(records.key, records.value))
		}
		return
	}
	rule, more := ruleOf(a.stream.ReduceOutput), records.next()
	emit := func(line []byte) { a.output(rule.cut(line)) }
	if !more {
		// Hadoop keeps nothing of such a reducer, and many a script prints a last total of no key.
		emit = func(line []byte) { fmt.Fprintf(a.config.Log, "not output, since the reducer had no input: %s\n", line) }
	}
	a.pipe(job.Reducer, emit, func(lines []byte) []byte {
		for ; more && len(lines) < pipeBuffer; more = records.next() {
			lines = a.appendInput(lines, records.key, records.value)
		}
		return lines
	})
}

// groups reads shuffled records from the host.
type groups struct {
	host              abi.Host
	batch, key, value []byte
}

func (g *groups) next() bool {
	if len(g.batch) == 0 {
		g.batch = g.host.Read()
		if len(g.batch) == 0 {
			return false
		}
	}
	keySize, valueSize := binary.LittleEndian.Uint32(g.batch), binary.LittleEndian.Uint32(g.batch[4:])
	rest := g.batch[abi.HeaderSize:]
	if keySize != abi.SameKey {
		g.key, rest = append(g.key[:0], rest[:keySize]...), rest[keySize:]
	}
	g.value, g.batch = rest[:valueSize], rest[valueSize:]
	return true
}
