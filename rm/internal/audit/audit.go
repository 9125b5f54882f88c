// Package audit keeps the record of who did what, as JSON Lines. When a file is
// full it becomes FILE.1, the one before FILE.2, and so on, and the oldest goes.
package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"
)

// An Entry is one action, carried out or refused.
type Entry struct {
	Time    time.Time `json:"time"`
	Caller  string    `json:"caller"`
	Remote  string    `json:"remote"`
	Action  string    `json:"action"`
	Detail  string    `json:"detail,omitempty"`
	Refusal string    `json:"refusal,omitempty"`
}

// KeptFiles is how many files a log has at most.
const KeptFiles = 8

const tailBytes = 4 << 20 // how far back Latest looks in one file

// A Log is safe for concurrent use.
type Log struct {
	path  string
	limit int64

	mu   sync.Mutex
	file *os.File
	size int64
}

// Open appends to the file at path, which is full at limit bytes.
func Open(path string, limit int64) (*Log, error) {
	l := &Log{path: path, limit: limit}
	return l, l.open()
}

func (l *Log) open() (err error) {
	if l.file, err = os.OpenFile(l.path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err != nil {
		return err
	}
	l.size, err = l.file.Seek(0, io.SeekEnd)
	return err
}

func (l *Log) name(age int) string {
	if age == 0 {
		return l.path
	}
	return fmt.Sprint(l.path, ".", age)
}

// Record appends an entry, with its longer fields cut short.
func (l *Log) Record(e Entry) error {
	e.Action = fmt.Sprintf("%.100s", e.Action)
	e.Detail = fmt.Sprintf("%.1000s", e.Detail)
	e.Refusal = fmt.Sprintf("%.500s", e.Refusal)
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size >= l.limit {
		if err := l.rotate(); err != nil {
			return err
		}
	}
	n, err := l.file.Write(append(line, '\n'))
	if err != nil { // half a line would spoil the next one too
		return errors.Join(err, l.file.Truncate(l.size))
	}
	l.size += int64(n)
	return nil
}

func (l *Log) rotate() error {
	for age := KeptFiles - 1; age > 0; age-- {
		if err := os.Rename(l.name(age-1), l.name(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	full := l.file
	defer full.Close()
	return l.open()
}

// Latest returns up to n entries, oldest first.
func (l *Log) Latest(n int) ([]Entry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var entries []Entry
	for age := 0; age < KeptFiles && len(entries) < n; age++ {
		tail, whole, err := readTail(l.name(age))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, line := range slices.Backward(bytes.Split(tail, []byte("\n"))) {
			var e Entry
			if len(entries) < n && json.Unmarshal(line, &e) == nil {
				entries = append(entries, e)
			}
		}
		if !whole { // going on to an older file would leave a gap
			break
		}
	}
	slices.Reverse(entries)
	return entries, nil
}

func readTail(path string) (tail []byte, whole bool, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, false, err
	}
	tail, err = io.ReadAll(io.NewSectionReader(f, max(0, size-tailBytes), tailBytes))
	return tail, size <= tailBytes, err
}

// Close closes the file.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Close()
}
