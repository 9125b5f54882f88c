//go:build linux || darwin

package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// Exchange makes Local an [Exchanger].
func (Local) Exchange(a, b string) error {
	if err := ExchangeAt(unix.AT_FDCWD, a, unix.AT_FDCWD, b); err != nil {
		return &os.LinkError{Op: "exchange", Old: a, New: b, Err: err}
	}
	return nil
}
