package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEntrantsTakeTurns(t *testing.T) {
	var order string
	entrants := []entrant{{name: "a"}, {name: "b"}}
	for i, e := range entrants {
		entrants[i].run = func() (float64, error) {
			order += e.name
			return float64(len(order)), nil
		}
	}
	all, err := takeTurns(row{}, entrants, true, 2)
	if got := fmt.Sprint(order, all, err); got != "abbaab[{a [4 5]} {b [3 6]}] <nil>" {
		t.Error(got)
	}
}

func TestTargetsAreJudgedByMedians(t *testing.T) {
	for _, c := range []struct {
		unit   unit
		target float64
		want   string
	}{
		{seconds, 4, "| 4.00× | 4×: met |"},
		{seconds, 5, "| 4.00× | 5×: **missed** |"},
		{perSecond, 1.0 / 5, "| 1/4.00 | 1/5: met |"},
		{perSecond, 1, "| 1/4.00 | 1×: **missed** |"},
	} {
		var table strings.Builder
		r := row{unit: c.unit, targets: []target{{"rival", c.target}}}
		missed := printResults(&table, []result{{r, []series{{bobbinName, []float64{90, 1, 2}}, {"rival", []float64{9, 7}}}}}, true)
		if !strings.Contains(table.String(), c.want) || missed != strings.Count(c.want, "missed") {
			t.Errorf("want %s, got %d missed and\n%s", c.want, missed, &table)
		}
	}
}

// check has a job check parts with these contents.
func check(t *testing.T, j job, contents ...string) error {
	var parts []string
	for _, text := range contents {
		parts = append(parts, filepath.Join(t.TempDir(), "part"))
		if err := os.WriteFile(parts[len(parts)-1], []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return j.check(parts)
}

func TestWrongCountsAreCaught(t *testing.T) {
	j, err := wordCountJob(filepath.Join(t.TempDir(), "text"), []byte("a \xff a"))
	if err != nil {
		t.Fatal(err)
	}
	if err := check(t, j, "\xff\t1\n", "a\t2\n"); err != nil {
		t.Error(err)
	}
	for _, wrong := range []string{"", "a\t2\n", "a\t1\n\xff\t1\n", "a\t2\n\ufffd\t1\n", "a\t2\n\xff\t1\n\xff\t1\n"} {
		if check(t, j, wrong) == nil {
			t.Errorf("%q passed", wrong)
		}
	}
}

func TestWrongSortsAreCaught(t *testing.T) {
	j, err := terasortJob(filepath.Join(t.TempDir(), "records"), 3)
	if err != nil {
		t.Fatal(err)
	}
	input, _ := os.ReadFile(j.input)
	r := slices.Sorted(strings.Lines(string(input)))
	if err := check(t, j, r[0], r[1]+r[2]); err != nil {
		t.Error(err)
	}
	for name, wrong := range map[string][]string{
		"parts out of order": {r[2], r[0] + r[1]},
		"a record lost":      {r[0], r[1]},
		"one for another":    {r[0], r[1], r[1]},
		"a byte too many":    {r[0], r[1], r[2], "x"},
	} {
		if check(t, j, wrong...) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
