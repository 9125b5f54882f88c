package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/config"
)

func play(t *testing.T, text string) *Result {
	t.Helper()
	var sc Scenario
	if err := config.Decode("scenario.yaml", []byte(text), &sc); err != nil {
		t.Fatal(err)
	}
	result, err := Run(t.Context(), &sc)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestRun(t *testing.T) {
	const oneNode = "nodes: [{memory: 16GiB, cpu: 4}]\n"
	for name, c := range map[string]struct{ scenario, want string }{
		"the cluster bounds what runs": {
			"nodes: [{count: 10, memory: 16GiB, cpu: 8}]\napps: [{name: a, tasks: 100, memory: 1GiB, cpu: " +
				"1, duration: 1h}]\nuntil: 10m",
			"600s 80: a RUNNING 80/20/0 waited 0s",
		},
		"those that arrive together share from the start": {
			oneNode + "apps: [{name: a, count: 2, tasks: 9}]\nuntil: 0s",
			"0s 4: a-1 RUNNING 2/7/0 waited 0s: a-2 RUNNING 2/7/0 waited 0s",
		},
		"what happens at the end is counted, and nothing after": {
			oneNode + "apps: [{tasks: 4, duration: 1m}, {at: 10s, tasks: 9, duration: 1m}, {at: 61s}]\nuntil: 1m",
			"60s 8: app1 FINISHED 0/0/4 waited 0s: app2 RUNNING 4/5/0 waited 50s: app3 NEW 0/0/0 waited 0s",
		},
		"with no end, it runs until all is done": {
			"nodes: [{memory: 16GiB, cpu: 3}]\napps: [{name: j, count: 2, master: {cpu: 1}, tasks: 3, cpu: 2, duration: 1m}]",
			"360s 8: j-1 FINISHED 0/0/3 waited 0s: j-2 FINISHED 0/0/3 waited 180s",
		},
		"or until nothing more can happen": {
			oneNode + "apps: [{name: a, tasks: 3}, {name: b, at: 5s, cpu: 4}]",
			"5s 3: a RUNNING 3/0/0 waited 0s: b ACCEPTED 0/1/0 waited 0s",
		},
		"a refusal is a result": {
			oneNode + "apps: [{name: huge, cpu: 5}, {name: b}]\nuntil: 1s",
			"1s 1: huge REFUSED 0/0/0 waited 0s: b RUNNING 1/0/0 waited 0s",
		},
		"a preempted task starts again": {
			oneNode + "scheduler: {kind: fair, preemption: true, queues: [{name: x}, {name: y}]}\n" +
				"apps: [{name: a, queue: x, tasks: 4, duration: 1h}, {name: b, queue: y, at: 1m, duration: 1m}]",
			"3740s 6: a FINISHED 0/0/4 waited 0s: b FINISHED 0/0/1 waited 20s",
		},
		"a large task outlasts small ones that are long and out of step": {
			oneNode + "apps: [{name: s, at: 0s, duration: 7m}, {name: t, tasks: 999, duration: 10m}, {name: " +
				"large, at: 1s, cpu: 4}]\nuntil: 1h",
			"3600s 5: s FINISHED 0/0/1 waited 0s: t RUNNING 0/996/3 waited 0s: large RUNNING 1/0/0 waited 599s",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := play(t, c.scenario)
			got := fmt.Sprintf("%vs %d", r.Until, r.Allocations)
			for _, a := range r.Apps {
				got += fmt.Sprintf(": %s %s %d/%d/%d waited %vs",
					a.Name, a.State, a.Running, a.Pending, a.Finished, a.Wait)
				if (a.Pending > 0 || a.State == StateRefused) != (len(a.Why) > 0) {
					t.Errorf("%s gives the reasons %q", a.Name, a.Why)
				}
			}
			if got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if n := len(r.Timeline); n > samples+3 || r.Timeline[0].At != 0 || r.Timeline[n-1].At != r.Until {
				t.Errorf("the timeline is %v", r.Timeline)
			}
		})
	}
}

func TestExampleTimeline(t *testing.T) {
	sc, err := Load("../../examples/simulate/two-teams.yaml")
	if err != nil {
		t.Fatal(err)
	}
	r, err := Run(t.Context(), sc)
	if err != nil {
		t.Fatal(err)
	}
	var etl []string
	for _, s := range r.Timeline {
		etl = append(etl, fmt.Sprintf("%.0f", 100*s.Queues[1].Allocated))
	}
	if got, want := strings.Join(etl, " "), "0 0 0 67 67 67 67 0 0 0 0"; got != want {
		t.Errorf("each minute, etl holds %s percent, want %s", got, want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, sc); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run returned %v", err)
	}
}

func TestBadScenarios(t *testing.T) {
	const node = "nodes: [{memory: 1g, cpu: 1}]\n"
	for text, want := range map[string]string{
		"until: 1m":         "at least one node",
		"nodes: [{cpu: 1}]": ":1: nodes[0]: a node needs both",
		"nodes: [{count: 999999, memory: 1g, cpu: 1}]":                  "at most 100000 nodes",
		node + "apps:\n- {queue: nope}":                                 `:3: apps[0].queue: there is no queue "nope"`,
		node + "apps:\n- {queue: root}":                                 "is a parent",
		node + "apps:\n- {name: a}\n- {name: a}":                        `:4: apps[1].name: another application is named "a"`,
		node + "apps: [{tasks: 0}]":                                     "1 to 10000000 tasks",
		node + "apps: [{tasks: 9000000, count: 99}]":                    "at most 100000000 tasks",
		node + "apps: [{at: -1s}]":                                      "between 0s and ten years",
		node + "apps: [{task: 3}]":                                      `unknown key "task"`,
		node + "scheduler:\n  kind: lottery":                            `:3: scheduler.kind: "lottery" is not a scheduler`,
		"nodes: [{memory: 1p, cpu: 9999999}]\napps: [{tasks: 9000000}]": "could run at once",
	} {
		if err := config.Decode("s.yaml", []byte(text), &Scenario{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %s", text, err, want)
		}
	}
}

// A scenario that is accepted runs without an error, and loses no task. This also covers the scheduler
// block of the ResourceManager's config, from its text to the scheduler's decisions.
func FuzzScenario(f *testing.F) {
	f.Add(`until: 9m
nodes: [{count: 2, memory: 8GiB, cpu: 4, resources: {gpu: 1}}, {memory: 4GiB, cpu: 2, label: ssd, rack: r}]
scheduler:
  preemption: true
  queues: [{name: a, weight: 2, min: {cpu: 1}, policy: drf}, {name: p, parent: true, template: {max: {cpu: 3}}}]
  placement: [{group: g, queue: "p.{user}", create: true}]
apps:
- {queue: a, tasks: 9, duration: 2m, master: {cpu: 1}, nodes: [node-1]}
- {groups: [g], at: 5s, tasks: 3, gang: true, priority: -1, duration: 1m}
- {queue: a, label: ssd, count: 2, disk: 0}`)
	f.Add(`until: 9m
nodes: [{count: 3, memory: 8GiB, cpu: 4}]
scheduler:
  kind: capacity
  preemption: true
  preemption_grace: 0s
  reserve_after: 0s
  queues: [{name: a, capacity: 0, user_limit_factor: 1}, {name: b, max_capacity: 100, min_user_limit_percent: 25}]
apps: [{queue: a, tasks: 20, cpu: 2}, {queue: b, user: u, at: 1s, tasks: 7, duration: 1m, master: {}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		var sc Scenario
		if config.Decode("s.yaml", []byte(text), &sc) != nil {
			return
		}
		var tasks []int // of each application
		total := 0
		for _, app := range sc.Apps {
			tasks = append(tasks, slices.Repeat([]int{orOne(app.Tasks)}, orOne(app.Count))...)
			total += orOne(app.Count) * orOne(app.Tasks)
		}
		if total > 500 || sc.Until == nil || *sc.Until > time.Hour {
			t.Skip("too long to run")
		}
		result, err := Run(t.Context(), &sc)
		if err != nil {
			t.Fatal(err)
		}
		for i, a := range result.Apps {
			admitted := a.State != StateNew && a.State != StateRefused
			if admitted && (a.Running+a.Pending+a.Finished != tasks[i] || min(a.Running, a.Pending) < 0) {
				t.Errorf("of %d tasks, the result is %+v", tasks[i], a)
			}
		}
	})
}
