package amsdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
				left--
				if left == 0 {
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

// Each task leaves a file, and the master reads it.
func ExampleMaster_Outputs() {
	amsdk.Main(func(ctx context.Context, m *amsdk.Master) error {
		launch := amsdk.Command("sh", "-c", "uname -a > host.txt")
		launch.Outputs = []string{"host.txt"}
		runner := amsdk.NewRunner(m)
		runner.Group(amsdk.GroupConfig{Name: "ask", Launch: launch}).Add(make([]amsdk.Task, 3)...)
		return runner.Run(ctx, func(result amsdk.Result) error {
			if result.Err != nil {
				return result.Err
			}
			outputs, err := m.Outputs(ctx, result.Status)
			if err != nil {
				return err
			}
			text, err := fs.ReadFile(outputs, "host.txt")
			fmt.Printf("%s", text)
			return err
		})
	})
}

// A service to which users add instances, with a POST through client.Master.
func ExampleMaster_ServeClients() {
	amsdk.Main(func(ctx context.Context, m *amsdk.Master) error {
		runner := amsdk.NewRunner(m)
		workers := runner.Group(amsdk.GroupConfig{Name: "worker", Launch: amsdk.Command("sleep", "1000"), Service: true})
		routes := http.NewServeMux()
		routes.HandleFunc("POST /workers", func(w http.ResponseWriter, r *http.Request) {
			log.Println(amsdk.User(r.Context()), "adds a worker")
			if err := runner.Do(r.Context(), func() { workers.Add(amsdk.Task{}) }); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
		go func() { log.Println(m.ServeClients(ctx, routes)) }()
		return runner.Run(ctx, nil)
	})
}
