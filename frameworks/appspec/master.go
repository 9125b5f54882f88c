package appspec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const planVersion = 2

// A plan is a spec whose files are uploaded. It is the master's standard input.
type plan struct {
	Version int    `json:"version"`
	Groups  []step `json:"groups"`
}

// A step is one group of a plan.
type step struct {
	Name      string        `json:"name"`
	Launch    []byte        `json:"launch"` // an encoded amsdk.Launch
	Instances int           `json:"instances"`
	Resource  *pb.Resource  `json:"resource"`
	Timeout   time.Duration `json:"timeout,omitempty"`
	Retries   int           `json:"retries,omitempty"`
	Gang      bool          `json:"gang,omitempty"`
	Label     string        `json:"label,omitempty"`
	After     []string      `json:"after,omitempty"`
	Service   bool          `json:"service,omitempty"`
}

// RunMaster is the built-in master. It reads its plan from standard input.
func RunMaster(ctx context.Context) error {
	return amsdk.Run(ctx, amsdk.Options{}, func(ctx context.Context, m *amsdk.Master) error {
		return runPlan(ctx, m, os.Stdin)
	})
}

func runPlan(ctx context.Context, m *amsdk.Master, input io.Reader) error {
	var p plan
	err := json.NewDecoder(input).Decode(&p)
	if p.Version > planVersion {
		return fmt.Errorf("the application's plan has version %d, and this node reads only %d: upgrade the node", p.Version, planVersion)
	}
	if err != nil {
		return fmt.Errorf("read the application's plan: %w", err)
	}
	app := &application{master: m, runner: amsdk.NewRunner(m), groups: map[string]*stage{}}
	for _, s := range p.Groups {
		if err := app.add(s); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(p.Groups, func(s step) bool { return s.Service }) {
		stop, err := app.serve(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}
	app.startReady()
	if err = app.runner.Run(ctx, app.record); errors.Is(err, errStuck) {
		err = nil
	}
	return errors.Join(app.verdict(), err)
}

// failuresShown bounds the failures that the verdict spells out.
const failuresShown = 5

// An application follows a plan's groups to their end. A failed task stops no
// other, but keeps the groups after its own from starting.
type application struct {
	master  *amsdk.Master
	runner  *amsdk.Runner
	groups  map[string]*stage
	waiting []*stage
	// These count tasks. One is under way from when the runner gets it until it has a result.
	tasks, underWay, failed int
	failures                []string // the first few
}

// A stage is a step as it runs.
type stage struct {
	step
	tasks     *amsdk.Group
	ports     []string
	completed int
	outputs   []*amsdk.File // of its tasks, as the groups after it bring them
}

// ready reports whether the groups after this one may start.
func (s *stage) ready() bool {
	if s.Service {
		return s.Instances > 0 && len(s.tasks.Running()) >= s.Instances
	}
	return s.completed == s.Instances
}

func (a *application) add(s step) error {
	a.tasks += s.Instances
	if s.Instances < 1 || s.Instances > maxInstances || a.tasks > maxInstances {
		return fmt.Errorf("a group must have a task, and an application at most %d", maxInstances)
	}
	if slices.ContainsFunc(s.After, func(name string) bool { return a.groups[name] == nil }) {
		return fmt.Errorf("the plan must list group %s after those that it follows", s.Name)
	}
	launch := &amsdk.Launch{}
	if err := proto.Unmarshal(s.Launch, launch); err != nil {
		return fmt.Errorf("read the launch of group %s: %w", s.Name, err)
	}
	g := &stage{step: s, ports: launch.GetPorts()}
	config := amsdk.GroupConfig{
		Name: s.Name, After: s.After, Launch: launch, Resource: protocol.FromProto(s.Resource), Placement: amsdk.Placement{Label: s.Label},
		Retries: s.Retries, Timeout: s.Timeout, Gang: s.Gang, Service: s.Service,
		Prepare: func(_ amsdk.Task, launch *amsdk.Launch) { a.prepare(g, launch) },
	}
	if s.Service {
		config.Started = func(amsdk.Task, *amsdk.ContainerStatus) { a.startReady() }
	}
	g.tasks = a.runner.Group(config)
	a.groups[s.Name], a.waiting = g, append(a.waiting, g)
	return nil
}

// prepare gives a try the outputs and the services' addresses of the groups that it runs after.
func (a *application) prepare(g *stage, launch *amsdk.Launch) {
	if g.Service {
		launch.Env["BOBBIN_COUNT"] = strconv.Itoa(g.Instances)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(g.After))) {
		before := a.groups[name]
		launch.Files = append(launch.Files, before.outputs...)
		for port, addresses := range before.addresses() {
			launch.Env[variableName.Replace(strings.ToUpper("BOBBIN_SERVICE_"+name+"_"+port))] = strings.Join(addresses, " ")
		}
	}
}

var variableName = strings.NewReplacer("-", "_", ".", "_")

func (a *application) startReady() {
	a.waiting = slices.DeleteFunc(a.waiting, func(g *stage) bool {
		if slices.ContainsFunc(g.After, func(name string) bool { return !a.groups[name].ready() }) {
			return false
		}
		g.tasks.Add(make([]amsdk.Task, g.Instances)...)
		if !g.Service {
			a.underWay += g.Instances
		}
		return true
	})
}

// errStuck ends a run that has failed, and that only its services keep going.
var errStuck = errors.New("no task is left that could finish")

func (a *application) record(result amsdk.Result) error {
	if g := a.groups[result.Group.Name()]; result.Err == nil {
		g.completed++
		if digest := result.Status.GetOutput(); digest != "" {
			g.outputs = append(g.outputs, &amsdk.File{Digest: digest, Path: path.Join("inputs", g.Name, result.Task.ID), Archive: true})
		}
		a.startReady()
	} else {
		a.failed++
		if a.failed <= failuresShown {
			a.failures = append(a.failures, result.Err.Error())
		}
	}
	a.underWay--
	if a.underWay == 0 && a.failed > 0 {
		return errStuck
	}
	return nil
}

func (a *application) verdict() error {
	if a.failed == 0 && len(a.waiting) == 0 {
		return nil
	}
	var lines []string
	if a.failed > 0 && a.tasks > 1 {
		lines = append(lines, fmt.Sprintf("%d of %d tasks did not complete", a.failed, a.tasks))
	}
	lines = append(lines, a.failures...)
	if more := a.failed - len(a.failures); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	for _, g := range a.waiting {
		lines = append(lines, fmt.Sprintf("%s did not start: it runs after %s", g.Name, strings.Join(g.After, " and ")))
	}
	return errors.New(strings.Join(lines, "\n"))
}
