package localize

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/klauspost/compress/flate"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// maxIndex bounds an archive's table of contents, which is read into memory.
const maxIndex = 32 * resource.MiB

var errLargeIndex = fmt.Errorf("the archive's list of files is larger than the limit of %v", maxIndex)

// A meteredReader fails once it has been asked for more than its allowance.
type meteredReader struct {
	io.ReaderAt
	allowance int64
}

func (r *meteredReader) ReadAt(p []byte, offset int64) (int, error) {
	r.allowance -= int64(len(p))
	if r.allowance < 0 {
		return 0, errLargeIndex
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func openZip(blob *os.File) (*zip.Reader, error) {
	info, err := blob.Stat()
	if err != nil {
		return nil, err
	}
	metered := &meteredReader{blob, int64(maxIndex)}
	archive, err := zip.NewReader(metered, info.Size())
	switch {
	case errors.Is(err, errLargeIndex):
		return nil, err
	case err != nil && !errors.Is(err, zip.ErrInsecurePath): // Names are checked one by one, with better words.
		return nil, fmt.Errorf("it is not a zip archive, or is cut short: %w", err)
	}
	metered.allowance = math.MaxInt64
	archive.RegisterDecompressor(zip.Deflate, flate.NewReader)
	return archive, nil
}

func openMember(blob *os.File, name string) (io.ReadCloser, error) {
	archive, err := openZip(blob)
	if err != nil {
		return nil, err
	}
	var found *zip.File
	for _, f := range archive.File {
		if f.Name != name {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("the archive holds %.200q twice", name)
		}
		found = f
	}
	if found == nil || !found.Mode().IsRegular() {
		return nil, fmt.Errorf("the archive holds no file %.200q", name)
	}
	return openEntry(found)
}

// openEntry's reader fails if the data is longer than declared or has the wrong checksum.
func openEntry(f *zip.File) (io.ReadCloser, error) {
	const encrypted = 1
	if f.Flags&encrypted != 0 {
		return nil, fmt.Errorf("%.200q is encrypted; pack it without a password", f.Name)
	}
	r, err := f.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return nil, fmt.Errorf("%.200q is compressed by method %d; use deflate, or none", f.Name, f.Method)
	}
	return r, err
}
