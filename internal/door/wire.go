package door

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// On a files connection, a message is a version byte, a 32-bit length and that
// much JSON. An answer's descriptor rides on the version byte. Names are []byte
// since they need not be UTF-8.
const (
	wireVersion = 1
	maxRequest  = 16 << 10 // two paths of the longest kind, or one and a batch of names
	maxAnswer   = 1 << 20
	maxPath     = 4096
	pageSize    = 512 // entries in one answer
)

type operation string

const (
	opOpen     operation = "open"
	opCreate   operation = "create"
	opKeep     operation = "keep"
	opStat     operation = "stat"
	opReadDir  operation = "list"
	opVersions operation = "versions"
	opMkdir    operation = "mkdir"
	opRename   operation = "rename"
	opExchange operation = "exchange"
	opRestrict operation = "restrict"
	opRemove   operation = "remove"
	opSync     operation = "sync"
)

// repeatable reports whether doing op twice is the same as doing it once.
func (op operation) repeatable() bool {
	return op != opCreate && op != opKeep && op != opRename && op != opExchange
}

type request struct {
	Op   operation `json:"op"`
	Path []byte    `json:"path"`
	To   []byte    `json:"to,omitempty"`
	// Names are files in the folder at Path.
	Names [][]byte `json:"names,omitempty"`
}

type answer struct {
	Error   *remoteError `json:"error,omitempty"`
	Entries []*entry     `json:"entries,omitempty"`
	// Versions has one for each of the request's Names.
	Versions []storage.Version `json:"versions,omitempty"`
	// More says that another answer to the same request follows.
	More bool `json:"more,omitempty"`
}

// An entry is an [fs.FileInfo] that can travel.
type entry struct {
	Base     []byte      `json:"name"`
	Length   int64       `json:"size"`
	Bits     fs.FileMode `json:"mode"`
	Modified int64       `json:"modified"`          // in Unix nanoseconds
	Changed  int64       `json:"changed,omitempty"` // likewise
	Device   uint64      `json:"device,omitempty"`
	Inode    uint64      `json:"inode,omitempty"`
}

func newEntry(info fs.FileInfo) *entry {
	e := storage.EntryOf(info)
	return &entry{
		Base: []byte(info.Name()), Length: e.Size, Bits: e.Mode,
		Modified: e.Version.Modified, Changed: e.Version.Changed, Device: e.Device, Inode: e.Version.ID,
	}
}

func (e entry) Name() string       { return string(e.Base) }
func (e entry) Size() int64        { return e.Length }
func (e entry) Mode() fs.FileMode  { return e.Bits }
func (e entry) ModTime() time.Time { return time.Unix(0, e.Modified) }
func (e entry) IsDir() bool        { return e.Bits.IsDir() }

// Sys returns a [storage.Entry].
func (e entry) Sys() any {
	version := storage.Version{ID: e.Inode, Size: e.Length, Modified: e.Modified, Changed: e.Changed}
	return storage.Entry{Name: e.Name(), Size: e.Length, Mode: e.Bits, Version: version, Device: e.Device}
}

// A remoteError keeps an error's text, and its errno for [errors.Is].
type remoteError struct {
	Text  string        `json:"text"`
	Errno syscall.Errno `json:"errno,omitempty"`
}

func newRemoteError(err error) *remoteError {
	if err == nil {
		return nil
	}
	switch e := err.(type) { //nolint:errorlint // The client adds the operation and path again, but a wrapper's words must stay.
	case *fs.PathError:
		err = e.Err
	case *os.LinkError:
		err = e.Err
	}
	remote := &remoteError{Text: err.Error()}
	switch {
	case errors.As(err, &remote.Errno):
	case errors.Is(err, fs.ErrNotExist):
		remote.Errno = syscall.ENOENT
	case errors.Is(err, fs.ErrExist):
		remote.Errno = syscall.EEXIST
	case errors.Is(err, fs.ErrPermission):
		remote.Errno = syscall.EACCES
	}
	return remote
}

func (e *remoteError) Error() string { return e.Text }
func (e *remoteError) Unwrap() error { return e.Errno }

func writeMessage(conn *net.UnixConn, message any, file *os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint32([]byte{wireVersion}, uint32(len(body)))
	return send(conn, append(header, body...), file)
}

var errProtocol = errors.New("the door's other end speaks another protocol")

// readMessage reads the rest of a message whose first byte was version.
func readMessage(r io.Reader, version byte, limit uint32, message any) error {
	if version != wireVersion {
		return fmt.Errorf("%w: version %d, not %d", errProtocol, version, wireVersion)
	}
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > limit {
		return fmt.Errorf("%w: a message of %d bytes", errProtocol, size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	if err := json.Unmarshal(body, message); err != nil {
		return fmt.Errorf("%w: %w", errProtocol, err)
	}
	return nil
}
