package task

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

// sumOf sums the given values under one key. Its input has a line for each, with the value's index.
func sumOf[V mr.Number](values ...V) sumCase {
	var text strings.Builder
	for i := range values {
		text.WriteString(strconv.Itoa(i) + "\n")
	}
	return sumCase{text.String(), func(job *mr.Job) {
		mr.WriteTSV(mr.Sum(mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, V)) error {
			i, err := strconv.Atoi(line)
			emit("k", values[i])
			return err
		})), job.Output())
	}}
}

type sumCase struct {
	input string
	job   func(*mr.Job)
}

func TestASumIsExactOrFailsAndNamesItsKey(t *testing.T) {
	const most, least = math.MaxInt64, math.MinInt64
	h := newHarness(t)
	for _, c := range []struct {
		sumCase
		sum, overflows string
	}{
		{sumOf(4, -7), "-3", ""},
		{sumOf[int64](most, 1), "", "int64"},
		{sumOf[int64](1, most), "", "int64"},
		{sumOf[int64](least, -1), "", "int64"},
		{sumOf[int64](most, most, most, most, 4), "", "int64"}, // wraps to zero
		{sumOf[int64](most, 1, -1), "9223372036854775807", ""},
		{sumOf[int64](most, most, most, least, least, least), "-3", ""},
		{sumOf[uint64](math.MaxUint64-1, 1), "18446744073709551615", ""},
		{sumOf[uint64](math.MaxUint64, 1), "", "uint64"},
		{sumOf(slices.Repeat([]uint8{1}, 1000)...), "", "uint8"},
		{sumOf[uint8](254, 1), "255", ""},
		{sumOf[int8](100, 100), "", "int8"},
		{sumOf[int8](-100, -29), "", "int8"},
		{sumOf[int8](-100, -100, 72), "-128", ""},
		{sumOf(1e16, 1, 1), "10000000000000002", ""}, // in the order given, both ones are rounded away
		{sumOf(-1e308, -1e308, 1e308, 1e308), "0", ""},
		{sumOf(1e308, 1e308), "", "float64"},
		{sumOf(-1e308, -1e308, math.Inf(1)), "+Inf", ""},
		{sumOf[float32](0.3), "0.3", ""},
		{sumOf[float32](-1<<25, 1, 1, 1<<25), "2", ""}, // a float32 would drop the ones
		{sumOf[float32](3e38, 3e38), "", "float32"},
		{sumOf(1+1i, 3-2i), "4\t-1", ""},
		{sumOf[complex64](1+1i, 3-2i), "4\t-1", ""},
	} {
		want := "k\t" + c.sum + "\n"
		message := "the sum does not fit in " + c.overflows + `:.*input: key "k"$`
		for _, h.splitSize = range []int64{int64(len(c.input)), int64(len(c.input)/6 + 1)} {
			h.write(c.input).native(c.job)
			if c.overflows != "" {
				h.mustFail(t, jobFault, message)
			} else if got := h.mustRun(t)[0]; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		got, err := mrtest.Run(c.job, mrtest.Case{Input: mrtest.Text(c.input)})
		if c.overflows == "" && got.Output != want || c.overflows != "" && (err == nil || !matches(message, err.Error())) {
			t.Errorf("mrtest gave %q, %v; want %s%s", got.Output, err, c.sum, c.overflows)
		}
	}
}

func TestACounterIsExactOrFails(t *testing.T) {
	count := func(amounts ...int64) (mrtest.Result, error) {
		return mrtest.Run(func(job *mr.Job) {
			mr.WriteTSV(mr.Filter(mr.Range(job, int64(len(amounts))), func(i int64) bool {
				job.Counter("n").Add(amounts[i])
				return false
			}), job.Output())
		}, mrtest.Case{})
	}
	if got, err := count(math.MaxInt64, 2, -3); err != nil || got.Counters["n"] != math.MaxInt64-1 {
		t.Errorf("got %v, %v", got.Counters, err)
	}
	if _, err := count(math.MaxInt64, 1); err == nil || !strings.Contains(err.Error(), `counter "n" does not fit`) {
		t.Errorf("got %v", err)
	}
}
