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

// mapFiles starts the mapper anew for each file, since a program learns the
// file's name from its environment. It does so for a file without lines too,
// and once for a task without files.
func (a *attempt) mapFiles(emit func(line []byte)) {
	mapped := map[string]bool{}
	batch := a.host.Read()
	feed := func(lines []byte) []byte {
		if len(batch) == 0 {
			batch = a.host.Read()
		}
		if string(a.host.File()) != a.file {
			return lines // the batch is for the next run of the mapper
		}
		lines, batch = a.appendMapInput(lines, batch), nil
		return lines
	}
	for first := true; first || len(batch) > 0; first = false {
		if len(batch) > 0 {
			a.file = string(a.host.File())
		} else if len(a.task.Pieces) > 0 {
			a.file = string(a.task.Pieces[0].Path)
		}
		mapped[a.file] = true
		a.pipe(job.Mapper, emit, feed)
	}
	feedNothing := func(lines []byte) []byte { return lines }
	for _, piece := range a.task.Pieces {
		if path := string(piece.Path); piece.Start == 0 && !mapped[path] {
			a.file = path
			a.pipe(job.Mapper, emit, feedNothing)
		}
	}
}

// appendMapInput adds the lines of a batch, as a mapper gets them.
func (a *attempt) appendMapInput(lines, batch []byte) []byte {
	rule := keyRule{separator: []byte(a.stream.InputKeySeparator), fields: 1}
	for len(batch) > 0 {
		var line []byte
		_, line, batch, _ = abi.CutRecord(batch)
		if len(rule.separator) > 0 {
			p := rule.cut(line)
			lines = append(append(lines, p.key...), a.stream.MapInputSeparator...)
			line = p.value
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines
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
	sorter := extsort.NewSorter(a.arena, merger, 1, int(a.Budget.Record))
	rule := ruleOf(a.stream.MapOutput)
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

	// A combiner gets its lines as a reducer does. If their separator is not the
	// mapper's, what it prints is cut as a reducer's output is.
	if a.stream.MapOutput.Separator != a.stream.ReduceInputSeparator {
		rule = ruleOf(a.stream.ReduceOutput)
	}
	records, more := segment.NewReader(sorted, 0, stats.Widest), true
	emit := func(line []byte) { a.shuffle(rule.cutCombined(line)) }
	a.pipe(job.Combiner, emit, func(lines []byte) []byte {
		a.reporter.progress.Step()
		for more && len(lines) < pipeBuffer {
			more, err = records.Next()
			checkNode(err)
			if more {
				lines = a.appendReduceInput(lines, records.Key, records.Value)
			}
		}
		return lines
	})
}

func mustDecode(key, value []byte) pair {
	p, ok := decode(key, value)
	if !ok {
		checkNode(errDamaged)
	}
	return p
}

// appendReduceInput adds a line for a reducer. It has a separator even before an empty value.
func (a *attempt) appendReduceInput(lines, key, value []byte) []byte {
	p := mustDecode(key, value)
	p.separated = true
	return append(p.appendLine(lines, a.stream.ReduceInputSeparator), '\n')
}

func (a *attempt) reduce() {
	records := shuffled{host: a.host}
	if !a.has(job.Reducer) {
		for records.next() {
			a.output(mustDecode(records.key, records.value))
		}
		return
	}
	rule := ruleOf(a.stream.ReduceOutput)
	more := records.next()
	emit := func(line []byte) { a.output(rule.cut(line)) }
	if !more {
		// Hadoop drops the output of a reducer without input. Scripts rely on that:
		// many print the total of their last key even if there was none.
		emit = func(line []byte) { fmt.Fprintf(a.config.Log, "not output, since the reducer had no input: %s\n", line) }
	}
	a.pipe(job.Reducer, emit, func(lines []byte) []byte {
		for ; more && len(lines) < pipeBuffer; more = records.next() {
			lines = a.appendReduceInput(lines, records.key, records.value)
		}
		return lines
	})
}

// shuffled reads the records of a shuffle from the host.
type shuffled struct {
	host              abi.Host
	batch, key, value []byte
}

func (s *shuffled) next() bool {
	if len(s.batch) == 0 {
		s.batch = s.host.Read()
		if len(s.batch) == 0 {
			return false
		}
	}
	keySize, valueSize := binary.LittleEndian.Uint32(s.batch), binary.LittleEndian.Uint32(s.batch[4:])
	rest := s.batch[abi.HeaderSize:]
	if keySize != abi.SameKey {
		s.key, rest = append(s.key[:0], rest[:keySize]...), rest[keySize:]
	}
	s.value, s.batch = rest[:valueSize], rest[valueSize:]
	return true
}
