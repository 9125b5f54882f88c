// Package amsdk is the library for ApplicationMasters and the tasks that they
// start. It knows nothing of any one framework.
//
// A master calls [Main] or [Run], and then works at one of two levels. A
// [Runner] takes groups of tasks and looks after their containers and retries.
// Below it, a [Master] asks for containers, launches programs in them and reads
// one stream of events. Both hide lost messages and restarts of the
// ResourceManager. The same source builds as a native program and, with
// GOOS=wasip1, as wasm.
//
// Any program in a container, master or task, finds its files and its peers
// through [Self].
package amsdk

import (
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type (
	// Resource is the size of a container, or of several together.
	Resource = resource.Resource
	// Bytes is an amount of memory or disk.
	Bytes = resource.Bytes
	// CPU is counted in thousandths of a [Core].
	CPU = resource.CPU

	// Launch says what runs in a container.
	Launch = pb.Launch
	// File is a blob that a [Launch] brings into the working directory.
	File = pb.File
	// Archive is a tree of files, such as a Python environment, that a [Launch] sees read-only.
	Archive = pb.Archive
	// ContainerStatus is all that is known of one container.
	ContainerStatus = pb.ContainerStatus
	// ExitReason is why a container ended.
	ExitReason = pb.ExitReason

	// Progress is what a master tells those who watch its application.
	Progress = pb.Progress
	// StageProgress counts the tasks of one step of an application.
	StageProgress = pb.StageProgress
	// Counter is a named number in the application's report.
	Counter = pb.Counter
)

// Units for a [Resource].
const (
	KiB  = resource.KiB
	MiB  = resource.MiB
	GiB  = resource.GiB
	Core = resource.Core
)

// The reasons for which a container ends.
const (
	Completed   = pb.ExitReason_EXIT_REASON_COMPLETED
	Failed      = pb.ExitReason_EXIT_REASON_FAILED
	OutOfMemory = pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY
	TimedOut    = pb.ExitReason_EXIT_REASON_TIMEOUT
	Preempted   = pb.ExitReason_EXIT_REASON_PREEMPTED
	Lost        = pb.ExitReason_EXIT_REASON_NODE_LOST
	Killed      = pb.ExitReason_EXIT_REASON_KILLED
)

// Command returns a launch of a native program that is on the node.
func Command(program string, args ...string) *Launch {
	return &Launch{Payload: &pb.Launch_Native{Native: &pb.NativePayload{Argv: append([]string{program}, args...)}}}
}

// Wasm returns a launch of the WASI command in the blob with the given digest.
// The first of argv is the program's name.
func Wasm(digest string, argv ...string) *Launch {
	const module = "MAIN"
	return &Launch{
		Payload: &pb.Launch_Wasm{Wasm: &pb.WasmPayload{Module: module, Argv: argv}},
		Modules: []*pb.Module{{Name: module, Digest: digest}},
	}
}
