package tasks

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protodelim"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A stored table is gzip of this header, and then of each attempt as a message with its length.
type header struct {
	Format  uint32
	Omitted int64
}

const format = 1

// Encode writes the table.
func (t *Table) Encode(w io.Writer) error {
	packed, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	err = binary.Write(packed, binary.BigEndian, header{format, t.omitted})
	for i := 0; i < len(t.attempts) && err == nil; i++ {
		_, err = protodelim.MarshalTo(packed, t.attempts[i].unpack(0))
	}
	return errors.Join(err, packed.Close())
}

// Decode reads what Encode wrote.
func Decode(r io.Reader) (*Table, error) {
	packed, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	var head header
	buffered := bufio.NewReader(packed)
	if err := binary.Read(buffered, binary.BigEndian, &head); err != nil {
		return nil, err
	}
	if head.Format > format {
		return nil, fmt.Errorf("they have format %d, and this version of Bobbin reads up to %d; run the newer version",
			head.Format, format)
	}
	t := &Table{omitted: head.Omitted}
	for {
		var a pb.TaskAttempt
		err := protodelim.UnmarshalFrom(buffered, &a)
		if errors.Is(err, io.EOF) {
			return t, nil
		}
		if err == nil {
			err = Check(&a)
		}
		if err != nil {
			return nil, err
		}
		t.Add(&a, math.MaxInt64)
	}
}

// Check refuses an attempt that lacks what summaries and timelines need.
func Check(a *pb.TaskAttempt) error {
	if a.Outcome < running || a.Outcome > killed {
		return errors.New("a task attempt needs an outcome")
	}
	started := a.Started.GetSeconds() > 0 && a.Started.IsValid()
	if !started || (a.Outcome != running && !a.Ended.IsValid()) {
		return errors.New("a task attempt needs a start, and an end unless it runs")
	}
	p := a.Phases
	for _, s := range []float64{
		p.GetWaitSeconds(), p.GetFetchSeconds(), p.GetCompileSeconds(), p.GetShuffleSeconds(), p.GetRunSeconds(),
	} {
		if math.IsNaN(s) || s < 0 || s > math.MaxInt32 {
			return fmt.Errorf("a task's phase cannot last %v seconds", s)
		}
	}
	return nil
}
