package task

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/mapreduce/extsort"
	"github.com/bobbin-run/bobbin/internal/mapreduce/input"
	"github.com/bobbin-run/bobbin/internal/mapreduce/output"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A source is a task's input: one implementation for each format.
type source interface {
	// Fill appends records to batch until it holds size bytes, and returns how
	// many. There is at least one, unless the input has ended.
	Fill(batch []byte, size int) ([]byte, int, error)
	BytesRead() int64
	// Place says cheaply where the latest batch starts.
	Place() string
	// Locate says where record i of the latest batch is, or one before it.
	Locate(i int) string
	// blame says which input a guest failed on.
	blame(abi.Failure) string
	Close()
}

func (s *session) openSource(plan abi.Plan) (source, error) {
	stage := plan.Stages[s.task.Stage]
	if stage.Source == abi.Shuffle {
		return s.openShuffle(plan.Stages[s.task.Stage-1], !stage.Copies)
	}
	var split input.Split
	for _, p := range s.task.Pieces {
		split = append(split, input.Piece{File: input.File{Path: string(p.Path), Size: p.FileSize}, Start: p.Start, End: p.End})
	}
	return lineSource{input.NewLines(s.runner.Files, split, int(s.runner.Budget.Record))}, nil
}

type lineSource struct{ *input.Lines }

func (l lineSource) blame(f abi.Failure) string { return l.Locate(f.Record - 1) }

func (s *session) newMerger(combine abi.Combiner) *extsort.Merger {
	m := &extsort.Merger{Dir: s.scratch, Memory: int(s.runner.Budget.Merge), Combine: combine, Tick: s.progress.step}
	s.mergers = append(s.mergers, m)
	return m
}

// A shuffleSource is one partition of every map output, merged as it arrives.
type shuffleSource struct {
	*extsort.Stream
	keys    abi.Schema
	grouped bool // mark a key's later records with abi.SameKey

	fetched int64
	any     bool   // there has been a record
	ended   bool   // there is no further one
	key     []byte // of the latest record
	first   []byte // key of the latest batch's first record
}

func (s *session) openShuffle(from abi.Stage, grouped bool) (source, error) {
	source := &shuffleSource{keys: from.Key, grouped: grouped && from.Combine == abi.NoCombiner}
	partition := int(s.task.Index)
	runs := make([]extsort.Run, len(s.task.MapOutputs))
	for i, m := range s.task.MapOutputs {
		runs[i] = extsort.Run{
			Widest: int(m.WidestBytes),
			Open: func() (io.ReadCloser, error) {
				s.progress.step()
				defer addTime(&s.result.ShuffleSeconds, time.Now())
				body, err := s.runner.Fetch(s.ctx, m.Node, m.Name, partition)
				return counted{body, &source.fetched, &s.result.ShuffleSeconds}, err
			},
			Blame: func(err error) error {
				return fetchError{fmt.Errorf("fetch map output %s from node %s: %w", m.Name, m.Node, err), i}
			},
		}
	}
	var err error
	source.Stream, err = s.newMerger(from.Combine).Open(runs, partition, 1)
	return source, err
}

func (s *shuffleSource) Fill(batch []byte, size int) ([]byte, int, error) {
	records := 0
	for ; len(batch) < size && !s.ended; records++ {
		ok, err := s.Next()
		if s.ended = !ok; s.ended {
			return batch, records, err
		}
		if records == 0 {
			s.first = append(s.first[:0], s.Key[:min(len(s.Key), abi.MaxFailureText)]...)
		}
		if s.grouped && s.any && bytes.Equal(s.Key, s.key) {
			batch = abi.AppendValue(batch, s.Value)
			continue
		}
		batch = abi.AppendRecord(batch, s.Key, s.Value)
		if s.grouped {
			s.key, s.any = append(s.key[:0], s.Key...), true
		}
	}
	return batch, records, nil
}

func (s *shuffleSource) BytesRead() int64           { return s.fetched }
func (s *shuffleSource) Place() string              { return s.describe(s.first) }
func (s *shuffleSource) Locate(int) string          { return s.Place() }
func (s *shuffleSource) blame(f abi.Failure) string { return s.describe([]byte(f.Key)) }
func (s *shuffleSource) describe(key []byte) string { return "key " + output.Describe(s.keys, key) }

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

// Pieces returns a split in the form that a task carries.
func Pieces(split input.Split) (pieces []*mapreducev1.Piece) {
	for _, p := range split {
		pieces = append(pieces, &mapreducev1.Piece{Path: []byte(p.Path), Start: p.Start, End: p.End, FileSize: p.Size})
	}
	return pieces
}
