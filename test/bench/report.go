package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/human"
)

// printResults prints one table of all rows, and returns how many targets were missed.
func printResults(w io.Writer, results []result, judge bool) (missed int) {
	if !judge {
		fmt.Fprint(w, "This is a smoke test: the work is far smaller than its titles say, and no target is judged.\n\n")
	}
	fmt.Fprintln(w, "| Work | System | Median | Range | Runs | Bobbin's lead | Target |\n|---|---|---|---|---|---|---|")
	for _, r := range results {
		title := r.title
		for _, s := range r.series {
			var ratio, verdict string
			judged := func(target string, met bool) {
				if judge && met {
					verdict = target + ": met"
				} else if judge {
					verdict = target + ": **missed**"
					missed++
				}
			}
			if s.name == bobbinName && r.most > 0 {
				judged(fmt.Sprint(r.most, " ", r.unit), s.median() < r.most)
			}
			if lead, ok := r.lead(s); ok {
				ratio = times(lead)
				if i := slices.IndexFunc(r.targets, func(t target) bool { return t.rival == s.name }); i >= 0 {
					judged(r.targets[i].String(), r.targets[i].metBy(lead))
				}
			}
			fmt.Fprintf(w, "| %s | %s | %s %s | %s to %s | %d | %s | %s |\n", title, s.name, number(s.median()), r.unit,
				number(slices.Min(s.figures)), number(slices.Max(s.figures)), len(s.figures), ratio, verdict)
			title = ""
		}
	}
	fmt.Fprintln(w, "\nBobbin's lead is the ratio of the medians: 2× is twice as fast or half the memory, and 1/2 is half as fast. "+
		"Every run's outcome was checked.")
	return missed
}

// lead returns how many times better Bobbin did than a rival, if it took part.
func (r result) lead(rival series) (float64, bool) {
	i := slices.IndexFunc(r.series, func(s series) bool { return s.name == bobbinName })
	switch {
	case i < 0 || rival.name == bobbinName || rival.name == firstRunName:
		return 0, false
	case r.unit == perSecond:
		return r.series[i].median() / rival.median(), true
	default:
		return rival.median() / r.series[i].median(), true
	}
}

func (t target) metBy(lead float64) bool {
	if t.times < 0 {
		return lead <= -t.times
	}
	return lead >= t.times
}

func (t target) String() string {
	if t.times < 0 {
		return "at most " + target{times: -t.times}.String()
	}
	if t.times < 1 {
		return fmt.Sprintf("1/%.3g", 1/t.times)
	}
	return fmt.Sprintf("%.3g×", t.times)
}

func times(ratio float64) string {
	if ratio < 1 {
		return "1/" + number(1/ratio)
	}
	return number(ratio) + "×"
}

// number keeps three significant digits, or all before the point.
func number(x float64) string {
	if x >= 100 {
		return human.Grouped(int64(math.Round(x)))
	}
	return strings.TrimSuffix(fmt.Sprintf("%#.3g", x), ".")
}
