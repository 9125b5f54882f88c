package aggregate

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// run passes lines through a combiner with so much memory, a sort and a reducer.
func run(lines []string, memory int) (output string, shuffled int, _ error) {
	var records [][][]byte
	c := Combiner{Memory: memory, Emit: func(key, value []byte) {
		records = append(records, [][]byte{bytes.Clone(key), bytes.Clone(value)})
	}}
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "\t")
		if err := c.Add([]byte(key), []byte(value)); err != nil {
			return "", 0, err
		}
	}
	c.Flush()
	slices.SortFunc(records, func(a, b [][]byte) int { return slices.CompareFunc(a, b, bytes.Compare) })
	r := Reducer{Memory: 3 * entryCost, Emit: func(id, result []byte) { output += fmt.Sprintf("%s=%s\n", id, result) }}
	for _, record := range records {
		if err := r.Add(record[0], record[1]); err != nil {
			return "", 0, err
		}
	}
	err := r.Flush()
	return output, len(records), err
}

func TestResultsDoNotDependOnOrderOrMemory(t *testing.T) {
	var lines []string
	for key, values := range map[string][]string{
		"DoubleValueSum:d":  {"0.1", " 0.1", "0.1", "1e-1"},
		"LongValueMax:max":  {"-10", "-9", "-100"},
		"LongValueMin:min":  {"10", "9", "+100"},
		"LongValueSum:":     {"1"},
		"LongValueSum:a:b":  {"5", "5", "-3"},
		"LongValueSum:big":  {"9223372036854775807", "9223372036854775807", "-9223372036854775808"},
		"StringValueMax:s":  {"aa", "b", ""},
		"StringValueMin:s":  {"b", "aa", "c"},
		"UniqValueCount:u":  {"a", "", "a\tb", "a", ""},
		"ValueHistogram:h":  {"a", "a\t1x\t5", "a\t2", "b", "c\t3"},
		"longvaluesum:case": {"2", "2"},
	} {
		for _, value := range values {
			lines = append(lines, key+"\t"+value)
		}
	}
	slices.Sort(lines)
	const want = "d=0.4\nmax=-9\nmin=9\n=1\na:b=7\nbig=9223372036854775806\n" +
		"s=b\ns=aa\nu=3\nh=4\t1\t3\t5\t3.0\t1.4142135623730951\ncase=4\n"
	rapid.Check(t, func(t *rapid.T) {
		got, _, err := run(rapid.Permutation(lines).Draw(t, "lines"), rapid.IntRange(0, 3000).Draw(t, "memory"))
		if got != want || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestCombinerMergesWithinItsMemory(t *testing.T) {
	lines := slices.Repeat([]string{"LongValueSum:a\t1", "LongValueSum:b\t1"}, 50)
	for memory, want := range map[int]int{1000: 2, 100: 100} {
		if _, shuffled, err := run(lines, memory); shuffled != want || err != nil {
			t.Errorf("%d bytes: shuffled %d, want %d: %v", memory, shuffled, want, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for lines, want := range map[string]string{
		"word\t1":                             `the key "word" does not start with one of LongValueSum: `,
		"LongValueSum\t1":                     "does not start with",
		"LongValueSum:a\t1.5":                 `the value "1.5" of the key "LongValueSum:a" is not a whole number`,
		"LongValueMax:a\t9223372036854775808": "at most 64 bits",
		"LongValueSum:a\t9223372036854775807\nLongValueSum:a\t1": `the sum for the key "LongValueSum:a" does not fit`,

		"ValueHistogram:a\tb\t9223372036854775807\nValueHistogram:a\tb": `the key "ValueHistogram:a" does not fit`,

		"DoubleValueSum:a":       "is not a number",
		"ValueHistogram:a\tb\tc": "a count after its last tab",
		"ValueHistogram:a\tb\t1\nValueHistogram:a\tc\t2\nValueHistogram:a\td\t3\nValueHistogram:a\te\t4": "more than 3 different counts",
	} {
		if _, _, err := run(strings.Split(lines, "\n"), 1000); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v", lines, err)
		}
	}
}

func TestDoublesReadAsInJava(t *testing.T) {
	for want, x := range map[string]float64{
		"0.0": 0, "-3.0": -3, "0.001": 1e-3, "9.9E-4": 9.9e-4, "9999999.5": 9999999.5, "1.0E7": 1e7, "-1.25E100": -1.25e100,
		"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1),
	} {
		if got := formatDouble(x); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
