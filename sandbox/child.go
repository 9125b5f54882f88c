package sandbox

import (
	"os/exec"
	"strconv"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// WasmChild is how a [Self] payload runs a WASI command in a process of its
// own. The guest is as that of [Wasm], and its module is one of Task.Folders.
func WasmChild(moduleDir string, memory resource.Bytes, argv, env []string) (*exec.Cmd, error) {
	if wasm.ForWasmtime(moduleDir) {
		return runnerChild("run", moduleDir, memory, argv, env), nil
	}
	self, err := ownProgram()
	if err != nil {
		return nil, err
	}
	return &exec.Cmd{
		Path: self,
		Args: append([]string{childName, moduleDir, strconv.FormatInt(int64(memory), 10)}, argv...),
		Env:  append(guestVariables(env), "GOMAXPROCS=2"),
	}, nil
}

// guestVariables returns what a guest's host needs in order to give it env. That is never nil,
// with which a command would inherit this process's variables.
func guestVariables(env []string) []string {
	marked := []string{}
	for _, entry := range lastOfEachKey(env) {
		marked = append(marked, guestPrefix+entry)
	}
	return marked
}

// ChildMemory returns what a child of this process holds with all its descendants, as a container's limit
// counts it. Below a threshold it takes a quicker way, which counts a fork's shared pages twice.
func ChildMemory(pid int, threshold resource.Bytes) resource.Bytes {
	return resource.Bytes(pid1.TreeMemory(pid, int64(threshold)))
}
