// Sweep is a small framework: an adaptive search for the parameter with the
// lowest cost. Each round tries a few values around the best so far, in
// containers, and narrows the range. One program is both master and task.
//
//	bobbin submit ./examples/sweep
//	bobbin submit --wasm ./examples/sweep
//
// It needs no code for faults. A master that is restarted runs search again, and
// the runner hands it the results that the one before it had.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
)

// cost stands for an experiment that takes a while. It is lowest at x = 1/e.
func cost(x float64) float64 {
	time.Sleep(300 * time.Millisecond)
	return math.Pow(x, x)
}

func main() {
	if len(os.Args) != 3 || os.Args[1] != "try" {
		amsdk.Main(search)
	}
	x, err := strconv.ParseFloat(os.Args[2], 64)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(x, cost(x))
}

func search(ctx context.Context, m *amsdk.Master) error {
	try, err := m.Program("self", "try")
	if err != nil {
		return err
	}
	runner := amsdk.NewRunner(m)
	trials := runner.Group(amsdk.GroupConfig{Name: "trial", Launch: try, Capture: true, Retries: 2})
	best, lowest := 0.5, math.Inf(1)
	for step := 0.125; step > 0.005; step /= 4 {
		for i := -2.0; i <= 2; i++ {
			x := fmt.Sprint(best + i*step)
			trials.Add(amsdk.Task{ID: x, Args: []string{x}}) // A value that was tried before is passed over.
		}
		err := runner.Run(ctx, func(result amsdk.Result) error {
			if result.Err != nil {
				return result.Err
			}
			var x, c float64
			if _, err := fmt.Sscan(string(result.Stdout), &x, &c); err != nil {
				return fmt.Errorf("trial %s printed %q: %w", result.Task.ID, result.Stdout, err)
			}
			if c < lowest || c == lowest && x < best {
				best, lowest = x, c
			}
			runner.Count("sweep", "trials", 1)
			runner.SetStatus(fmt.Sprintf("the lowest cost is %.4f, at %.3f", lowest, best))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
