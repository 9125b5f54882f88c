package ui

import (
	"fmt"
	"math"
	"slices"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// A row is between flattestRow and tallestRow pixels high, whichever keeps the timeline
	// nearest to timelineHeight.
	tallestRow, flattestRow = 18, 5
	timelineHeight          = 400
	// faintest is the part of the timeline's width below which a phase is not drawn.
	faintest = 0.0005
)

// A timeline has a lane for each node. Lengths along it are percentages, so it fits any window.
type timeline struct {
	Lanes        []lane
	Ticks        []tick
	BarHeight    int
	NodesOmitted int32
}

type lane struct {
	Node   string
	Height int
	Bars   []bar
	Waits  []wait
}

type tick struct{ X, Label string }

// A wait is the line that leads up to a bar.
type wait struct {
	From, To string
	Y        int
}

type bar struct {
	Container, Title string
	Y                int
	Segments         []segment
}

// A segment is a stretch of one phase, or all of an attempt that did not succeed.
type segment struct {
	Class    string
	X, Width string
	Seconds  float64
}

func newTimeline(source *pb.Timeline) (t timeline) {
	rows, span := source.GetRows(), source.GetSeconds()
	if len(rows) == 0 || span <= 0 {
		return t
	}
	pitch := min(tallestRow, max(flattestRow, timelineHeight/len(rows)))
	t = timeline{Ticks: ticks(span), BarHeight: pitch - 1 - pitch/8, NodesOmitted: source.NodesOmitted}
	for i, row := range rows {
		if i == 0 || row.Node != rows[i-1].Node {
			t.Lanes = append(t.Lanes, lane{Node: row.Node})
		}
		l, free := &t.Lanes[len(t.Lanes)-1], 0.0
		for _, b := range row.Bars {
			// Most of a wait overlaps the bars before it, so only the idle part is drawn.
			from := max(free, b.StartSeconds-b.Phases.GetWaitSeconds())
			if b.StartSeconds-from > span*faintest {
				l.Waits = append(l.Waits, wait{
					position(from, span), position(b.StartSeconds, span), l.Height + t.BarHeight/2,
				})
			}
			l.Bars = append(l.Bars, bar{b.ContainerId, describe(b), l.Height, barSegments(b, span)})
			free = b.EndSeconds
		}
		l.Height += pitch
	}
	slices.SortFunc(t.Lanes, func(a, b lane) int { return compareNames(a.Node, b.Node) })
	return t
}

func describe(b *pb.TimelineBar) string {
	one := fmt.Sprintf("%.60s, task #%d: %s", b.Stage, b.Task, word(b.Outcome))
	if b.Attempts > 1 {
		return fmt.Sprintf("%d attempts in %s, among them %s", b.Attempts, seconds(b.EndSeconds-b.StartSeconds), one)
	}
	return one + ", " + seconds(b.EndSeconds-b.StartSeconds)
}

func barSegments(b *pb.TimelineBar, span float64) []segment {
	length := max(b.EndSeconds-b.StartSeconds, 2*span*faintest)
	working := phaseLengths(b.Phases)[1:]
	if b.Outcome != pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED {
		working = []segment{{Class: "task-" + word(b.Outcome), Seconds: length}}
	} else if total(working) == 0 {
		working = []segment{{Class: "run", Seconds: length}}
	}
	return layOut(working, b.StartSeconds, length, span)
}

// phaseSegments divides a whole width among phases.
func phaseSegments(phases *pb.TaskPhases) []segment { return layOut(phaseLengths(phases), 0, 1, 1) }

func phaseLengths(p *pb.TaskPhases) []segment {
	return []segment{
		{Class: "wait", Seconds: p.GetWaitSeconds()},
		{Class: "fetch", Seconds: p.GetFetchSeconds()},
		{Class: "compile", Seconds: p.GetCompileSeconds()},
		{Class: "shuffle", Seconds: p.GetShuffleSeconds()},
		{Class: "run", Seconds: p.GetRunSeconds()},
	}
}

func total(segments []segment) (sum float64) {
	for _, s := range segments {
		sum += s.Seconds
	}
	return sum
}

// layOut shares a stretch of span among segments by their seconds, and returns those that can be seen.
func layOut(segments []segment, start, length, span float64) (visible []segment) {
	sum := total(segments)
	for _, s := range segments {
		width := length * fraction(s.Seconds, sum)
		if width >= span*faintest || width >= length/float64(len(segments)) {
			s.X, s.Width = position(start, span), position(width, span)
			visible = append(visible, s)
		}
		start += width
	}
	return visible
}

// ticks marks up to eight round times.
func ticks(span float64) (marks []tick) {
	const most = 8
	step := 86400 * math.Ceil(span/86400/most)
	roundSeconds := []float64{
		.01, .02, .05, .1, .2, .5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 12 * 3600,
	}
	for _, round := range roundSeconds {
		if span/round <= most {
			step = round
			break
		}
	}
	for at := 0.0; at < 0.94*span; at += step { // a label needs room to its right
		marks = append(marks, tick{position(at, span), seconds(at)})
	}
	return marks
}
