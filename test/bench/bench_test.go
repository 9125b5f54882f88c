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
	entrants := []entrant{{name: "a"}, {name: "b", aside: &series{name: "half"}}}
	for i, e := range entrants {
		entrants[i].run = func() (float64, error) {
			order += e.name
			if e.aside != nil {
				e.aside.figures = append(e.aside.figures, float64(len(order))/2)
			}
			return float64(len(order)), nil
		}
	}
	all, err := takeTurns(row{}, []part{{entrants: entrants}}, true, 2)
	if got := fmt.Sprint(order, all, err); got != "abbaab[[{a [4 5]} {b [3 6]} {half [1.5 3]}]] <nil>" {
		t.Error(got)
	}
}

func TestARowOfPartsIsJudgedByItsGeometricMean(t *testing.T) {
	partThatTakes := func(name string, ours, theirs float64) part {
		return part{name, []entrant{
			{system: bobbinSystem, name: bobbinName, run: func() (float64, error) { return ours, nil }},
			{system: duckDBSystem, name: duckDBName, run: func() (float64, error) { return theirs, nil }},
		}}
	}
	b := bench{options: options{systems: allSystems}}
	results, err := b.measure(row{
		title: "Work", unit: seconds, runs: 1, targets: []target{{duckDBName, 1 / 1.5}},
		parts: func(*bench) ([]part, error) { return []part{partThatTakes("A", 16, 1), partThatTakes("B", 1, 4)}, nil },
	})
	var table strings.Builder
	missed := printResults(&table, results, true)
	for _, want := range []string{"A | Bobbin | 16.0 s", "geometric mean | Bobbin | 4.00 s", "| 1/2.00 | 1/1.5: **missed** |"} {
		if err != nil || missed != 1 || !strings.Contains(table.String(), want) {
			t.Errorf("want %s, got %v, %d missed and\n%s", want, err, missed, &table)
		}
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
