package sandbox

import (
	"os/exec"
	"strconv"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// WasmChild is how a [Self] payload runs a WASI command in a process of its
// own. The guest is as that of [Wasm], and its module is one of Task.Folders.
func WasmChild(moduleDir string, memory resource.Bytes, argv, env []string) (*exec.Cmd, error) {
	self, err := ownProgram()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: self,
		Args: append([]string{childName, moduleDir, strconv.FormatInt(int64(memory), 10)}, argv...),
		Env:  []string{"GOMAXPROCS=2"},
	}
	for _, entry := range lastOfEachKey(env) {
		cmd.Env = append(cmd.Env, guestPrefix+entry)
	}
	return cmd, nil
}
