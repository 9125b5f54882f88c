package job

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// A Transfer says which of a job's paths are the client's, and so travel as
// packfiles. It never covers URLs.
type Transfer struct {
	// Inputs is the digest of the packfile that holds every input. No node is asked for one then.
	Inputs string
	Output bool
	// Witnesses are for inputs that do not travel, though the client means its own.
	Witnesses []Witness
}

// OtherDisk is in the diagnostics of a job whose witnesses failed.
const OtherDisk = "the cluster's nodes do not see the submitter's files"

// A Witness is how an input file looked to the client. It tells that file from
// another of the same name.
type Witness struct {
	Path           string
	Size           int64
	Modified, Seen time.Time
	Head           [sha256.Size]byte
}

const (
	witnessHead = 4096
	clockSlack  = 2 * time.Second
)

// NewWitness describes an open file.
func NewWitness(path string, file *os.File) (Witness, error) {
	info, err := file.Stat()
	if err != nil {
		return Witness{}, err
	}
	w := Witness{Path: path, Size: info.Size(), Modified: info.ModTime(), Seen: time.Now()}
	w.Head, err = w.head(file)
	return w, err
}

func (w Witness) head(file *os.File) ([sha256.Size]byte, error) {
	data, err := io.ReadAll(io.NewSectionReader(file, 0, min(w.Size, witnessHead)))
	return sha256.Sum256(data), err
}

// matches lets a file have grown since it was seen, as a log does.
func (w Witness) matches(file *os.File) bool {
	info, err := file.Stat()
	if err != nil {
		return false
	}
	same := info.Size() == w.Size && info.ModTime().Equal(w.Modified)
	grown := info.Size() > w.Size && info.ModTime().After(w.Seen.Add(-clockSlack))
	head, err := w.head(file)
	return (same || grown) && err == nil && head == w.Head
}

// CheckWitnesses fails if open finds other files than the client saw. One that
// it may not open is left for the job to report.
func (t Transfer) CheckWitnesses(open func(path string) (*os.File, error)) error {
	for _, w := range t.Witnesses {
		file, err := open(w.Path)
		how := "is missing"
		if err == nil {
			matches := w.matches(file)
			_ = file.Close()
			if matches { // it was only read
				continue
			}
			how = "differs"
		} else if !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		return fmt.Errorf("%s: %s %s there. Add --upload to send them, or --remote-paths to read the nodes' own", OtherDisk, w.Path, how)
	}
	return nil
}
