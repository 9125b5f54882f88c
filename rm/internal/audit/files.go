package audit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

const keptFiles = 8

// Files are one ResourceManager's own record, as JSON Lines. When a file is full it becomes FILE.1,
// the one before FILE.2, and so on, and the oldest goes. They are safe for concurrent use.
type Files struct {
	path  string
	limit int64 // of one file

	mu   sync.Mutex
	file *os.File
	size int64
}

// OpenFiles appends to the file at path. All the files together hold about limit bytes.
func OpenFiles(path string, limit int64) (*Files, error) {
	f := &Files{path: path, limit: limit / keptFiles}
	return f, f.open()
}

func (f *Files) open() (err error) {
	if f.file, err = os.OpenFile(f.path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err != nil {
		return err
	}
	f.size, err = f.file.Seek(0, io.SeekEnd)
	return err
}

func (f *Files) name(age int) string {
	if age == 0 {
		return f.path
	}
	return fmt.Sprint(f.path, ".", age)
}

func (f *Files) append(e Entry) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.size >= f.limit {
		if err := f.rotate(); err != nil {
			return err
		}
	}
	n, err := f.file.Write(append(line, '\n'))
	if err != nil { // half a line would spoil the next one too
		return errors.Join(err, f.file.Truncate(f.size))
	}
	f.size += int64(n)
	return nil
}

func (f *Files) rotate() error {
	for age := keptFiles - 1; age > 0; age-- {
		if err := os.Rename(f.name(age-1), f.name(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	full := f.file
	defer full.Close()
	return f.open()
}

// replay visits the entries that are later than after, oldest first.
func (f *Files) replay(after time.Time, visit func(Entry) error) error {
	files, err := f.openAll()
	for _, file := range files {
		if err == nil {
			err = replayFile(file, after, visit)
		}
		file.Close()
	}
	return err
}

// openAll opens the files in one step, so that a rotation cannot make the reader miss one.
func (f *Files) openAll() (oldestFirst []*os.File, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for age := keptFiles - 1; age >= 0; age-- {
		file, err := os.Open(f.name(age))
		if err == nil {
			oldestFirst = append(oldestFirst, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return oldestFirst, err
		}
	}
	return oldestFirst, nil
}

func replayFile(file *os.File, after time.Time, visit func(Entry) error) error {
	const clockSlack = time.Minute // a file system's clock is coarse, and may be another machine's
	info, err := file.Stat()
	if err != nil || info.ModTime().Add(clockSlack).Before(after) {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var e Entry
		if json.Unmarshal(line, &e) != nil || !e.Time.After(after) { // a crash may have spoiled a line
			continue
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}

// Close closes the file.
func (f *Files) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file.Close()
}
