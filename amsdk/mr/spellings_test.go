package mr_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func TestOptionsSettleTheSpellingOfTimes(t *testing.T) {
	type event struct{ At time.Time }
	for cell, option := range map[string]func(mr.Input) mr.Input{
		"01/03/2026 14:30":     mr.Input.WithDayFirst,
		"3/1/2026 2:30 PM":     mr.Input.WithMonthFirst,
		"01-Mar-26 14:30":      func(in mr.Input) mr.Input { return in.WithYearsFrom(1950) },
		"1772375400000":        func(in mr.Input) mr.Input { return in.WithTimeUnit(time.Millisecond) },
		"2026-03-01 08:30 CST": func(in mr.Input) mr.Input { return in.WithZone("CST", -6*time.Hour).WithZone("CDT", -5*time.Hour) },
		"14h30 2026 060":       func(in mr.Input) mr.Input { return in.WithTimeLayout("15h04 2006 002") },
	} {
		read := func(option func(mr.Input) mr.Input) string {
			return outcome(mrtest.Text("at\n"+cell), func(job *mr.Job) {
				mr.WriteTSV(mr.ReadCSV[event](option(job.Input())), job.Output())
			})
		}
		if got := read(option); got != "2026-03-01T14:30:00Z\n" {
			t.Errorf("%s: got %s", cell, got)
		}
		if got := read(func(in mr.Input) mr.Input { return in }); !strings.Contains(got, "read the file With") {
			t.Errorf("%s without its option: got %s", cell, got)
		}
	}
}

func TestNestedValuesPassThroughCSVAsPackageJSONHasThem(t *testing.T) {
	type place struct {
		City string
		Zip  *int
		Box  struct{ W, H float64 }
	}
	type record struct {
		Note   *string `json:",omitempty"`
		At     time.Time
		From   *place
		Stops  []place
		ByHour map[int][]*string
	}
	empty, zip := "", 7
	for _, value := range []record{
		{},
		{
			&empty, time.Unix(1772375400, 5e8).UTC(), &place{Zip: &zip},
			[]place{{City: `a,"b"`}}, map[int][]*string{1: {nil, &empty}, 2: {}},
		},
	} {
		line, _ := json.Marshal(value)
		rows := outcome(mrtest.Text(string(line)), func(job *mr.Job) { mr.WriteCSV(mr.ReadJSONLines[record](job.Input()), job.Output()) })
		got := outcome(mrtest.Text(rows), func(job *mr.Job) { mr.WriteJSONLines(mr.ReadCSV[record](job.Input()), job.Output()) })
		if got != string(line)+"\n" {
			t.Errorf("%s became %s and then %s", line, rows, got)
		}
	}
}
