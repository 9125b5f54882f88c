package worker

import (
	"sync/atomic"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// A meter counts the files that an attempt writes, so that a master can tell
// later whether all of them are still there.
type meter struct {
	storage.Output
	files atomic.Int32
}

func (m *meter) Create(attempt, name string) (storage.Writer, error) {
	m.files.Add(1)
	return m.Output.Create(attempt, name)
}
