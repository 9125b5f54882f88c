package mrtest_test

import (
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func TestTimeZonesAreAClusters(t *testing.T) {
	got, err := mrtest.Run(func(job *mr.Job) {
		mr.WriteTSV(mr.Transform(mr.Range(job, 1), func(_ int64, emit func(string)) error {
			berlin, err := time.LoadLocation("Europe/Berlin")
			if err == nil {
				emit(time.Unix(0, 0).Format("15:04 MST, ") + time.Unix(0, 0).In(berlin).Format("15:04 MST"))
			}
			return err
		}), job.Output())
	}, mrtest.Case{})
	if want := "00:00 UTC, 01:00 CET\n"; err != nil || got.Output != want || time.Local != time.UTC {
		t.Errorf("got %q, %v in the zone %v; want %q", got.Output, err, time.Local, want)
	}
}
