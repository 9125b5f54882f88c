package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// reportJSON is the application report that scripts rely on; docs/cli.md lists its keys.
func reportJSON(r *pb.ApplicationReport) document {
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
	report := object(r)
	delete(report, "version")
	maps.Copy(report, map[string]any{
		"final_status": finalStatus(r),
		"wall_seconds": elapsed(r.Submitted, r.Finished).Seconds(),
		"progress":     r.GetProgress().GetFraction(),
		"status":       r.GetProgress().GetStatus(),
		"stages":       objects(stagesOf(r)),
		"counters":     counters,
		"containers":   containers,
	})
	return report
}

func containerJSON(c *pb.ContainerStatus) document {
	container := object(c)
	maps.Copy(container, map[string]any{
		"role":              lower(c.Role),
		"reason":            lower(c.Reason),
		"peak_memory_bytes": c.GetUsage().GetPeakMemoryBytes(),
		"cpu_seconds":       c.GetUsage().GetCpuSeconds(),
		"wall_seconds":      elapsed(c.Started, c.Ended).Seconds(),
	})
	return container
}

// stagesOf corrects the last word of a master that was killed: nothing runs any more.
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

func lower(e enum) string { return strings.ToLower(enumName(e)) }

func finalStatus(r *pb.ApplicationReport) string { return cmp.Or(enumName(r.FinalStatus), "UNDEFINED") }

func succeeded(r *pb.ApplicationReport) bool {
	return r.State == pb.ApplicationState_APPLICATION_STATE_FINISHED && r.FinalStatus == pb.FinalStatus_FINAL_STATUS_SUCCEEDED
}

// standing is an application's state in one word: the verdict, once there is one.
func standing(r *pb.ApplicationReport) string {
	if r.State == pb.ApplicationState_APPLICATION_STATE_FINISHED {
		return finalStatus(r)
	}
	return enumName(r.State)
}

// verdict returns nil for an application that succeeded, and otherwise why it did not.
func verdict(r *pb.ApplicationReport) error {
	if succeeded(r) {
		return nil
	}
	how := "failed"
	if standing(r) == "KILLED" {
		how = "was killed"
	}
	return fmt.Errorf("%s %s after %v: %s", r.Id, how, rounded(elapsed(r.Submitted, r.Finished)),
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
		nameWidth, valueWidth = max(nameWidth, len(oneLine(c.Name))), max(valueWidth, len(grouped(c.Value)))
	}
	var b strings.Builder
	for _, group := range groups {
		fmt.Fprintln(&b, oneLine(group))
		for _, c := range members[group] {
			fmt.Fprintf(&b, "  %-*s  %*s\n", min(nameWidth, 60), oneLine(c.Name), valueWidth, grouped(c.Value))
		}
	}
	return b.String()
}

func printReport(w io.Writer, r *pb.ApplicationReport) error {
	t := newTable(w)
	t.field("Application", r.Id)
	t.field("Name", r.Name)
	t.field("Type", r.Type)
	t.field("User", r.User)
	t.field("Queue", r.Queue)
	t.field("Priority", r.Priority)
	t.field("State", r.State)
	t.field("Final status", r.FinalStatus)
	t.field("Attempt", r.Attempt)
	t.field("Submitted", r.Submitted)
	t.field("Time", elapsed(r.Submitted, r.Finished))
	t.field("Allocated", r.Allocated)
	t.field("Tracking URL", r.TrackingUrl)
	if !client.Ended(r) {
		t.field("Progress", strings.TrimSpace(percent(r)+" "+r.GetProgress().GetStatus()))
	}
	if err := t.flush(); err != nil {
		return err
	}
	for _, block := range []string{safe(r.Diagnostics), stageTable(r), counterLines(r.GetProgress().GetCounters()), containerTable(r)} {
		block = strings.TrimRight(block, "\n")
		if block != "" {
			if _, err := fmt.Fprintf(w, "\n%s\n", block); err != nil {
				return err
			}
		}
	}
	return nil
}

func percent(r *pb.ApplicationReport) string {
	return fmt.Sprintf("%d%%", int(100*r.GetProgress().GetFraction()))
}

func stageTable(r *pb.ApplicationReport) string {
	if len(r.GetProgress().GetStages()) == 0 {
		return ""
	}
	var b strings.Builder
	t := newTable(&b, "STAGE", "TASKS", "DONE", "RUNNING", "FAILED")
	for _, s := range stagesOf(r) {
		t.row(s.Name, s.Total, s.Done, s.Running, s.Failed)
	}
	_ = t.flush() // a Builder never fails
	return b.String()
}

func containerTable(r *pb.ApplicationReport) string {
	if len(r.Containers) == 0 {
		return ""
	}
	var b strings.Builder
	t := newTable(&b, "CONTAINER", "NAME", "NODE", "ISOLATION", "STATE", "EXIT", "PEAK MEMORY", "CPU", "TIME")
	for _, c := range r.Containers {
		state, exit := lower(c.State), blank
		if c.State == pb.ContainerState_CONTAINER_STATE_ENDED {
			state, exit = lower(c.Reason), fmt.Sprint(c.ExitCode)
		}
		cpu := time.Duration(c.GetUsage().GetCpuSeconds() * float64(time.Second))
		t.row(c.Id, cmp.Or(c.Name, lower(c.Role)), c.Node, c.Isolation, state, exit,
			resource.Bytes(c.GetUsage().GetPeakMemoryBytes()), cpu, elapsed(c.Started, c.Ended))
	}
	_ = t.flush() // a Builder never fails
	if r.ContainersOmitted > 0 {
		fmt.Fprintf(&b, "and %s that ended earlier\n", count(int(r.ContainersOmitted), "container"))
	}
	return b.String()
}
