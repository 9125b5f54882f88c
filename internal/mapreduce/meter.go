package mapreduce

import (
	"hash/crc64"
	"io"
	"sync/atomic"

	"github.com/bobbin-run/bobbin/internal/storage"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A meter notes what an attempt writes, so that a master can tell later whether
// all of it is still there, and whether another attempt wrote the same.
type meter struct {
	storage.Output
	files  atomic.Int32
	digest atomic.Uint64 // the sum of those of its map outputs
}

func (m *meter) Create(attempt, name string) (storage.Writer, error) {
	m.files.Add(1)
	return m.Output.Create(attempt, name)
}

// read moves the readings into a result.
func (m *meter) read(result *mapreducev1.Result) {
	result.Files, result.Digest = m.files.Swap(0), m.digest.Swap(0)
}

// A digester cannot use the faster CRC-32C: a map output holds such checksums of
// its own, which would cancel out.
type digester struct {
	io.WriteCloser
	meter *meter
	sum   uint64
}

func (d *digester) Write(p []byte) (int, error) {
	d.sum = crc64.Update(d.sum, crc64.MakeTable(crc64.ECMA), p)
	return d.WriteCloser.Write(p)
}

func (d *digester) Close() error {
	d.meter.digest.Add(d.sum)
	return d.WriteCloser.Close()
}
