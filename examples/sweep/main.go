// Sweep is a small framework: an adaptive search for the parameter with the
// lowest cost. Each round tries a few values around the best so far, in
// containers, and narrows the range. One binary is client, master and task.
//
//	CGO_ENABLED=0 go build -o sweep ./examples/sweep
//	BOBBIN_CLUSTER=admin.yaml ./sweep
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"

	"github.com/bobbin-run/bobbin/amsdk"
)

// cost stands for an experiment that takes a while. It is lowest at x = 1/e.
func cost(x float64) float64 { return math.Pow(x, x) }

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 0:
		err = submit(context.Background())
	case len(args) == 2 && args[0] == "master":
		amsdk.Main(func(ctx context.Context, m *amsdk.Master) error { return search(ctx, m, args[1]) })
	case len(args) == 2 && args[0] == "task":
		err = try(args[1])
	default:
		err = fmt.Errorf("%s takes no arguments", os.Args[0])
	}
	if err != nil {
		log.Fatal(err)
	}
}

// search is the master. Digest names this binary on the cluster.
func search(ctx context.Context, m *amsdk.Master, digest string) error {
	self, err := amsdk.Self()
	if err != nil {
		return err
	}
	listener, err := self.Listen(ctx)
	if err != nil {
		return err
	}
	var costs sync.Map // by container
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		costs.Store(amsdk.Caller(r.Header), r.FormValue("cost"))
	})}
	go server.Serve(listener) //nolint:errcheck // If it fails, so do the tasks.
	defer server.Close()

	runner := amsdk.NewRunner(m)
	trials := runner.Group(amsdk.GroupConfig{Name: "trial", Launch: launch(digest, "task"), Resource: size, Retries: 2})
	best, lowest := 0.5, math.Inf(1)
	for step := 0.25; step > 0.001; step /= 4 {
		for i := -2.0; i <= 2; i++ {
			x := fmt.Sprint(best + i*step)
			trials.Add(amsdk.Task{ID: x, Args: []string{x}}) // A value that was tried before is passed over.
		}
		err := runner.Run(ctx, func(result amsdk.Result) error {
			if result.Err != nil {
				return result.Err
			}
			reported, _ := costs.Load(result.Status.GetId())
			var x, c float64
			_, err := fmt.Sscan(fmt.Sprint(result.Task.ID, " ", reported), &x, &c)
			if err == nil && c < lowest {
				best, lowest = x, c
				runner.SetStatus(fmt.Sprintf("the lowest cost is %.4f, at %.3f", lowest, best))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// try is the task. It tells the master the cost of one value.
func try(value string) error {
	x, err := strconv.ParseFloat(value, 64)
	if err != nil {
		return err
	}
	self, err := amsdk.Self()
	if err != nil {
		return err
	}
	response, err := self.Client.PostForm(amsdk.MasterURL, url.Values{"cost": {fmt.Sprint(cost(x))}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("report to the master: %s", response.Status)
	}
	return nil
}
