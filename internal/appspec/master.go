package appspec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const planVersion = 1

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
	runner := amsdk.NewRunner(m)
	app := application{unfinished: map[string]int{}}
	for _, s := range p.Groups {
		if app.tasks += s.Instances; s.Instances < 1 || s.Instances > maxInstances || app.tasks > maxInstances {
			return fmt.Errorf("a group must have a task, and an application at most %d", maxInstances)
		}
		launch := &amsdk.Launch{}
		if err := proto.Unmarshal(s.Launch, launch); err != nil {
			return fmt.Errorf("read the launch of group %s: %w", s.Name, err)
		}
		app.unfinished[s.Name] = s.Instances
		app.waiting = append(app.waiting, waitingGroup{s, runner.Group(amsdk.GroupConfig{
			Name: s.Name, After: s.After, Launch: launch, Resource: rpc.FromProto(s.Resource), Placement: amsdk.Placement{Label: s.Label},
			Retries: s.Retries, Timeout: s.Timeout, Gang: s.Gang,
		})})
	}
	app.startReady()
	err = runner.Run(ctx, app.record)
	return errors.Join(app.verdict(), err)
}

// failuresShown bounds the failures that the verdict spells out.
const failuresShown = 5

// An application follows a plan's groups to their end. A failed task stops no
// other, but keeps the groups after its own from starting.
type application struct {
	waiting []waitingGroup
	// unfinished counts each group's tasks that have not completed.
	unfinished    map[string]int
	tasks, failed int
	failures      []string // the first few
}

type waitingGroup struct {
	step
	tasks *amsdk.Group
}

func (a *application) startReady() {
	a.waiting = slices.DeleteFunc(a.waiting, func(g waitingGroup) bool {
		if slices.ContainsFunc(g.After, func(name string) bool { return a.unfinished[name] > 0 }) {
			return false
		}
		g.tasks.Add(make([]amsdk.Task, g.Instances)...)
		return true
	})
}

func (a *application) record(result amsdk.Result) error {
	if result.Err == nil {
		a.unfinished[result.Group.Name()]--
		a.startReady()
	} else if a.failed++; a.failed <= failuresShown {
		a.failures = append(a.failures, result.Err.Error())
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
