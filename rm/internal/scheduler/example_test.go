package scheduler_test

import (
	"fmt"
	"log"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
	"github.com/bobbin-run/bobbin/rm/queues"
)

func Example() {
	s, err := scheduler.New(queues.Config{})
	if err != nil {
		log.Fatal(err)
	}
	task := resource.Resource{Memory: resource.GiB, CPU: resource.Core}
	for _, err := range []error{
		s.SetNode(scheduler.Node{
			Name: "n1", Capacity: resource.Resource{Memory: 8 * resource.GiB, CPU: 2 * resource.Core},
		}),
		s.AddApp(scheduler.App{ID: "a", User: "ana", Queue: "root.default"}),
		s.Ask("a", scheduler.Ask{ID: 1, Count: 3, Resource: task}),
	} {
		if err != nil {
			log.Fatal(err)
		}
	}
	now := time.Now()
	granted := s.Schedule(now).Granted
	fmt.Println(len(granted), "granted")
	fmt.Println(s.Why("a", now)[0])

	s.Release(granted[0])
	fmt.Println(len(s.Schedule(now).Granted), "granted")
	// Output:
	// 2 granted
	// 1 container of 1GiB, 1 CPU waits: no node has that much free; the nearest, n1, has 0 CPU free.
	// 1 granted
}
