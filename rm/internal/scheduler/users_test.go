package scheduler

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// addEndlessJobs gives a user some applications, with any priorities, that want more than there is.
func (w *world) addEndlessJobs(t *rapid.T, user, queue string, size func() resource.Resource) {
	for range rapid.IntRange(1, 4).Draw(t, "jobs") {
		w.ids++
		spec := App{
			ID: fmt.Sprint("app", w.ids), User: user, Queue: queue, Submitted: w.now,
			Priority: pick(t, "priority", 0, 1, MaxPriority, -MaxPriority),
		}
		w.both(func(s *Scheduler) error { return s.AddApp(spec) })
		w.apps = append(w.apps, spec.ID)
		w.ask(spec.ID, Ask{Count: 10_000, Resource: size()})
	}
}

// By default, users whose tasks never end come to hold equal parts, whoever came first, and whatever
// the number and priority of their applications.
func TestUsersEndUpWithEqualShares(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		users := []string{"ana", "bo", "cy"}[:rapid.IntRange(2, 3).Draw(t, "users")]
		config, queuePerUser := queues.Config{}, pick(t, "a queue for each", false, true)
		if queuePerUser {
			config.Placement = []queues.Rule{{Queue: queues.UserPlaceholder, Create: true}}
		}
		w := newWorldWith(t, config)
		oneCore := func() resource.Resource { return resource.Resource{Memory: resource.GiB, CPU: resource.Core} }
		for _, user := range users {
			queue, err := w.s.Place(user, nil, "")
			if err != nil {
				t.Fatal(err)
			}
			w.addEndlessJobs(t, user, queue, oneCore)
			w.advance(15*time.Second, w.release)
		}
		held := map[string]int{}
		for _, c := range w.held {
			held[c.app.User]++
		}
		for _, user := range users {
			// Each of the others may stay above its share by less than one container.
			if least := len(w.held)/len(users) - (len(users) - 2); held[user] < max(least, 1) {
				t.Fatalf("the users hold %v", held)
			}
		}
	})
}

func TestALoneUserIsNeverPreempted(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := newWorldWith(t, queues.Config{Root: queues.Queue{MaxRunningApps: maybe(t, "max running", 2)}})
		for range 3 {
			w.addEndlessJobs(t, "ana", "root.default", func() resource.Resource { return drawSize(t) })
			w.advance(time.Minute, func(c *Allocation) { t.Fatalf("%s lost a container", c.App) })
		}
	})
}
