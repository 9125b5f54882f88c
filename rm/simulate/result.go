package simulate

import (
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

// Result is the state of a simulation when it stopped. Times are in seconds
// from its start.
type Result struct {
	Until float64 `json:"until_seconds"`
	// Allocations counts every container granted, masters included.
	Allocations int         `json:"allocations"`
	Apps        []AppResult `json:"apps"`
	Timeline    []Sample    `json:"timeline"`
}

// The states of a simulated application.
const (
	StateNew      = "NEW" // not yet submitted
	StateRefused  = "REFUSED"
	StateAccepted = "ACCEPTED"
	StateRunning  = "RUNNING"
	StateFinished = "FINISHED"
)

// AppResult is the state of one application.
type AppResult struct {
	Name  string `json:"name"`
	Queue string `json:"queue"`
	State string `json:"state"`
	// Running, Pending and Finished count the containers of tasks. They sum to
	// the application's tasks once it is accepted.
	Running  int `json:"running"`
	Pending  int `json:"pending"`
	Finished int `json:"finished"`
	// Preempted counts the containers that were killed, masters included.
	Preempted int `json:"preempted"`
	// Wait is from submission until the first task started, or until the end.
	Wait       float64  `json:"wait_seconds"`
	FinishedAt *float64 `json:"finished_at_seconds,omitempty"`
	// Why holds the reason for a refusal, or what the application waits for.
	// Only the first hundred that wait are explained.
	Why []string `json:"why,omitempty"`
}

// Sample is the state of the queues at one time.
type Sample struct {
	At     float64       `json:"at_seconds"`
	Queues []QueueSample `json:"queues"`
}

// QueueSample is what a queue holds and is due. Each is a fraction of the
// cluster, in the resource of which it takes most.
type QueueSample struct {
	Queue     string  `json:"queue"`
	Allocated float64 `json:"allocated"`
	Share     float64 `json:"share"`
}

func sample(s *scheduler.Scheduler, at time.Duration) Sample {
	root, sample := s.Queues(), Sample{At: at.Seconds()}
	var walk func(scheduler.QueueStatus)
	walk = func(q scheduler.QueueStatus) {
		sample.Queues = append(sample.Queues, QueueSample{
			q.Path, dominant(q.Allocated, root.Max), dominant(q.Share, root.Max),
		})
		for _, child := range q.Children {
			walk(child)
		}
	}
	walk(root)
	return sample
}

func dominant(part, whole resource.Resource) float64 {
	of := func(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }
	most := max(
		of(int64(part.Memory), int64(whole.Memory)),
		of(int64(part.CPU), int64(whole.CPU)),
		of(int64(part.Disk), int64(whole.Disk)))
	for name, n := range part.Named {
		most = max(most, of(n, whole.Named[name]))
	}
	return most
}
