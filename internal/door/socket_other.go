//go:build !unix

package door

import (
	"errors"
	"net"
	"os"
)

// A system without unix sockets has no door. These let its importers compile.

func StreamPair() (*net.UnixConn, *os.File, error) { return nil, nil, errors.ErrUnsupported }

func send(*net.UnixConn, []byte, *os.File) error { return errors.ErrUnsupported }

func receive(*net.UnixConn, string) (byte, *os.File, error) { return 0, nil, errors.ErrUnsupported }
