package shuffle

import "fmt"

// MapOutputName is what a task calls the nth file that it keeps for one of its
// stage's outputs. Both count from zero.
func MapOutputName(destination string, output, n int) string {
	name := destination
	if output > 0 {
		name += fmt.Sprint("_", output)
	}
	if n > 0 {
		name += fmt.Sprint(".", n)
	}
	return name
}
