package ui

import (
	"fmt"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// The sizes of the stage graph, in pixels, and of a box's label, in characters.
const (
	boxWidth, boxHeight = 248, 72
	columnGap, rowGap   = 56, 16
	labelLength         = 30
)

// A graph shows each stage to the right of those that it waits for.
type graph struct {
	Width, Height int
	Boxes         []box
	Edges         []string // SVG paths
}

type box struct {
	*pb.StageProgress
	X, Y, Width, Height int
	Label, State        string
}

// Begun counts the tasks that run or are done.
func (b box) Begun() int64 { return b.Done + b.Running }

func newGraph(stages []*pb.StageProgress, ended bool) (g graph) {
	named := map[string]int{}
	for i, stage := range stages {
		named[stage.Name] = i
	}
	columns := map[int]int{}
	var column func(i int) int
	column = func(i int) int {
		if _, known := columns[i]; !known {
			columns[i] = 0 // which also ends a cycle, should a master report one
			for _, name := range stages[i].After {
				if before, ok := named[name]; ok && before != i {
					columns[i] = max(columns[i], column(before)+1)
				}
			}
		}
		return columns[i]
	}
	rows := map[int]int{}
	for i, stage := range stages {
		b := box{
			StageProgress: stage, Width: boxWidth, Height: boxHeight, Label: stage.Name, State: stageState(stage, ended),
			X: column(i) * (boxWidth + columnGap), Y: rows[column(i)] * (boxHeight + rowGap),
		}
		if label := []rune(b.Label); len(label) > labelLength {
			b.Label = string(label[:labelLength-1]) + "…"
		}
		rows[column(i)]++
		g.Boxes = append(g.Boxes, b)
		g.Width, g.Height = max(g.Width, b.X+boxWidth), max(g.Height, b.Y+boxHeight)
	}
	for _, to := range g.Boxes {
		for _, name := range to.After {
			if i, ok := named[name]; ok && g.Boxes[i].X < to.X {
				g.Edges = append(g.Edges, arrow(g.Boxes[i], to))
			}
		}
	}
	return g
}

func arrow(from, to box) string {
	y1, y2, bend := from.Y+boxHeight/2, to.Y+boxHeight/2, to.X-columnGap/2
	return fmt.Sprintf("M%d %dH%dC%d %d %d %d %d %dh6m-5-4 5 4-5 4",
		from.X+boxWidth, y1, to.X-columnGap, bend, y1, bend, y2, to.X-8, y2)
}

func stageState(stage *pb.StageProgress, ended bool) string {
	switch {
	case stage.Done >= stage.Total:
		return "succeeded"
	case ended && stage.Failed > 0:
		return "failed"
	case !ended && stage.Running+stage.Done > 0:
		return "running"
	}
	return "idle"
}
