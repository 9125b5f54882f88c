package packfile

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// An Output is a [storage.Output] that becomes a packfile. There is no staging
// folder, so an attempt's files reach the master's Output through [Output.Take]
// and [Output.Add].
type Output struct {
	Store Store

	mu       sync.Mutex
	attempts map[string]*Packfile
	idle     map[string][]*Packer // by attempt: those that hold finished files, and can take more
}

// Create starts a file of an attempt. Files that are written one after another share blobs.
func (o *Output) Create(attempt, name string) (_ storage.Writer, err error) {
	packer := o.takeIdle(attempt)
	if packer == nil {
		if packer, err = NewPacker(o.Store); err != nil {
			return nil, err
		}
	}
	packer.Begin(name)
	return &outputFile{packer: packer, output: o, attempt: attempt}, nil
}

// takeIdle returns nil if the attempt has no idle packer.
func (o *Output) takeIdle(attempt string) *Packer {
	o.mu.Lock()
	defer o.mu.Unlock()
	idle := o.idle[attempt]
	if len(idle) == 0 {
		delete(o.idle, attempt)
		return nil
	}
	o.idle[attempt] = idle[1:]
	return idle[0]
}

func (o *Output) putIdle(attempt string, packer *Packer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.idle == nil {
		o.idle = map[string][]*Packer{}
	}
	o.idle[attempt] = append(o.idle[attempt], packer)
}

type outputFile struct {
	packer  *Packer // nil once the file has ended
	output  *Output
	attempt string
}

func (f *outputFile) Write(data []byte) (int, error) {
	if f.packer == nil {
		return 0, fs.ErrClosed
	}
	return f.packer.Write(data)
}

// Sync ends the file. Its last bytes are stored by [Output.Take].
func (f *outputFile) Sync() error {
	if f.packer == nil {
		return fs.ErrClosed
	}
	f.output.putIdle(f.attempt, f.packer)
	f.packer = nil
	return nil
}

func (f *outputFile) Close() error {
	if f.packer == nil {
		return nil
	}
	files := &f.packer.packfile.Files
	*files = (*files)[:len(*files)-1]
	return f.Sync()
}

// storeIdle stores what the attempt's packers still hold, and closes them.
func (o *Output) storeIdle(attempt string) (err error) {
	for packer := o.takeIdle(attempt); packer != nil; packer = o.takeIdle(attempt) {
		if err == nil && len(packer.packfile.Files) > 0 {
			var p *Packfile
			p, err = packer.Finish()
			o.add(attempt, p)
		}
		err = cmp.Or(err, packer.Close())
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

// Take stores the rest of an attempt's files, describes them and forgets them. The description is empty if there are none.
func (o *Output) Take(attempt string) ([]byte, error) {
	err := o.storeIdle(attempt)
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.attempts[attempt]
	delete(o.attempts, attempt)
	if p == nil || err != nil {
		return nil, err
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

// Commit joins the files of the attempts that wrote parts into one packfile, checks
// it against them, and returns its digest. The client can read it once it has that.
func (o *Output) Commit(parts []storage.Part) (digest string, err error) {
	whole := &Packfile{}
	var found []storage.Part
	joined := map[string]bool{}
	for _, part := range parts {
		if p := o.attempts[part.Attempt]; p != nil && !joined[part.Attempt] {
			joined[part.Attempt] = true
			whole.Append(p)
			found = append(found, p.Parts(part.Attempt)...)
		}
	}
	if err = storage.CheckParts(parts, found); err == nil {
		digest, err = whole.Save(o.Store)
	}
	if err != nil {
		return "", fmt.Errorf("commit the output: %w", err)
	}
	return digest, nil
}

// Staged lists the files that [Output.Add] has been given.
func (o *Output) Staged() (parts []storage.Part) {
	for attempt, p := range o.attempts {
		parts = append(parts, p.Parts(attempt)...)
	}
	return parts
}

// Parts describes p's files as those of an attempt.
func (p *Packfile) Parts(attempt string) []storage.Part {
	parts := make([]storage.Part, len(p.Files))
	for i, file := range p.Files {
		parts[i] = storage.Part{Attempt: attempt, Name: file.Path, Size: file.Size}
	}
	return parts
}

// Unpack writes a packfile that an [Output] made to another output, and returns the parts to commit there.
func (p *Packfile) Unpack(store Store, to storage.Output) ([]storage.Part, error) {
	const attempt = "download"
	c := newCursor(store, p.Blobs)
	defer c.closeBlob()
	for _, file := range p.Files {
		w, err := to.Create(attempt, file.Path)
		if err != nil {
			return nil, err
		}
		if _, err = io.Copy(w, io.NewSectionReader(c, file.Offset, file.Size)); err == nil {
			err = w.Sync()
		}
		if err := cmp.Or(err, w.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	return p.Parts(attempt), nil
}
