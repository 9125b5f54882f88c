package task

import (
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// sourceSpan returns the map outputs that are the task's input.
func (s *session) sourceSpan() *mapreducev1.Span {
	if s.task.Source == nil {
		return &mapreducev1.Span{End: int32(len(s.task.MapOutputs))}
	}
	return s.task.Source
}

// runs returns one partition, or [segment.All], of some of the task's map outputs.
func (s *session) runs(span *mapreducev1.Span, partition int) []extsort.Run {
	return s.runsOf(span, partition, func(*mapreducev1.MapOutput) bool { return true })
}

func (s *session) runsOf(span *mapreducev1.Span, partition int, wanted func(*mapreducev1.MapOutput) bool) (runs []extsort.Run) {
	fetcher := &prefetcher{session: s, partition: partition}
	for i := int(span.Start); i < int(span.End); i++ {
		m, place := s.task.MapOutputs[i], len(runs)
		if !wanted(m) {
			continue
		}
		fetcher.outputs = append(fetcher.outputs, m)
		runs = append(runs, extsort.Run{
			Widest: int(m.WidestBytes),
			Open: func() (io.ReadCloser, error) {
				s.progress.Step()
				defer addTime(&s.result.ShuffleSeconds, time.Now())
				body, err := fetcher.open(place)
				return counted{body, &s.fetched, &s.result.ShuffleSeconds}, err
			},
			Blame: func(err error) error {
				return fetchError{fmt.Errorf("fetch map output %s from node %s: %w", m.Name, m.Node, err), i}
			},
		})
	}
	return runs
}

// readBatches yields the records of some map outputs, one output after another. It reads a
// count of segments from each: that of one partition, or those of [segment.All].
func (s *session) readBatches(span *mapreducev1.Span, partition, segments int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var batch []byte
		// read reports whether to go on.
		read := func(run extsort.Run) (bool, error) {
			body, err := run.Open()
			if err != nil {
				return false, err
			}
			defer body.Close()
			reader := segment.NewReader(body, max(partition, 0), run.Widest)
			for ended := 0; ended < segments; {
				switch ok, err := reader.Next(); {
				case err != nil:
					return false, err
				case !ok:
					ended++
					continue
				}
				batch = abi.AppendRecord(batch, reader.Key, reader.Value)
				if len(batch) >= abi.BatchSize {
					s.progress.Step()
					if !yield(batch, nil) {
						return false, nil
					}
					batch = batch[:0]
				}
			}
			return true, nil
		}
		for _, run := range s.runs(span, partition) {
			if more, err := read(run); err != nil {
				yield(nil, run.Blame(err))
				return
			} else if !more {
				return
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

type counted struct {
	io.ReadCloser
	total   *int64
	seconds *float64
}

func addTime(seconds *float64, since time.Time) { *seconds += time.Since(since).Seconds() }

func (c counted) Read(p []byte) (int, error) {
	defer addTime(c.seconds, time.Now())
	n, err := c.ReadCloser.Read(p)
	*c.total += int64(n)
	return n, err
}
