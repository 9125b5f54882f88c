// Package simulate runs the ResourceManager's scheduler on a virtual clock, so
// that an operator can try a queue configuration before a cluster depends on it.
// The same scenario always gives the same result.
package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// Limits on a scenario.
const (
	maxNodes   = 100_000
	maxApps    = 100_000
	maxTasks   = 100_000_000 // of all applications together
	maxRunning = 2_000_000   // containers at one time
	maxTime    = 10 * 365 * 24 * time.Hour
)

// Scenario is a cluster and its workload.
type Scenario struct {
	Scheduler queues.Config `yaml:"scheduler"`
	Nodes     []Nodes       `yaml:"nodes"`
	Apps      []App         `yaml:"apps"`
	// Until is when to stop. If nil, the run lasts until nothing more happens.
	Until *time.Duration `yaml:"until"`
}

// Nodes is a number of like nodes, one unless Count says otherwise. A
// scenario's nodes are named node-1, node-2 and so on, in order.
type Nodes struct {
	Count    *int              `yaml:"count"`
	Capacity resource.Resource `yaml:",inline"`
	Rack     string            `yaml:"rack"`
	Label    string            `yaml:"label"`
}

// App is an application. It asks for all of its tasks at once, each in a
// container of its own, and ends with the last of them.
type App struct {
	Name string `yaml:"name"`
	// Count repeats the application, as NAME-1, NAME-2 and so on.
	Count    *int          `yaml:"count"`
	User     string        `yaml:"user"`
	Groups   []string      `yaml:"groups"`
	Queue    string        `yaml:"queue"`
	Priority int           `yaml:"priority"`
	At       time.Duration `yaml:"at"`

	// Master, if set, is a container that must run before any task is asked for.
	Master *resource.Resource `yaml:"master"`
	Tasks  *int               `yaml:"tasks"`
	Task   resource.Resource  `yaml:",inline"`
	// Duration is how long each task runs. If nil, tasks never end.
	Duration *time.Duration `yaml:"duration"`
	Gang     bool           `yaml:"gang"`
	Label    string         `yaml:"label"`
	Nodes    []string       `yaml:"nodes"`
	Racks    []string       `yaml:"racks"`
}

// Load reads and validates a scenario. An error names the file and the line.
func Load(path string) (*Scenario, error) {
	var sc Scenario
	if err := config.Load(path, &sc); err != nil {
		return nil, err
	}
	return &sc, nil
}

// Validate reports the first thing wrong with the scenario.
func (sc *Scenario) Validate() error {
	_, err := sc.cluster()
	return err
}

// cluster validates the scenario, and returns a scheduler with its nodes.
func (sc *Scenario) cluster() (*scheduler.Scheduler, error) {
	s, err := scheduler.New(sc.Scheduler)
	if err != nil {
		return nil, config.At(err, "scheduler")
	}
	if err := checkTime(sc.Until, "until"); err != nil {
		return nil, err
	}
	nodes := 0
	for i, group := range sc.Nodes {
		if err := group.addTo(s, nodes); err != nil {
			return nil, config.At(err, "nodes", i)
		}
		nodes += orOne(group.Count)
	}
	if nodes == 0 {
		err := errors.New("a scenario needs at least one node, like nodes: [{count: 10, memory: 16GiB, cpu: 8}]")
		return nil, config.At(err, "nodes")
	}
	names, tasks := map[string]bool{}, 0
	for i, app := range sc.Apps {
		if err := app.check(s, i, names); err != nil {
			return nil, config.At(err, "apps", i)
		}
		tasks += orOne(app.Count) * orOne(app.Tasks)
		if tasks > maxTasks {
			return nil, config.At(fmt.Errorf("a scenario has at most %d tasks", maxTasks), "apps", i)
		}
	}
	if sc.mostRunning(s.Queues().Max) > maxRunning {
		return nil, config.At(fmt.Errorf("more than %d tasks could run at once, which is the limit of a simulation",
			maxRunning), "apps")
	}
	return s, nil
}

// mostRunning is an upper bound on the tasks that run at once.
func (sc *Scenario) mostRunning(cluster resource.Resource) int {
	tasks, fit := 0, 0
	for _, app := range sc.Apps {
		size := withDefaults(app.Task, resource.Core)
		tasks += orOne(app.Count) * orOne(app.Tasks)
		fit = max(fit, min(int(cluster.Memory/size.Memory), int(cluster.CPU/size.CPU)))
	}
	return min(tasks, fit)
}

func (n Nodes) addTo(s *scheduler.Scheduler, before int) error {
	if count := orOne(n.Count); count < 0 || count > maxNodes-before {
		return config.At(fmt.Errorf("a count cannot be negative, and a scenario has at most %d nodes", maxNodes), "count")
	}
	if n.Capacity.Memory == 0 || n.Capacity.CPU == 0 {
		return errors.New("a node needs both memory and cpu")
	}
	for i := range orOne(n.Count) {
		err := s.SetNode(scheduler.Node{
			Name: fmt.Sprint("node-", before+i+1), Rack: n.Rack, Label: n.Label, Capacity: n.Capacity,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// check adds the application's names to taken.
func (a App) check(s *scheduler.Scheduler, index int, taken map[string]bool) error {
	if count := orOne(a.Count); count < 0 || count > maxApps-len(taken) {
		return config.At(fmt.Errorf("a count cannot be negative, and a scenario has at most %d applications",
			maxApps), "count")
	}
	if tasks := orOne(a.Tasks); tasks < 1 || tasks > scheduler.MaxCount {
		return config.At(fmt.Errorf("an application has 1 to %d tasks", scheduler.MaxCount), "tasks")
	}
	if err := cmp.Or(checkTime(&a.At, "at"), checkTime(a.Duration, "duration")); err != nil {
		return err
	}
	// A queue that does not exist is a slip in the file. Any other refusal is a result.
	if _, err := s.Place(a.user(), a.Groups, a.Queue); errors.Is(err, scheduler.ErrNotFound) {
		return config.At(err, "queue")
	}
	for _, name := range a.names(index) {
		if taken[name] {
			return config.At(fmt.Errorf("another application is named %q", name), "name")
		}
		taken[name] = true
	}
	return nil
}

func (a App) names(index int) []string {
	name := cmp.Or(a.Name, fmt.Sprint("app", index+1))
	if orOne(a.Count) == 1 {
		return []string{name}
	}
	names := make([]string, *a.Count)
	for i := range names {
		names[i] = fmt.Sprint(name, "-", i+1)
	}
	return names
}

func (a App) user() string { return cmp.Or(a.User, "user") }

// withDefaults fills in a container's size as a real submission would.
func withDefaults(r resource.Resource, cpu resource.CPU) resource.Resource {
	r.Memory, r.CPU = cmp.Or(r.Memory, 256*resource.MiB), cmp.Or(r.CPU, cpu)
	return r
}

func checkTime(d *time.Duration, key string) error {
	if d != nil && (*d < 0 || *d > maxTime) {
		return config.At(errors.New("a time must be between 0s and ten years"), key)
	}
	return nil
}

func orOne(n *int) int {
	if n == nil {
		return 1
	}
	return *n
}
