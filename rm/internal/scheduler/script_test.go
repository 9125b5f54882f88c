package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// TestScripts runs the cases in testdata. A case starts with "== its name". Each
// command is a line, "verb [name] [{YAML}]", followed by its expected output,
// indented. The scheduler's sums are checked after every command.
func TestScripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no scripts found")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, script := range strings.Split("\n"+string(text), "\n== ")[1:] {
			lines := strings.Split(script, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+lines[0], func(t *testing.T) {
				runScript(t, lines[1:])
			})
		}
	}
}

func runScript(t *testing.T, lines []string) {
	s, _ := New(queues.Config{Kind: queues.Fair})
	d := &driver{s: s, now: time.Unix(0, 0), held: map[string][]*Allocation{}}
	for len(lines) > 0 {
		command := lines[0]
		var want []string
		for lines = lines[1:]; len(lines) > 0 && strings.HasPrefix(lines[0], "  "); lines = lines[1:] {
			want = append(want, lines[0][2:])
		}
		if command == "" || command[0] == '#' {
			continue
		}
		d.out = nil
		if err := d.do(command); err != nil {
			d.print("error: %v", err)
		}
		if !slices.Equal(d.out, want) {
			t.Errorf("%s\ngot:\n  %s\nwant:\n  %s", command, strings.Join(d.out, "\n  "), strings.Join(want, "\n  "))
		}
		if err := s.Check(); err != nil {
			t.Fatalf("%s: %v", command, err)
		}
	}
}

// args holds the arguments of every command.
type args struct {
	resource.Resource `yaml:",inline"`

	Count, Priority, Gang                  int
	User, Queue, Rack, Label, Away, On     string
	Groups, Nodes, Racks                   []string
	Master, Task                           resource.Resource
	Recovering, Patient, Stopped, IsMaster bool
}

// size is 1GiB and 1 CPU for a container, and 64GiB and 4 CPU for a node, unless stated.
func (a args) size(memory resource.Bytes, cores resource.CPU) resource.Resource {
	a.Memory, a.CPU = cmp.Or(a.Memory, memory*resource.GiB), cmp.Or(a.CPU, cores*resource.Core)
	return a.Resource
}

type driver struct {
	s     *Scheduler
	now   time.Time
	apps  []string
	held  map[string][]*Allocation // oldest first
	asks  uint64
	nodes int
	out   []string
}

func (d *driver) print(format string, a ...any) { d.out = append(d.out, fmt.Sprintf(format, a...)) }

func (d *driver) do(command string) error {
	head, yaml, _ := strings.Cut(command, " {")
	verb, name, _ := strings.Cut(head, " ")
	text := []byte("{" + cmp.Or(yaml, "}"))
	if verb == "config" {
		var c queues.Config
		if err := config.Decode("config", text, &c); err != nil {
			return err
		}
		return d.s.Reconfigure(c)
	}
	a := args{Count: 1, User: "ana"}
	if err := config.Decode("script", text, &a); err != nil {
		return err
	}
	switch verb {
	case "nodes": // named n1, n2, ...
		for range a.Count {
			d.nodes++
			if err := d.do(fmt.Sprintf("node n%d %s", d.nodes, text)); err != nil {
				return err
			}
		}
	case "node":
		return d.s.SetNode(Node{Name: name, Rack: a.Rack, Label: a.Label, Unavailable: a.Away, Capacity: a.size(64, 4)})
	case "forget":
		d.s.RemoveNode(name)
	case "place":
		path, err := d.s.Place(a.User, a.Groups, a.Queue)
		if err == nil {
			d.print("%s", path)
		}
		return err
	case "app":
		return d.addApp(name, a)
	case "job": // an application and its ask
		if err := d.addApp(name, a); err != nil {
			return err
		}
		return d.ask(name, a, false)
	case "ask", "master":
		return d.ask(name, a, verb == "master")
	case "cancel":
		d.s.CancelAll(name)
	case "recover":
		c, err := d.s.Recover(name, a.On, a.size(1, 1), a.IsMaster)
		if err == nil {
			d.held[name] = append(d.held[name], c)
		}
		return err
	case "finish": // the oldest tasks, one at a time
		for range a.Count {
			isTask := func(c *Allocation) bool { return !c.Master && (a.On == "" || c.Node == a.On) }
			d.release(d.held[name][slices.IndexFunc(d.held[name], isTask)])
			d.schedule()
		}
	case "end":
		d.s.RemoveApp(name)
		for len(d.held[name]) > 0 {
			d.release(d.held[name][0])
		}
		d.apps = without(d.apps, name)
	case "move":
		return d.s.UpdateApp(name, a.Queue, cmp.Or(a.Priority, d.s.apps[name].Priority))
	case "priority":
		return d.s.UpdateApp(name, d.s.apps[name].queue.path, a.Priority)
	case "blacklist":
		return d.s.SetBlacklist(name, a.Nodes)
	case "state":
		return d.s.SetQueueState(name, a.Stopped)
	case "run":
		return d.run(cmp.Or(name, "0s"))
	case "yield":
		return d.yield()
	case "why":
		d.out = d.s.Why(name, d.now)
	case "where":
		d.where(name)
	case "queues":
		d.queues(d.s.Queues())
	default:
		return fmt.Errorf("no command %s", verb)
	}
	return nil
}

func (d *driver) addApp(name string, a args) (err error) {
	if !a.Recovering {
		if a.Queue, err = d.s.Place(a.User, a.Groups, a.Queue); err != nil {
			return err
		}
	}
	err = d.s.AddApp(App{
		ID: name, User: a.User, Groups: a.Groups, Queue: a.Queue, Priority: a.Priority, Submitted: d.now,
		Master: a.Master, Task: a.Task, Recovering: a.Recovering,
	})
	if err == nil {
		d.apps = append(d.apps, name)
	}
	return err
}

func (d *driver) ask(name string, a args, master bool) error {
	d.asks++
	return d.s.Ask(name, Ask{
		ID: d.asks, Count: max(a.Count, a.Gang), Gang: a.Gang > 0, Resource: a.size(1, 1), Priority: a.Priority,
		Master: master, Nodes: a.Nodes, Racks: a.Racks, Label: a.Label, Patient: a.Patient,
	})
}

func (d *driver) release(c *Allocation) {
	d.s.Release(c)
	d.held[c.App] = without(d.held[c.App], c)
}

// giveUp releases a container and asks for another like it.
func (d *driver) giveUp(c *Allocation) {
	d.release(c)
	if c.Master {
		d.s.CancelAll(c.App)
	}
	if err := d.ask(c.App, args{Resource: c.Resource, Count: 1}, c.Master); err != nil {
		d.print("error: %v", err)
	}
}

// schedule calls Schedule, prints what preemption did, and returns when to call again.
func (d *driver) schedule() time.Time {
	out := d.s.Schedule(d.now)
	for _, c := range out.Granted {
		d.held[c.App] = append(d.held[c.App], c)
	}
	for i, list := range [][]*Allocation{out.Killed, out.Spared, out.Warned} {
		if len(list) > 0 {
			what := []string{"killed", "spared", "warned"}[i]
			d.print("%v: %s %s", d.now.Sub(time.Unix(0, 0)), what, summary(list, func(c *Allocation) string {
				if c.Master {
					return c.App + "'s master"
				}
				return c.App + "@" + c.Node
			}))
		}
	}
	for _, c := range out.Killed {
		d.giveUp(c)
	}
	if len(out.Killed) > 0 {
		return d.now
	}
	return out.Next
}

func summary(list []*Allocation, key func(*Allocation) string) string {
	counts := map[string]int{}
	for _, c := range list {
		counts[key(c)]++
	}
	var parts []string
	for _, k := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s=%d", k, counts[k]))
	}
	return strings.Join(parts, " ")
}

// run lets time pass, then prints what each application holds: "a=M3" is a master and 3 tasks.
func (d *driver) run(duration string) error {
	length, err := time.ParseDuration(duration)
	end := d.now.Add(length)
	for next := d.schedule(); !next.IsZero() && !next.After(end); next = d.schedule() {
		d.now = next
	}
	d.now = end
	d.schedule()
	var parts []string
	for _, name := range d.apps {
		master, tasks := "", len(d.held[name])
		if slices.ContainsFunc(d.held[name], func(c *Allocation) bool { return c.Master }) {
			master, tasks = "M", tasks-1
		}
		parts = append(parts, fmt.Sprint(name, "=", master, tasks))
	}
	d.print("%s", strings.Join(parts, " "))
	return err
}

// yield has every master give back what is above its share, and ask for it again.
func (d *driver) yield() error {
	d.schedule()
	for _, name := range d.apps {
		given := 0
		for ; overShare(d.s, name, d.held[name]); given++ {
			d.giveUp(d.held[name][len(d.held[name])-1])
			d.schedule()
		}
		if given > 0 {
			d.print("%s gave %d", name, given)
		}
	}
	return d.run("0s")
}

func overShare(s *Scheduler, id string, held []*Allocation) bool {
	var sum vec
	for _, c := range held {
		sum.add(&c.size, 1)
	}
	share, _ := s.vec(s.Share(id))
	return !share.covers(&sum)
}

func (d *driver) where(name string) {
	d.print("%s", summary(d.held[name], func(c *Allocation) string {
		return strings.TrimSuffix(c.Node+"/"+c.Locality.String(), "/no preference")
	}))
}

// queues prints each queue, in cores.
func (d *driver) queues(q QueueStatus) {
	if q.Path != "root" {
		d.print("%s %s guarantee=%v max=%v steady=%v share=%v allocated=%v demand=%v apps=%d+%d", q.Path, q.State,
			q.Guarantee.CPU, q.Max.CPU, q.Steady.CPU, q.Share.CPU, q.Allocated.CPU, q.Demand.CPU, q.RunningApps, q.WaitingApps)
	}
	for _, child := range q.Children {
		d.queues(child)
	}
}
