package aggregate

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A function makes one result of a key's values.
type function struct {
	name   string
	parse  func(value []byte) (item []byte, n int64, _ error)
	merge  func(a, b abi.Total) abi.Total
	take   func(t *total, item []byte, n int64)
	result func(*total) []byte
}

// A total is what a function has made of a key's items so far.
type total struct {
	items   int64
	number  int64
	sum     float64
	text    []byte
	counts  map[int64]int64 // how many items have each count
	counted abi.Total       // the sum of all items' counts
}

var functions = []function{
	{"LongValueSum", parseLong, add, takeNumber, numberResult},
	{"LongValueMax", parseLong, greater, takeNumber, numberResult},
	{"LongValueMin", parseLong, lesser, takeNumber, numberResult},
	{"DoubleValueSum", parseDouble, add, takeDouble, func(t *total) []byte { return []byte(formatDouble(t.sum)) }},
	{"StringValueMax", parseText, add, takeText(+1), textResult},
	{"StringValueMin", parseText, add, takeText(-1), textResult},
	{"UniqValueCount", parseText, add, takeNumber, func(t *total) []byte { return strconv.AppendInt(nil, t.items, 10) }},
	{"ValueHistogram", parseCounted, add, takeCount, histogramResult},
}

func add(a, b abi.Total) abi.Total     { return a.Plus(b) }
func greater(a, b abi.Total) abi.Total { return abi.Total{Value: max(a.Value, b.Value)} }
func lesser(a, b abi.Total) abi.Total  { return abi.Total{Value: min(a.Value, b.Value)} }

func parseLong(value []byte) ([]byte, int64, error) {
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return nil, 0, errors.New("is not a whole number of at most 64 bits")
	}
	return nil, n, nil
}

func takeNumber(t *total, _ []byte, n int64) { t.number = n }

func numberResult(t *total) []byte { return strconv.AppendInt(nil, t.number, 10) }

// parseDouble only counts, since partial sums would make the rounding depend on the splits.
func parseDouble(value []byte) ([]byte, int64, error) {
	value = bytes.TrimSpace(value)
	if _, err := strconv.ParseFloat(string(value), 64); errors.Is(err, strconv.ErrSyntax) {
		return nil, 0, errors.New("is not a number")
	}
	return value, 1, nil
}

func takeDouble(t *total, item []byte, n int64) {
	x, _ := strconv.ParseFloat(string(item), 64) // one that is too large is an infinity
	for range n {
		t.sum += x
	}
}

// formatDouble writes as Java does.
func formatDouble(x float64) string {
	pointed := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return "NaN"
	case math.IsInf(x, 1):
		return "Infinity"
	case math.IsInf(x, -1):
		return "-Infinity"
	case size == 0 || 1e-3 <= size && size < 1e7:
		return pointed(strconv.FormatFloat(x, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return pointed(digits) + "E" + strconv.Itoa(power)
}

func parseText(value []byte) ([]byte, int64, error) { return value, 1, nil }

// takeText keeps the item that compares to all others as wanted.
func takeText(wanted int) func(*total, []byte, int64) {
	return func(t *total, item []byte, _ int64) {
		if t.items == 0 || bytes.Compare(item, t.text) == wanted {
			t.text = append(t.text[:0], item...)
		}
	}
}

func textResult(t *total) []byte { return t.text }

// parseCounted reads an item, and perhaps a tab and how often it occurs.
func parseCounted(value []byte) ([]byte, int64, error) {
	tab := bytes.LastIndexByte(value, '\t')
	if tab < 0 {
		return value, 1, nil
	}
	_, n, err := parseLong(value[tab+1:])
	if err != nil {
		return nil, 0, fmt.Errorf("has a count after its last tab that %w", err)
	}
	return value[:tab], n, nil
}

func takeCount(t *total, _ []byte, n int64) {
	if t.counts == nil {
		t.counts = map[int64]int64{}
	}
	t.counts[n]++
	t.counted = t.counted.Plus(abi.Total{Value: n})
}

// histogramResult is the number of items, and then of their counts the least,
// the median, the greatest, the mean and the standard deviation.
func histogramResult(t *total) []byte {
	counts := slices.Sorted(maps.Keys(t.counts))
	sum := float64(t.counted.Value) + math.Ldexp(float64(t.counted.Carry), 64)
	mean := sum / float64(t.items)
	var below, median int64
	var squares float64
	for _, count := range counts {
		if below <= t.items/2 {
			median = count
		}
		below += t.counts[count]
		// One by one, and never fused, for the same last digit as Hadoop's.
		distance := float64(count) - mean
		for range t.counts[count] {
			squares += float64(distance * distance)
		}
	}
	return fmt.Appendf(nil, "%d\t%d\t%d\t%d\t%s\t%s", t.items, counts[0], median, counts[len(counts)-1],
		formatDouble(mean), formatDouble(math.Sqrt(squares/float64(t.items))))
}
