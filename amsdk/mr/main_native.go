//go:build !wasip1

package mr

import "os"

// Main runs the job that build connects. Call it from the main function.
//
// A job runs only inside Bobbin. Started in any other way, it says so and exits.
func Main(build func(*Job)) {
	_ = build
	_, _ = os.Stderr.WriteString("This program is a Bobbin job. Run it with: bobbin run DIR --input PATH --output DIR\n")
	os.Exit(2)
}
