package amsdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/bobbin-run/bobbin/amsdk"
)

// A whole master. It finds the least memory in which a program completes, with
// tasks that are added as results arrive.
func ExampleRunner() {
	amsdk.Main(func(ctx context.Context, m *amsdk.Master) error {
		runner := amsdk.NewRunner(m)
		try := func(memory amsdk.Bytes) {
			runner.Group(amsdk.GroupConfig{
				Name:     "in-" + memory.String(),
				Launch:   amsdk.Command("sort", "/usr/share/dict/words"),
				Resource: amsdk.Resource{Memory: memory},
			}).Add(amsdk.Task{})
		}
		memory := 8 * amsdk.MiB
		try(memory)
		return runner.Run(ctx, func(result amsdk.Result) error {
			if result.Status.GetReason() == amsdk.OutOfMemory {
				memory *= 2
				try(memory)
				return nil
			}
			runner.SetStatus(fmt.Sprint("stopped at ", memory))
			return result.Err
		})
	})
}

// A whole master at the low level. It runs one program in three containers.
func ExampleMaster() {
	amsdk.Main(func(_ context.Context, m *amsdk.Master) error {
		left := 3
		m.Ask(amsdk.Ask{Count: left, Resource: amsdk.Resource{Memory: 64 * amsdk.MiB, CPU: amsdk.Core / 2}})
		for event := range m.Events() {
			switch event := event.(type) {
			case amsdk.Granted:
				m.Launch(event.Container, amsdk.Command("uname", "-a"))
			case amsdk.Refused:
				return errors.New(event.Reason)
			case amsdk.Exited:
				if event.GetReason() != amsdk.Completed {
					return errors.New(event.GetDiagnostics())
				}
				if left--; left == 0 {
					return nil
				}
			}
		}
		return m.Err()
	})
}

// A master serves HTTP to its own tasks, and knows which one calls.
func ExampleContainer_Listen() {
	self, err := amsdk.Self()
	if err != nil {
		log.Fatal(err)
	}
	listener, err := self.Listen(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "hello,", amsdk.Caller(r.Header))
	})))
}

// A task calls its master, with no network of its own.
func ExampleSelf() {
	self, err := amsdk.Self()
	if err != nil {
		log.Fatal(err)
	}
	response, err := self.Client.Get(amsdk.MasterURL + "/work")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	work, err := io.ReadAll(response.Body)
	fmt.Println(string(work), err)
}
