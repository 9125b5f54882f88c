// Package decode reads what a Parquet file stores: its footer, its pages, and the levels and
// values in those. It trusts no count and no size, and knows nothing of records or of Go's types.
package decode

import "fmt"

// A Problem is a fault in a file. Any other error is one of the storage that the file is in.
type Problem string

func (p Problem) Error() string { return string(p) }

func damaged(format string, args ...any) error {
	return Problem("the Parquet data is damaged: " + fmt.Sprintf(format, args...))
}

// padding is the capacity that follows every buffer, since package bitpack loads bytes past the last value.
const padding = 64

// A budget is the memory that the reading of one file may take.
type budget struct{ limit, used int64 }

func (b *budget) take(size int64, what string) error {
	if size > b.limit-b.used {
		return Problem(fmt.Sprintf("%s needs %s, and %s of the %s for reading Parquet are left: "+
			"raise --memory, read fewer columns, or write the file with smaller pages and row groups",
			what, mebibytes(size), mebibytes(b.limit-b.used), mebibytes(b.limit)))
	}
	b.used += size
	return nil
}

func mebibytes(size int64) string { return fmt.Sprintf("%.1fMiB", float64(size)/(1<<20)) }

// resize gives a buffer a length, and may lose its contents.
func (b *budget) resize(buffer *[]byte, size int64, what string) error {
	if size+padding > int64(cap(*buffer)) {
		b.used -= int64(cap(*buffer))
		*buffer = nil
		// Pages differ a little in size, and each should not get a new buffer.
		spare := padding + min(size/16, 64<<10)
		if err := b.take(size+spare, what); err != nil {
			return err
		}
		*buffer = make([]byte, size+spare)
	}
	*buffer = (*buffer)[:size]
	return nil
}

// Resized returns a slice of length n with any contents, in the memory of s if that is enough.
func Resized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}
