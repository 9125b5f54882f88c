package task

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
)

// A spool is a scratch file of batches, each after its length. They are all added before any is read.
type spool struct {
	file *os.File // nil while it is empty
	read int64    // the offset of the next batch
}

func (s *spool) add(dir string, batch []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(dir, "spool-"); err != nil {
			return err
		}
	}
	if _, err := s.file.Write(binary.LittleEndian.AppendUint32(nil, uint32(len(batch)))); err != nil {
		return err
	}
	_, err = s.file.Write(batch)
	return err
}

// next reads a batch into buffer's memory. The batch is empty at the end.
func (s *spool) next(buffer []byte) ([]byte, error) {
	if s.file == nil {
		return nil, nil
	}
	var header [4]byte
	if n, err := s.file.ReadAt(header[:], s.read); n == 0 && errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	size := int(binary.LittleEndian.Uint32(header[:]))
	batch := slices.Grow(buffer[:0], size)[:size]
	_, err := s.file.ReadAt(batch, s.read+int64(len(header)))
	s.read += int64(len(header) + size)
	return batch, err
}

func (s *spool) remove() error {
	file := s.file
	if file == nil {
		return nil
	}
	s.file = nil
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
