package parquet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// CounterGroup is the group of a job's counters that [Counts] are in.
const CounterGroup = "Parquet"

// Counts say what a [Reader] has met, by the name of a counter. Those of several readers add up.
type Counts map[string]int64

const (
	groupsRead   = "row groups read"
	groupsPruned = "row groups pruned"
	filesRead    = "files"
	filesWithout = "files without the column "
)

func (c Counts) addFile(lacked []string) {
	c[filesRead]++
	for i, column := range lacked {
		name := filesWithout + column
		lacked[i] = strings.ToValidUTF8(name[:min(len(name), abi.MaxCounterNameBytes)], "")
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(lacked))) {
		c[name]++
	}
}

// Check is for the counts of a whole input. A field that can be null is null in a file that lacks
// its column. But if every file does, its name is probably misspelt.
func (c Counts) Check() error {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if column, ok := strings.CutPrefix(name, filesWithout); ok && c[name] > 0 && c[name] == c[filesRead] {
			return fmt.Errorf("no Parquet file of the input has a column called %q: "+
				"tag the field with `parquet:\"another name\"`, or with `parquet:\",optional\"` to read it as null", column)
		}
	}
	return nil
}
