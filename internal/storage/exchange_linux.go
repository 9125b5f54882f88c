package storage

import (
	"errors"

	"golang.org/x/sys/unix"
)

// ExchangeAt swaps two names, each in an open folder, as an [Exchanger] does.
func ExchangeAt(dirA int, a string, dirB int, b string) error {
	err := unix.Renameat2(dirA, a, dirB, b, unix.RENAME_EXCHANGE)
	if errors.Is(err, unix.EINVAL) { // which is how NFS and others refuse the flag
		return unix.ENOTSUP
	}
	return err
}
