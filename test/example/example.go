// Package example runs Go examples as masters on a real cluster. The cluster is an
// embedded one, and the master is the test binary, told to run that one example.
package example

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// patience bounds the run of one example.
const patience = 3 * time.Minute

// stdout is the process's own. While an example runs, package testing replaces os.Stdout.
var stdout = os.Stdout

// shutDown ends the cluster, if an example has started it.
var shutDown = func() error { return nil }

// Main is the TestMain of a package whose examples use this one.
func Main(m *testing.M) {
	m.Run()
	check(shutDown())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// connect starts the cluster that all examples share. Its cache is not the user's.
var connect = sync.OnceValue(func() *client.Client {
	cache := must(tempdir.New("bobbin-example-"))
	check(os.Setenv("XDG_CACHE_HOME", cache.Path))
	log := slog.New(slog.DiscardHandler)
	embedded := must(cluster.Start(context.Background(), 1, cluster.NodeOptions(log), cluster.ManagerOptions(log), nil))
	c := must(client.New(must(client.Load(embedded.ClientFile()))))
	shutDown = func() error {
		c.Close()
		return errors.Join(embedded.Close(), cache.Remove())
	}
	return c
})

// An App is an example that runs on the cluster.
type App struct{ id string }

// Submit starts an application whose program has main for its main function, as
// "bobbin submit" would. An example must call it first, and directly: in the
// application's containers the example runs again, and there Submit calls main and exits.
func Submit(main func()) App {
	if os.Getenv("BOBBIN_CONTAINER_ID") != "" {
		os.Stdout = stdout
		main()
		os.Exit(0)
	}
	caller, _, _, _ := runtime.Caller(1)
	name := strings.TrimPrefix(filepath.Ext(runtime.FuncForPC(caller).Name()), ".")
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	submission := must(connect().Prepare(ctx, client.Framework{
		Master: must(os.Executable()), Args: []string{"-test.run=^" + name + "$"}, Size: resource.Resource{Memory: 512 * resource.MiB},
	}))
	return App{must(connect().Submit(ctx, submission)).GetId()}
}

// Master returns what [client.Client.Master] does for the application.
func (a App) Master() *http.Client { return connect().Master(a.id) }

// Wait waits for the application to end. It prints the master's standard output,
// and the diagnostics if the application did not succeed.
func (a App) Wait() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	report := must(connect().Wait(ctx, a.id))
	for _, attempt := range report.GetAttempts() {
		check(connect().CopyLog(ctx, os.Stdout, client.Log{Container: attempt.GetContainerId(), Stream: pb.LogStream_LOG_STREAM_STDOUT}))
	}
	if report.GetFinalStatus() != pb.FinalStatus_FINAL_STATUS_SUCCEEDED {
		fmt.Println(report.GetFinalStatus(), report.GetDiagnostics())
	}
}
