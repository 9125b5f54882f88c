package rm

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

// withFakeClock runs a test against a cluster whose clock jumps ahead whenever all its goroutines
// wait. Such a clock never moves while one of them waits on a socket, so the network is in memory.
// Everything above it is real, TLS and HTTP/2 included.
func withFakeClock(t *testing.T, settings string, test func(*testing.T, *cluster)) {
	t.Parallel()
	realNow := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(realNow)) // the fake clock starts in 2000, but files get the real time
		test(t, newClusterOn(t, &memoryNetwork{}, settings))
	})
}

// A network is how the parties of a test reach each other.
type network interface {
	listen(ctx context.Context, network, address string) (net.Listener, error)
	dial(ctx context.Context, network, address string) (net.Conn, error)
}

type loopback struct{}

func (loopback) listen(ctx context.Context, network, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, network, address)
}

func (loopback) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

type memoryNetwork struct {
	mu        sync.Mutex
	listeners []memoryListener
}

type memoryListener struct {
	*bufconn.Listener
	address net.Addr
}

func (l memoryListener) Addr() net.Addr { return l.address }

// listen picks a port that has not been used, whichever is asked for.
func (n *memoryNetwork) listen(context.Context, string, string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := memoryListener{bufconn.Listen(256 << 10), &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: len(n.listeners) + 1}}
	n.listeners = append(n.listeners, l)
	return l, nil
}

func (n *memoryNetwork) dial(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	listeners := n.listeners
	n.mu.Unlock()
	for _, l := range listeners {
		if l.address.String() == address {
			return l.DialContext(ctx)
		}
	}
	return nil, fmt.Errorf("nothing listens on %s", address)
}
