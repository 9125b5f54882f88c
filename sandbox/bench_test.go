package sandbox

import (
	"path/filepath"
	"testing"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

// BenchmarkContainer is the whole life of a container whose payload does
// nothing, from Spec to Remove, behind every layer that the host allows.
func BenchmarkContainer(b *testing.B) {
	r := newRig(b, Config{Isolation: Auto})
	for _, kind := range []struct {
		name    string
		payload Payload
	}{{"native", Native("true")}, {"wasm", r.compile(wasmtest.Command{})}} {
		b.Run(kind.name, func(b *testing.B) {
			dir := filepath.Join(b.TempDir(), "container")
			task := Task{Payload: kind.payload, Memory: 256 * resource.MiB, CPU: resource.Core, Pids: 128, UID: 200_000}
			var c *Container
			for b.Loop() {
				spec, err := r.Spec(dir, task)
				must(b, err)
				c, err = r.Start(dir, spec, Options{})
				must(b, err)
				if exit, err := c.Wait(b.Context()); exit.Reason != Completed {
					b.Fatal(exit, err)
				}
				must(b, c.Remove())
			}
			b.Log("layers:", c.Layers())
		})
	}
}
