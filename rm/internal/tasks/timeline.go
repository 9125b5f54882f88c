package tasks

import (
	"cmp"
	"maps"
	"slices"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	maxRows = 200
	maxBars = 4000
)

// timeline lays attempts out by node, and reorders the slice.
func timeline(attempts []*attempt, now int64) *pb.Timeline {
	if len(attempts) == 0 {
		return &pb.Timeline{}
	}
	slices.SortFunc(attempts, func(a, b *attempt) int { return cmp.Compare(a.started, b.started) })
	start, end := attempts[0].started, int64(0)
	byNode := map[string][]*attempt{}
	for _, a := range attempts {
		end = max(end, a.end(now))
		byNode[a.node.Value()] = append(byNode[a.node.Value()], a)
	}
	nodes := slices.SortedFunc(maps.Keys(byNode), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(byNode[b]), len(byNode[a])), cmp.Compare(a, b))
	})
	nodes = nodes[:min(len(nodes), maxRows)]
	slices.Sort(nodes)

	var rows [][]*attempt
	for _, node := range nodes {
		rows = append(rows, stack(byNode[node], maxRows/len(nodes), now)...)
	}
	// Attempts that start within one slice of time share a bar.
	var slice int64
	if len(attempts) > maxBars {
		slice = (end-start)/int64(maxBars/len(rows)) + 1
	}
	sliceOf := func(a *attempt) int64 { return (a.started - start) / slice }
	line := &pb.Timeline{
		Start: timestamp(start), Seconds: seconds(end - start), NodesOmitted: int32(len(byNode) - len(nodes)),
	}
	for _, row := range rows {
		drawn := &pb.TimelineRow{Node: row[0].node.Value()}
		for len(row) > 0 {
			n := 1
			for slice > 0 && n < len(row) && sliceOf(row[n]) == sliceOf(row[0]) {
				n++
			}
			drawn.Bars, row = append(drawn.Bars, bar(row[:n], start, now)), row[n:]
		}
		line.Rows = append(line.Rows, drawn)
	}
	return line
}

// stack puts each attempt in the first row that is free, or else in the one that is free soonest.
func stack(attempts []*attempt, most int, now int64) (rows [][]*attempt) {
	var free []int64 // from when, for each row
	for _, a := range attempts {
		i := slices.IndexFunc(free, func(from int64) bool { return from <= a.started })
		if i < 0 && len(rows) < most {
			i, rows, free = len(rows), append(rows, nil), append(free, 0)
		} else if i < 0 {
			i = slices.Index(free, slices.Min(free))
		}
		rows[i], free[i] = append(rows[i], a), max(free[i], a.end(now))
	}
	return rows
}

// bar draws several attempts as one. It is labelled with the first that failed, or else with the
// longest.
func bar(attempts []*attempt, start, now int64) *pb.TimelineBar {
	shown, end, sum := attempts[0], int64(0), &pb.TaskPhases{}
	for _, a := range attempts {
		end = max(end, a.end(now))
		a.phasesAt(now).addTo(sum)
		longer := a.end(now)-a.started > shown.end(now)-shown.started
		if shown.outcome != failed && (a.outcome == failed || longer) {
			shown = a
		}
	}
	return &pb.TimelineBar{
		StartSeconds: seconds(attempts[0].started - start),
		EndSeconds:   seconds(end - start), Attempts: int32(len(attempts)), Phases: sum,
		Outcome: shown.outcome, Stage: shown.stage.Value(), Task: shown.task,
		Attempt: shown.number, ContainerId: shown.container.Value(),
	}
}
