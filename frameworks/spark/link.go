package spark

import (
	"context"
	"encoding/json"
	"net"
)

// A message passes between the master and the plug-in in its driver, as JSON. The plug-in
// sends "hello", "want" and "kill". The master sends "leave" and "exited", each as a line.
type message struct {
	Op string `json:"op"`

	Executor *executorSettings `json:"executor,omitempty"`
	UI       string            `json:"ui,omitempty"`
	Count    int               `json:"count,omitempty"`

	ID     string `json:"id,omitempty"`
	Reason string `json:"reason,omitempty"`
	Code   int32  `json:"code,omitempty"`
	// OwnFault counts an executor's end against the tasks that it ran.
	OwnFault bool `json:"own_fault,omitempty"`

	from net.Conn
}

type executorSettings struct {
	MemoryMiB   int64             `json:"memory_mib"`
	Cores       int64             `json:"cores"`
	Resources   map[string]int64  `json:"resources"`
	Driver      string            `json:"driver"`
	ClassPath   string            `json:"class_path"`
	JavaOptions []string          `json:"java_options"`
	Env         map[string]string `json:"env"`
}

// opGone is the last message of each connection.
const opGone = "gone"

// receive passes on the messages of one SparkContext after another, until ctx ends.
func receive(ctx context.Context, listener net.Listener, to chan<- message) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		for decoder := json.NewDecoder(conn); err == nil; {
			next := message{from: conn}
			if err = decoder.Decode(&next); err != nil {
				next.Op = opGone
			}
			select {
			case to <- next:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		stop()
		conn.Close()
	}
}
