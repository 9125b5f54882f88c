package shuffle

import "fmt"

// MapOutputName is what a task calls the nth map output that it keeps, from zero.
func MapOutputName(destination string, n int) string {
	if n == 0 {
		return destination
	}
	return fmt.Sprint(destination, ".", n)
}
