package streaming

import (
	"bytes"
	"encoding/binary"

	"github.com/bobbin-run/bobbin/mapreduce/internal/data/keyfield"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// A splitter cuts a program's output into lines.
type splitter struct {
	line    func([]byte)
	tooLong func() // does not return
	limit   int
	partial []byte
}

func (s *splitter) write(data []byte) {
	for len(data) > 0 {
		line, rest, ended := bytes.Cut(data, []byte{'\n'})
		if len(s.partial)+len(line) > s.limit {
			s.tooLong()
		}
		if !ended || len(s.partial) > 0 {
			s.partial = append(s.partial, line...)
			line = s.partial
		}
		if ended {
			s.line(bytes.TrimSuffix(line, []byte{'\r'}))
			s.partial = s.partial[:0]
		}
		data = rest
	}
}

// end takes a last line that has no line break.
func (s *splitter) end() {
	if len(s.partial) > 0 {
		s.write([]byte{'\n'})
	}
}

// A pair is a line, cut after its key.
type pair struct {
	key, value []byte
	separated  bool // the line had a separator there
}

// A keyRule says that a key ends at a separator, after so many fields.
type keyRule struct {
	separator []byte
	fields    int
}

func ruleOf(r job.KeyRule) keyRule { return keyRule{[]byte(r.Separator), r.Fields} }

// cut divides a line after its key. If the line has too few separators, all of it is the key.
func (r keyRule) cut(line []byte) pair {
	for start, left := 0, r.fields; ; {
		i := bytes.Index(line[start:], r.separator)
		if i < 0 {
			return pair{key: line}
		}
		next := start + i + len(r.separator)
		left--
		if left == 0 {
			return pair{line[:start+i], line[next:], true}
		}
		start = next
	}
}

// cutCombined is cut for a combiner's lines. A key with too few fields reached
// the combiner with a separator after it. So such a line is cut at its last
// separator, or the reducer would get two.
func (r keyRule) cutCombined(line []byte) pair {
	p := r.cut(line)
	if p.separated {
		return p
	}
	if i := bytes.LastIndex(line, r.separator); i >= 0 {
		return pair{line[:i], line[i+len(r.separator):], true}
	}
	return p
}

func (p pair) appendLine(dst []byte, separator string) []byte {
	dst = append(dst, p.key...)
	if p.separated {
		dst = append(append(dst, separator...), p.value...)
	}
	return dst
}

// A codec turns pairs into the shuffle's records and back. The shuffle sorts by
// bytes, so each key follows a prefix, ORDER, whose bytes sort as the job's
// comparator would. The key itself then only breaks ties:
//
//	key    ORDER KEY
//	value  uvarint(2*len(ORDER) + separated) VALUE
type codec struct {
	order, partition *keyfield.Spec // nil for the whole key
	key, value       []byte
}

func newCodec(s *job.Stream) (*codec, error) {
	parse := func(options string) (*keyfield.Spec, error) {
		if options == "" {
			return nil, nil
		}
		spec, err := keyfield.Parse(options, s.FieldSeparator)
		return &spec, err
	}
	order, err := parse(s.Order)
	if err != nil {
		return nil, err
	}
	partition, err := parse(s.Partition)
	return &codec{order: order, partition: partition}, err
}

// encode returns a record that is valid until the next call.
func (c *codec) encode(p pair) (key, value []byte) {
	key = p.key
	if c.order != nil {
		c.key = append(c.order.AppendOrder(c.key[:0], p.key), p.key...)
		key = c.key
	}
	header := uint64(len(key)-len(p.key)) << 1
	if p.separated {
		header++
	}
	c.value = append(binary.AppendUvarint(c.value[:0], header), p.value...)
	return key, c.value
}

func decode(key, value []byte) (p pair, ok bool) {
	header, n := binary.Uvarint(value)
	orderLength, separated := header>>1, header&1 == 1
	if n <= 0 || orderLength > uint64(len(key)) {
		return pair{}, false
	}
	return pair{key[orderLength:], value[n:], separated}, true
}

// hash, modulo the reducers, is the partition that Hadoop would choose.
func (c *codec) hash(key []byte) uint32 {
	if c.partition != nil {
		return c.partition.Hash(key)
	}
	return keyfield.Hash(key)
}
