// Package nodeagent is the NodeManager: it starts the containers that the
// ResourceManager's tokens describe, reports on them, and is their only way to
// files and to the rest of the cluster. It knows no framework; built-in masters
// and auxiliary services are plugged in through [Options].
package nodeagent

import (
	"log/slog"
	"net/http"
	"os"
)

// Options are what the program around an agent gives it.
type Options struct {
	// Builtins are the names that a launch may run, as this same binary with the
	// arguments "builtin NAME ARG...".
	Builtins []string
	Services []Service
	// Private lists files and folders that no container may reach, whatever its
	// grants. The agent's own folders and certificate are always among them.
	Private []string
	// Wasmtime is the path of the second wasm engine's runner, if the node is to have it. See sandbox.FindWasmtime.
	Wasmtime string
	// Log is silent if nil.
	Log *slog.Logger
}

// A Service is an auxiliary service, such as MapReduce's shuffle: it serves what
// an application's containers have kept on this node, also once they have ended.
// Containers reach it at http://NODE.node/aux/NAME/.
type Service struct {
	Name string
	// Serve answers a request whose path has lost the prefix /aux/NAME. store
	// holds the files of the calling application and no other, each at
	// CONTAINER-ID/NAME. It is closed when Serve returns.
	Serve func(w http.ResponseWriter, r *http.Request, store *os.Root)
}
