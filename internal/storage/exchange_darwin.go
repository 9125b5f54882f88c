package storage

import "golang.org/x/sys/unix"

// ExchangeAt swaps two names, each in an open folder, as an [Exchanger] does.
func ExchangeAt(dirA int, a string, dirB int, b string) error {
	return unix.RenameatxNp(dirA, a, dirB, b, unix.RENAME_SWAP)
}
