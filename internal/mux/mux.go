// Package mux carries many small unary calls over one TLS connection. It is the fast way
// between a node and the ResourceManager, and HTTP remains the general one: a server may
// decline any call, and the caller then repeats it over HTTP. It knows nothing of what calls mean.
//
// A call costs a server several times less than over net/http's HTTP/2, and so does a connection.
// gRPC and ttrpc were passed over because every container would pay for their initialisers.
// Frames are small, so there is no flow control, and calls are short, so there is no cancellation.
package mux

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// Protocol is the name that a TLS handshake agrees on.
	Protocol = "bobbin-mux/1"
	// MaxBody bounds a request or a response, so that none holds up the others for long.
	MaxBody = 256 << 10

	maxFrame   = MaxBody + 64<<10
	lengthSize = 4
	// writeTimeout is how long a peer may leave the connection full.
	writeTimeout = 30 * time.Second
	// keptBuffer is the largest buffer that a connection holds on to between writes.
	keptBuffer = 1 << 10
)

// A link reads and writes frames. One goroutine reads, and any number write.
type link struct {
	conn   net.Conn
	length [lengthSize]byte

	mu       sync.Mutex
	unsent   []byte
	flushing bool
	flushed  sync.Cond
}

func newLink(conn net.Conn) *link {
	l := &link{conn: conn}
	l.flushed.L = &l.mu
	return l
}

func (l *link) read() (*pb.Frame, error) {
	if _, err := io.ReadFull(l.conn, l.length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(l.length[:])
	if size > maxFrame {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(l.conn, data); err != nil {
		return nil, err
	}
	frame := new(pb.Frame)
	return frame, proto.Unmarshal(data, frame)
}

// write sends a frame. Those that arrive during a write share the next one. A failure closes
// the connection, which is how the reader learns of it.
func (l *link) write(frame *pb.Frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unsent) > maxFrame {
		l.flushed.Wait()
	}
	sized := binary.BigEndian.AppendUint32(l.unsent, uint32(proto.Size(frame)))
	all, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(sized, frame)
	if err != nil {
		l.conn.Close()
		return
	}
	l.unsent = all
	if l.flushing {
		return
	}
	l.flushing = true
	for len(l.unsent) > 0 {
		batch := l.unsent
		l.unsent = nil
		l.mu.Unlock()
		_ = l.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // If this fails, so does the write.
		if _, err := l.conn.Write(batch); err != nil {
			l.conn.Close()
		}
		l.mu.Lock()
		if l.unsent == nil && cap(batch) <= keptBuffer {
			l.unsent = batch[:0]
		}
		l.flushed.Broadcast()
	}
	l.flushing = false
}
