package packfile

import (
	"fmt"
	"io"
	"sync"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// An Output is a [storage.Output] that becomes a packfile. There is no staging
// folder, so an attempt's files reach the master's Output through [Output.Take]
// and [Output.Add].
type Output struct {
	Store Store
	// Publish names the committed packfile to the client. Workers leave it nil.
	Publish func(digest string)

	mu       sync.Mutex
	attempts map[string]*Packfile
}

// Create starts a file of an attempt.
func (o *Output) Create(attempt, name string) (storage.Writer, error) {
	packer, err := NewPacker(o.Store)
	if err != nil {
		return nil, err
	}
	packer.Begin(name)
	return &outputFile{packer, o, attempt}, nil
}

type outputFile struct {
	*Packer
	output  *Output
	attempt string
}

func (f *outputFile) Sync() error {
	p, err := f.Finish()
	if err == nil {
		f.output.add(f.attempt, p)
	}
	return err
}

func (o *Output) add(attempt string, p *Packfile) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.attempts == nil {
		o.attempts = map[string]*Packfile{}
	}
	if o.attempts[attempt] == nil {
		o.attempts[attempt] = &Packfile{}
	}
	o.attempts[attempt].Append(p)
}

// Take describes the files that an attempt has written, and forgets them. It is empty if there are none.
func (o *Output) Take(attempt string) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.attempts[attempt]
	delete(o.attempts, attempt)
	if p == nil {
		return nil, nil
	}
	return p.Encode()
}

// Add notes what [Output.Take] returned in a worker.
func (o *Output) Add(attempt string, taken []byte) error {
	if len(taken) == 0 {
		return nil
	}
	p, err := Decode(taken)
	if err == nil {
		o.add(attempt, p)
	}
	return err
}

// Commit publishes the files of the given attempts.
func (o *Output) Commit(attempts []string) error {
	whole := &Packfile{}
	for _, attempt := range attempts {
		if p := o.attempts[attempt]; p != nil {
			whole.Append(p)
		}
	}
	digest, err := whole.Save(o.Store)
	if err != nil {
		return fmt.Errorf("commit the output: %w", err)
	}
	o.Publish(digest)
	return nil
}

// Begin has nothing to finish: a commit takes effect with the master's verdict.
func (*Output) Begin() (done bool, err error) { return false, nil }

// Abort leaves the blobs to the client, which releases them with its application.
func (*Output) Abort() error { return nil }

// Clean is as Abort.
func (*Output) Clean() error { return nil }

// Unpack writes a packfile that an [Output] published to another output, and commits that.
func (p *Packfile) Unpack(store Store, to storage.Output) (err error) {
	const attempt = "download"
	c := newCursor(store, p.Blobs)
	defer c.hangUp()
	for _, file := range p.Files {
		w, err := to.Create(attempt, file.Path)
		if err != nil {
			return err
		}
		if _, err = io.Copy(w, io.NewSectionReader(c, file.Offset, file.Size)); err == nil {
			err = w.Sync()
		}
		if closeErr := w.Close(); err == nil {
			err = closeErr
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	return to.Commit([]string{attempt})
}
