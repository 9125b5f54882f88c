package amsdk

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Program returns a launch of a program that was submitted with the application,
// with arguments. The master's own program is called "self".
func (m *Master) Program(name string, args ...string) (*Launch, error) {
	launch := proto.CloneOf(m.programs[name])
	if launch == nil {
		return nil, fmt.Errorf("the application has no program %q, only %q; add it with: bobbin submit --program",
			name, slices.Sorted(maps.Keys(m.programs)))
	}
	addArgs(launch, args)
	return launch, nil
}

func addArgs(launch *Launch, args []string) {
	switch payload := launch.GetPayload().(type) {
	case *pb.Launch_Native:
		payload.Native.Argv = append(payload.Native.Argv, args...)
	case *pb.Launch_Wasm:
		payload.Wasm.Argv = append(payload.Wasm.Argv, args...)
	case *pb.Launch_Builtin:
		payload.Builtin.Args = append(payload.Builtin.Args, args...)
	}
}
