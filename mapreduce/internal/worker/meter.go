package worker

import (
	"sync"

	"github.com/bobbin-run/bobbin/internal/storage"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A meter notes the name and size of each file that an attempt finishes, so that
// the commit can check that all of it is still there.
type meter struct {
	storage.Output

	mu       sync.Mutex
	finished []*mapreducev1.OutputFile
}

func (m *meter) Create(attempt, name string) (storage.Writer, error) {
	file, err := m.Output.Create(attempt, name)
	if err != nil {
		return nil, err
	}
	return &meteredFile{Writer: file, meter: m, name: name}, nil
}

// take returns the files that have been finished since the last call.
func (m *meter) take() []*mapreducev1.OutputFile {
	m.mu.Lock()
	defer m.mu.Unlock()
	finished := m.finished
	m.finished = nil
	return finished
}

type meteredFile struct {
	storage.Writer
	meter *meter
	name  string
	size  int64
}

func (f *meteredFile) Write(p []byte) (int, error) {
	n, err := f.Writer.Write(p)
	f.size += int64(n)
	return n, err
}

func (f *meteredFile) Sync() error {
	if err := f.Writer.Sync(); err != nil {
		return err
	}
	f.meter.mu.Lock()
	defer f.meter.mu.Unlock()
	f.meter.finished = append(f.meter.finished, &mapreducev1.OutputFile{Name: f.name, Size: f.size})
	return nil
}
