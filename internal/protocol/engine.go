package protocol

import (
	"fmt"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// The engines that run WebAssembly. Every node has wazero. A node that also has Wasmtime has that name as a trait.
const (
	Wazero   = "wazero"
	Wasmtime = "wasmtime"
)

// CheckEngine accepts an engine's name, or "" for the fastest that the node has.
func CheckEngine(name string) error {
	if name != "" && name != Wazero && name != Wasmtime {
		return fmt.Errorf("the engine %.80q is unknown: choose %s or %s", name, Wazero, Wasmtime)
	}
	return nil
}

// NeedsWazero reports whether a launch's modules can have no other engine.
func NeedsWazero(l *pb.Launch) bool { return l.GetNative() != nil || l.GetWasm().GetDoor() }
