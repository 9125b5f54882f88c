package amsdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/test/example"
)

// Each example gives example.Submit the main function of a whole program, which then runs on a real cluster.
func TestMain(m *testing.M) { example.Main(m) }

// A master whose results decide its next tasks. It squares a number until that passes 1000.
func ExampleRunner() {
	example.Submit(func() {
		amsdk.Main(func(ctx context.Context, m *amsdk.Master) error {
			runner := amsdk.NewRunner(m)
			group := runner.Group(amsdk.GroupConfig{Name: "square", Launch: amsdk.Command("expr"), Capture: true})
			square := func(n string) { group.Add(amsdk.Task{ID: n, Args: []string{n, "*", n}}) }
			square("3")
			return runner.Run(ctx, func(result amsdk.Result) error {
				if result.Err != nil {
					return result.Err
				}
				answer := strings.TrimSpace(string(result.Stdout))
				fmt.Println(result.Task.ID, "squared is", answer)
				n, err := strconv.Atoi(answer)
				if err == nil && n <= 1000 {
					square(answer)
				}
				return err
			})
		})
	}).Wait()
	// Output:
	// 3 squared is 9
	// 9 squared is 81
	// 81 squared is 6561
}

// A master at the low level. It runs one program in two containers.
func ExampleMaster() {
	example.Submit(func() {
		amsdk.Main(func(_ context.Context, m *amsdk.Master) error {
			left := 2
			m.Ask(amsdk.Ask{Count: left, Resource: amsdk.Resource{Memory: 64 * amsdk.MiB, CPU: amsdk.Core / 2}})
			for event := range m.Events() {
				switch event := event.(type) {
				case amsdk.Granted:
					m.Launch(event.Container, amsdk.Command("uname", "-a"))
				case amsdk.Refused:
					return errors.New(event.Reason)
				case amsdk.Exited:
					fmt.Println("status", event.GetExitCode(), "on", event.GetNode())
					left--
					if left == 0 {
						return nil
					}
				}
			}
			return m.Err()
		})
	}).Wait()
	// Output:
	// status 0 on node-1
	// status 0 on node-1
}

// Every program can learn where it runs, and how large it may grow.
func ExampleSelf() {
	example.Submit(func() {
		amsdk.Main(func(context.Context, *amsdk.Master) error {
			self, err := amsdk.Self()
			if err != nil {
				return err
			}
			fmt.Println("on", self.Node, "with", self.Memory)
			return nil
		})
	}).Wait()
	// Output: on node-1 with 512MiB
}

// A master serves HTTP to its own tasks, which need no network, and knows which one calls.
func ExampleContainer_Listen() {
	example.Submit(func() {
		self, err := amsdk.Self()
		if err != nil {
			log.Fatal(err)
		}
		if os.Getenv("BOBBIN_TASK") != "" { // The same program is the task.
			response, err := self.Client.Get(amsdk.MasterURL + "/hello")
			if err != nil {
				log.Fatal(err)
			}
			defer response.Body.Close()
			_, _ = io.Copy(os.Stdout, response.Body)
			return
		}
		amsdk.Main(func(ctx context.Context, m *amsdk.Master) error {
			listener, err := self.Listen(ctx)
			if err != nil {
				return err
			}
			greet := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello, ", amsdk.Caller(r.Header)) }
			go func() { log.Println(http.Serve(listener, http.HandlerFunc(greet))) }()

			launch, err := m.Program("self", os.Args[1:]...)
			if err != nil {
				return err
			}
			runner := amsdk.NewRunner(m)
			runner.Group(amsdk.GroupConfig{Name: "caller", Launch: launch, Capture: true}).Add(amsdk.Task{})
			return runner.Run(ctx, func(result amsdk.Result) error {
				fmt.Println(strings.Replace(string(result.Stdout), result.Status.GetId(), "ITS OWN ID", 1))
				return result.Err
			})
		})
	}).Wait()
	// Output: hello, ITS OWN ID
}

// Each task leaves a file, and the master reads it.
func ExampleMaster_Outputs() {
	example.Submit(func() {
		amsdk.Main(func(ctx context.Context, m *amsdk.Master) error {
			launch := amsdk.Command("sh", "-c", "echo from task $BOBBIN_INDEX > note.txt")
			launch.Outputs = []string{"note.txt"}
			runner := amsdk.NewRunner(m)
			runner.Group(amsdk.GroupConfig{Name: "write", Launch: launch}).Add(make([]amsdk.Task, 2)...)
			return runner.Run(ctx, func(result amsdk.Result) error {
				if result.Err != nil {
					return result.Err
				}
				outputs, err := m.Outputs(ctx, result.Status)
				if err != nil {
					return err
				}
				text, err := fs.ReadFile(outputs, "note.txt")
				fmt.Printf("%s", text)
				return err
			})
		})
	}).Wait()
	// Unordered output:
	// from task 0
	// from task 1
}

// A master takes an order from a user, who calls it through client.Master.
func ExampleMaster_ServeClients() {
	app := example.Submit(func() {
		amsdk.Main(func(ctx context.Context, m *amsdk.Master) error {
			serving, stop := context.WithCancel(ctx)
			defer stop()
			routes := http.NewServeMux()
			routes.HandleFunc("POST /stop", func(_ http.ResponseWriter, r *http.Request) {
				fmt.Println(amsdk.User(r.Context()), "stops the application")
				stop()
			})
			if err := m.ServeClients(serving, routes); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		})
	})
	response, err := app.Master().Post(amsdk.MasterURL+"/stop", "", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	app.Wait()
	// Output:
	// 200 OK
	// admin stops the application
}
