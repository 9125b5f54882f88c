// Package reusestore keeps the results of tasks for their user's later runs. It does not
// know what they hold, or who may ask for them.
//
// Each result is one file, USER/KEY, whose modification time is that of its last use. There is no other
// state, so several processes may share the folder. Nothing is synced: a reader checks what it reads.
package reusestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/reuse"
)

// A Store is safe for concurrent use.
type Store struct {
	Dir string
	// Quota bounds each user's results, and MaxIdle how long one stays unused.
	Quota   resource.Bytes
	MaxIdle time.Duration

	mu    sync.Mutex
	users map[string]*account
}

var format = [4]byte{'b', 'r', 'u', 1}

// A header begins each file. The note follows it, and then the data.
type header struct {
	Format   [4]byte
	NoteSize uint32
	NoteSum  [sha256.Size]byte
	ID       [reuse.MaxID]byte
	Job      [184]byte
}

const headerSize = 256

func text(field []byte) string { return string(bytes.TrimRight(field, "\x00")) }

// folder is named by a digest, since two names may differ only in a way that a disk ignores.
func (s *Store) folder(user string) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%.16x", sha256.Sum256([]byte(user))))
}

// A Result is one to keep.
type Result struct {
	User, Key, ID string
	// Job is what listings call it.
	Job string
	// Content is the note and then the data. Size is that of both.
	Content        io.Reader
	NoteSize, Size int64
	// Since is when its application was submitted. What has been used since then does not make way for it.
	Since time.Time
}

// Put keeps a result in place of any other of its key.
func (s *Store) Put(r Result) (err error) {
	if ids.CheckDigest(r.Key) != nil || len(r.ID) > reuse.MaxID || r.NoteSize < 1 || r.NoteSize > min(reuse.MaxNote, r.Size) {
		return ErrMalformed
	}
	dir := s.folder(r.User)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	done, err := s.makeRoom(dir, resource.Footprint(headerSize+r.Size), r.Since)
	if err != nil {
		return err
	}
	defer func() { done(err == nil) }()
	file, err := os.CreateTemp(dir, unfinishedPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	h, sum := header{Format: format, NoteSize: uint32(r.NoteSize)}, sha256.New()
	copy(h.ID[:], r.ID)
	copy(h.Job[:], r.Job)
	to := io.NewOffsetWriter(file, headerSize)
	if _, err = io.CopyN(io.MultiWriter(to, sum), r.Content, r.NoteSize); err == nil {
		_, err = io.CopyN(to, r.Content, r.Size-r.NoteSize)
	}
	sum.Sum(h.NoteSum[:0])
	if err := errors.Join(err, binary.Write(file, binary.LittleEndian, h), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, r.Key))
}

// ErrMalformed refuses a result whose key, id or note is none.
var ErrMalformed = errors.New("a result needs a digest as its key, a short id and a note")

func open(path string) (file *os.File, h header, err error) {
	if file, err = os.Open(path); err != nil {
		return nil, h, err
	}
	if binary.Read(file, binary.LittleEndian, &h) != nil || h.Format != format || h.NoteSize > reuse.MaxNote {
		file.Close()
		return nil, h, reuse.ErrMissing
	}
	return file, h, nil
}

func (s *Store) open(user, key string) (*os.File, header, error) {
	if err := ids.CheckDigest(key); err != nil {
		return nil, header{}, err
	}
	return open(filepath.Join(s.folder(user), key))
}

// Note returns a result's note and marks it as used. It returns nil if there is none, or it is damaged or too old.
func (s *Store) Note(user, key string) []byte {
	file, h, err := s.open(user, key)
	if err != nil {
		return nil
	}
	defer file.Close()
	note := make([]byte, h.NoteSize)
	info, err := file.Stat()
	if _, readErr := io.ReadFull(file, note); err != nil || readErr != nil || sha256.Sum256(note) != h.NoteSum {
		return nil
	}
	now := time.Now()
	if now.Sub(info.ModTime()) > s.MaxIdle {
		return nil
	}
	_ = os.Chtimes(file.Name(), now, now) // At worst it is evicted early.
	return note
}

// Open returns a file whose next bytes are those of the range, or nil if they are not all there.
func (s *Store) Open(user string, r reuse.Range) *os.File {
	file, h, err := s.open(user, r.Key)
	if err != nil {
		return nil
	}
	start := headerSize + int64(h.NoteSize)
	if info, err := file.Stat(); err == nil && text(h.ID[:]) == r.ID && r.Offset >= 0 && r.Size >= 0 &&
		r.Size <= info.Size()-start-r.Offset {
		if _, err := file.Seek(start+r.Offset, io.SeekStart); err == nil {
			return file
		}
	}
	file.Close()
	return nil
}
