package main

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

// No page links to page 0, and page 2 links to none.
const edges = "source,target\n0,1\n0,2\n1,2\n"

func TestPageRank(t *testing.T) {
	// Once the ranks are steady, every page gets the same from jumps, and page 0 gets nothing else.
	second := 1 + damping/2
	third := second + damping*second
	sum := 1 + second + third
	jumps := (1 - damping + damping/3) / 3 // in the first round

	for _, c := range []struct {
		param, value string
		want         [3]float64
	}{
		{"rounds", "1", [3]float64{jumps, jumps + damping/6, jumps + damping/2}},
		{"tolerance", "1e-10", [3]float64{1 / sum, second / sum, third / sum}},
	} {
		params := map[string]string{"format": "csv", c.param: c.value}
		result, err := mrtest.Run(pageRank, mrtest.Case{Input: mrtest.Text(edges), Params: params})
		rows := strings.Fields(result.Output)
		if err != nil || len(rows) != 4 || rows[0] != "page,rank" {
			t.Fatalf("with %s: got %q, %v", c.param, rows, err)
		}
		for _, row := range rows[1:] {
			var page int
			var got float64
			if _, err := fmt.Sscanf(row, "%d,%g", &page, &got); err != nil || math.Abs(got-c.want[page]) > 1e-9 {
				t.Errorf("with %s: got %s, want %g", c.param, row, c.want[page])
			}
		}
	}
}
