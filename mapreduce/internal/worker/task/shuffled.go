package task

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/aggregate"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// keyed names the records of an exchange by their keys.
type keyed struct {
	session *session
	keys    abi.Schema
	batch   []byte // the latest
	before  []byte // the key of the record before that, if its first has abi.SameKey or there is none
}

func (k *keyed) BytesRead() int64 { return k.session.fetched }
func (k *keyed) Place() string    { return k.Locate(0) }

func (k *keyed) Locate(i int) string {
	key := k.before
	for rest := k.batch; len(rest) > 0 && i >= 0; i-- {
		if header := binary.LittleEndian.Uint64(rest); uint32(header) == abi.SameKey {
			rest = rest[abi.HeaderSize+header>>32:]
		} else {
			key, _, rest, _ = abi.CutRecord(rest)
		}
	}
	return k.describe(key)
}

func (k *keyed) blame(f abi.Failure) string {
	if f.Key != "" {
		return k.describe([]byte(f.Key))
	}
	return k.Locate(f.Record - 1)
}

func (k *keyed) describe(key []byte) string {
	if len(k.keys) == 0 {
		return ""
	}
	return "key " + format.Describe(k.keys, key[:min(len(key), abi.MaxFailureText)])
}

func (*keyed) File() string                { return "" }
func (*keyed) count(*mapreducev1.Counters) {}

// A shuffleSource is one partition of every map output, merged as it arrives.
type shuffleSource struct {
	keyed
	*extsort.Stream
	sum        *abi.Field         // the type that values must fit, if they are sums
	aggregates *aggregate.Program // if values are its states
	prefix     int                // bytes before each key that only chose its partition
	grouped    bool               // mark a key's later records with abi.SameKey
	isTotal    bool               // there is one record, even if none was written

	left   int64  // how many more records may be read
	any    bool   // there has been a record
	key    []byte // of the latest record, if they are grouped
	result []byte
}

func (s *session) openShuffle(from abi.Output, grouped bool) (source, error) {
	source := &shuffleSource{
		keyed: keyed{session: s, keys: from.Key}, grouped: grouped && from.Sink.Combine == abi.NoCombiner,
		left: cmp.Or(from.Sink.Limit, math.MaxInt64),
	}
	if from.Sink.Partition == abi.ByGuest {
		source.prefix = abi.PartitionSize
	}
	if from.Sink.Combine.IsSum() {
		source.sum = &from.Value[0]
	}
	if from.Sink.Combine == abi.Aggregated {
		source.aggregates, source.isTotal = aggregate.New(from), from.Sink.Single && len(from.Key) == 0
	}
	var err error
	source.Stream, err = s.merge(from, int(s.task.Index))
	return source, err
}

func (s *shuffleSource) Fill(batch []byte, size int) (_ []byte, records int, err error) {
	s.before = append(s.before[:0], s.key...)
	for ; len(batch) < size && s.left > 0; records++ {
		ok, err := s.Next()
		if err != nil {
			return nil, 0, err
		}
		if !ok {
			s.left = 0
			break
		}
		key := s.Key[min(s.prefix, len(s.Key)):]
		value, err := s.finalValue()
		if err != nil {
			return nil, 0, withPlace(jobError{err}, s.describe(key))
		}
		if s.grouped && s.any && bytes.Equal(key, s.key) {
			batch = abi.AppendValue(batch, value)
		} else {
			batch = abi.AppendRecord(batch, key, value)
			if s.grouped {
				s.key = append(s.key[:0], key...)
			}
		}
		s.any = true
		s.left--
	}
	if s.isTotal && !s.any {
		value, err := s.aggregates.FinishEmpty(nil)
		if err != nil {
			return nil, 0, jobError{err}
		}
		batch, records, s.any = abi.AppendRecord(batch, nil, value), 1, true
	}
	s.batch = batch
	return batch, records, nil
}

// finalValue returns the current record's value as the job gets it.
func (s *shuffleSource) finalValue() (_ []byte, err error) {
	switch {
	case s.sum != nil:
		err = s.sum.CheckSum(extsort.Combined(s.Value))
	case s.aggregates != nil:
		s.result, err = s.aggregates.Finish(s.result[:0], s.Value)
		return s.result, err
	}
	return s.Value, err
}

// A batchSource hands on batches that are made elsewhere, in the sizes that are asked for.
type batchSource struct {
	keyed
	next func() ([]byte, error, bool)
	stop func()
	rest []byte // of the batch that next returned
}

func (s *session) newBatchSource(keys abi.Schema, batches iter.Seq2[[]byte, error]) *batchSource {
	source := &batchSource{keyed: keyed{session: s, keys: keys}}
	source.next, source.stop = iter.Pull2(batches)
	return source
}

func (b *batchSource) Fill(batch []byte, size int) (_ []byte, records int, err error) {
	if len(b.rest) == 0 {
		b.rest, err, _ = b.next()
		if err != nil {
			return nil, 0, err
		}
	}
	after := b.rest
	for ; len(after) > 0 && len(b.rest)-len(after) < size; records++ {
		_, _, after, _ = abi.CutRecord(after)
	}
	b.batch, b.rest = append(batch, b.rest[:len(b.rest)-len(after)]...), after
	return b.batch, records, nil
}

func (b *batchSource) Close() { b.stop() }
