//go:build !wasip1

package door

import (
	"context"
	"errors"
	"net"
)

const inGuest = false

func dialHost(context.Context, uint32) (net.Conn, error) { return nil, errors.ErrUnsupported }

func listenOnHost(context.Context) net.Listener { return nil }
