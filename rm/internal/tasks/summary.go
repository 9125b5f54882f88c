package tasks

import (
	"math"
	"slices"
	"time"
	"unique"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Summarize describes each stage, and draws the timeline of one node or of all.
func (t *Table) Summarize(node string, now time.Time) *pb.SummarizeTasksResponse {
	var stages []unique.Handle[string]
	var drawn []*attempt
	byStage := map[unique.Handle[string]][]*attempt{}
	for i := range t.attempts {
		a := &t.attempts[i]
		if byStage[a.stage] == nil {
			stages = append(stages, a.stage)
		}
		byStage[a.stage] = append(byStage[a.stage], a)
		if matched(node, a.node.Value()) {
			drawn = append(drawn, a)
		}
	}
	response := &pb.SummarizeTasksResponse{Timeline: timeline(drawn, now.UnixMicro()), Omitted: t.omitted}
	for _, stage := range stages {
		response.Stages = append(response.Stages, summarize(byStage[stage], now.UnixMicro()))
	}
	return response
}

func summarize(stage []*attempt, now int64) *pb.StageSummary {
	summary := &pb.StageSummary{Name: stage[0].stage.Value(), Phases: &pb.TaskPhases{}}
	counts := map[pb.TaskOutcome]*int64{
		running: &summary.Running, succeeded: &summary.Succeeded, failed: &summary.Failed, killed: &summary.Killed,
	}
	var good []*attempt
	var slowest *attempt
	first, last := stage[0].started, int64(0)
	for _, a := range stage {
		*counts[a.outcome]++
		a.phasesAt(now).addTo(summary.Phases)
		first, last = min(first, a.started), max(last, a.ended)
		if a.outcome != succeeded {
			continue
		}
		good = append(good, a)
		if slowest == nil || a.ended-a.started > slowest.ended-slowest.started {
			slowest = a
		}
	}
	summary.Started, summary.Ended = timestamp(first), timestamp(last)
	if slowest == nil {
		return summary
	}
	summary.Slowest = slowest.unpack(now)
	summary.Seconds = spread(good, func(a *attempt) float64 { return seconds(a.ended - a.started) })
	summary.InputBytes = spread(good, func(a *attempt) float64 { return float64(a.bytes) })
	summary.InputRecords = spread(good, func(a *attempt) float64 { return float64(a.recordsIn) })
	summary.OutputRecords = spread(good, func(a *attempt) float64 { return float64(a.recordsOut) })
	if summary.Seconds.Median > 0 {
		summary.Skew = summary.Seconds.Max / summary.Seconds.Median
	}
	return summary
}

// spread takes percentiles by nearest rank, so each is a value that occurred.
func spread(attempts []*attempt, measure func(*attempt) float64) *pb.Spread {
	values, sum := make([]float64, len(attempts)), 0.0
	for i, a := range attempts {
		values[i] = measure(a)
		sum += values[i]
	}
	slices.Sort(values)
	at := func(share float64) float64 { return values[int(math.Ceil(share*float64(len(values))))-1] }
	return &pb.Spread{Min: values[0], Median: at(0.5), P95: at(0.95), Max: at(1), Sum: sum}
}
