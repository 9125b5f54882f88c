// Package appstatus shows how an application stands: its progress while it runs, its
// report as text or JSON, and its verdict.
package appstatus

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// JSON is the application report that scripts rely on; docs/cli.md lists its keys.
func JSON(r *pb.ApplicationReport) render.Document {
	counters := map[string]map[string]int64{}
	for _, c := range r.GetProgress().GetCounters() {
		if counters[c.Group] == nil {
			counters[c.Group] = map[string]int64{}
		}
		counters[c.Group][c.Name] = c.Value
	}
	containers := make([]any, len(r.Containers))
	for i, c := range r.Containers {
		containers[i] = containerJSON(c)
	}
	report := render.Object(r)
	delete(report, "version")
	maps.Copy(report, map[string]any{
		"final_status": finalStatus(r),
		"wall_seconds": human.Elapsed(r.Submitted, r.Finished).Seconds(),
		"progress":     r.GetProgress().GetFraction(),
		"status":       r.GetProgress().GetStatus(),
		"stages":       render.Objects(stagesOf(r)),
		"counters":     counters,
		"containers":   containers,
	})
	return report
}

func containerJSON(c *pb.ContainerStatus) render.Document {
	container := render.Object(c)
	maps.Copy(container, map[string]any{
		"role":              render.Lower(c.Role),
		"reason":            render.Lower(c.Reason),
		"peak_memory_bytes": c.GetUsage().GetPeakMemoryBytes(),
		"cpu_seconds":       c.GetUsage().GetCpuSeconds(),
		"wall_seconds":      human.Elapsed(c.Started, c.Ended).Seconds(),
	})
	return container
}

// stagesOf returns the stages, with no running tasks once the application has ended.
// A master that was killed had no chance to report that.
func stagesOf(r *pb.ApplicationReport) []*pb.StageProgress {
	if !client.Ended(r) {
		return r.GetProgress().GetStages()
	}
	var stages []*pb.StageProgress
	for _, s := range r.GetProgress().GetStages() {
		s = proto.CloneOf(s)
		s.Running = 0
		stages = append(stages, s)
	}
	return stages
}

func finalStatus(r *pb.ApplicationReport) string {
	return cmp.Or(render.EnumName(r.FinalStatus), "UNDEFINED")
}

// Succeeded reports whether an application has ended, and done its work.
func Succeeded(r *pb.ApplicationReport) bool {
	return r.State == pb.ApplicationState_APPLICATION_STATE_FINISHED && r.FinalStatus == pb.FinalStatus_FINAL_STATUS_SUCCEEDED
}

// Standing is an application's state in one word: the verdict, once there is one.
func Standing(r *pb.ApplicationReport) string {
	if r.State == pb.ApplicationState_APPLICATION_STATE_FINISHED {
		return finalStatus(r)
	}
	return render.EnumName(r.State)
}

// Verdict returns nil for an application that succeeded, and otherwise why it did not.
func Verdict(r *pb.ApplicationReport) error {
	if Succeeded(r) {
		return nil
	}
	how := "failed"
	if Standing(r) == "KILLED" {
		how = "was killed"
	}
	return fmt.Errorf("%s %s after %v: %s", r.Id, how, human.Rounded(human.Elapsed(r.Submitted, r.Finished)),
		cmp.Or(strings.TrimSpace(r.Diagnostics), "it gave no reason; see `bobbin app logs "+r.Id+"`"))
}

// counterLines lists counters under their groups.
func counterLines(counters []*pb.Counter) string {
	var groups []string
	members := map[string][]*pb.Counter{}
	nameWidth, valueWidth := 0, 0
	for _, c := range counters {
		if members[c.Group] == nil {
			groups = append(groups, c.Group)
		}
		members[c.Group] = append(members[c.Group], c)
		nameWidth, valueWidth = max(nameWidth, len(render.OneLine(c.Name))), max(valueWidth, len(human.Grouped(c.Value)))
	}
	var b strings.Builder
	for _, group := range groups {
		fmt.Fprintln(&b, render.OneLine(group))
		for _, c := range members[group] {
			fmt.Fprintf(&b, "  %-*s  %*s\n", min(nameWidth, 60), render.OneLine(c.Name), valueWidth, human.Grouped(c.Value))
		}
	}
	return b.String()
}

// Print writes a report for people.
func Print(w io.Writer, r *pb.ApplicationReport) error {
	t := render.NewTable(w)
	t.Field("Application", r.Id)
	t.Field("Name", r.Name)
	t.Field("Type", r.Type)
	t.Field("User", r.User)
	t.Field("Queue", r.Queue)
	t.Field("Priority", r.Priority)
	t.Field("State", r.State)
	t.Field("Final status", r.FinalStatus)
	t.Field("Attempt", r.Attempt)
	t.Field("Submitted", r.Submitted)
	t.Field("Time", human.Elapsed(r.Submitted, r.Finished))
	t.Field("Allocated", r.Allocated)
	t.Field("Tracking URL", r.TrackingUrl)
	if !client.Ended(r) {
		t.Field("Progress", strings.TrimSpace(Percent(r)+" "+r.GetProgress().GetStatus()))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	blocks := []string{render.Safe(r.Diagnostics), stageTable(r), counterLines(r.GetProgress().GetCounters()), containerTable(r)}
	for _, block := range blocks {
		block = strings.TrimRight(block, "\n")
		if block != "" {
			if _, err := fmt.Fprintf(w, "\n%s\n", block); err != nil {
				return err
			}
		}
	}
	return nil
}

// Percent is an application's progress, like 40%.
func Percent(r *pb.ApplicationReport) string {
	return fmt.Sprintf("%d%%", int(100*r.GetProgress().GetFraction()))
}

func stageTable(r *pb.ApplicationReport) string {
	if len(r.GetProgress().GetStages()) == 0 {
		return ""
	}
	var b strings.Builder
	t := render.NewTable(&b, "STAGE", "TASKS", "DONE", "RUNNING", "FAILED", "REUSED")
	for _, s := range stagesOf(r) {
		t.Row(s.Name, s.Total, s.Done, s.Running, s.Failed, s.Reused)
	}
	_ = t.Flush() // a Builder never fails
	return b.String()
}

func containerTable(r *pb.ApplicationReport) string {
	if len(r.Containers) == 0 {
		return ""
	}
	var b strings.Builder
	t := render.NewTable(&b, "CONTAINER", "NAME", "NODE", "ISOLATION", "ENGINE", "STATE", "EXIT", "PEAK MEMORY", "CPU", "TIME")
	for _, c := range r.Containers {
		state, exit := render.Lower(c.State), render.Blank
		if c.State == pb.ContainerState_CONTAINER_STATE_ENDED {
			state, exit = render.Lower(c.Reason), fmt.Sprint(c.ExitCode)
		}
		cpu := time.Duration(c.GetUsage().GetCpuSeconds() * float64(time.Second))
		t.Row(c.Id, cmp.Or(c.Name, render.Lower(c.Role)), c.Node, c.Isolation, c.Engine, state, exit,
			resource.Bytes(c.GetUsage().GetPeakMemoryBytes()), cpu, human.Elapsed(c.Started, c.Ended))
	}
	_ = t.Flush() // a Builder never fails
	if r.ContainersOmitted > 0 {
		fmt.Fprintf(&b, "and %s that ended earlier\n", human.Count(int(r.ContainersOmitted), "container"))
	}
	return b.String()
}

// Summarize prints a final report under --json. Unless quiet, it also shows the counters of an application that succeeded.
func Summarize(inv *command.Invocation, report *pb.ApplicationReport, quiet bool) error {
	if inv.JSON {
		if err := inv.PrintJSON(JSON(report)); err != nil {
			return err
		}
	}
	if Succeeded(report) && !quiet {
		inv.Console.Note("%s%s succeeded in %v.", counterLines(report.GetProgress().GetCounters()),
			report.Id, human.Rounded(human.Elapsed(report.Submitted, report.Finished)))
	}
	return nil
}

// Conclude prints how an application ended, and returns an error unless it succeeded.
func Conclude(inv *command.Invocation, report *pb.ApplicationReport) error {
	return cmp.Or(Summarize(inv, report, false), Verdict(report))
}
