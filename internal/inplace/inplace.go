// Package inplace rewrites small files in the blocks that they have. That costs far less than
// making a file or emptying one, and is not atomic.
package inplace

import (
	"errors"
	"os"
)

// Write makes data, which is not empty, the content of a private file. It creates the file if need be.
func Write(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return Fill(f, data)
}

// Fill is [Write] for a file that has just been opened. It closes the file.
func Fill(f *os.File, data []byte) error {
	_, err := f.Write(data)
	if err == nil {
		err = f.Truncate(int64(len(data)))
	}
	return errors.Join(err, f.Close())
}
