// Package pid1 is a container's init: the process that sets up its isolation,
// starts the payload, enforces the bounds that no kernel setting does, reaps,
// and records how it all ended. It is the agent's own binary, executed again,
// and it outlives the agent. It may then serve the same user's next container.
//
// It takes the process over from a package initialiser. Go initialises
// packages by import path as their imports allow, so every import added here
// lets more of the binary's other packages run first, in every container.
// TestInitStartsBeforeTheCostlyPackages, in cmd/bobbin, guards that order.
package pid1

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/bobbin-run/bobbin/internal/secret"
)

// Names under which the binary, as argv[0], becomes an init, tries out the
// namespaces that it was started in, or sends a read-only copy of their mounts on AgentFD.
const (
	InitName  = "bobbin:init"
	ProbeName = "bobbin:probe"
	ViewName  = "bobbin:view"
)

// Descriptors of the payload.
const (
	DoorFD = 3
	// ReportFD is where a payload that is Bobbin's own code writes a Report.
	ReportFD = 4
)

// Files in the container's folder.
const (
	PlanFile    = "plan.json"
	ExitFile    = "exit.json"
	ControlFile = "control"
)

// Requests on the control socket, one byte each. Init closes the connection
// once the exit file is written.
const (
	AskStop    = 's' // SIGTERM, the grace period, SIGKILL
	AskKill    = 'k' // SIGKILL
	AskUsage   = 'u' // answered by a Usage, as a line of JSON
	AskScratch = 'm' // the same, once the scratch disk has been measured anew
	AskDoor    = 'd' // answered by one byte that carries the agent's end of the door, if there is one
)

// Version is the format of the plan, the exit file and the control socket.
const Version = 1

// A Plan is all that init has to do. The agent has fitted it to the host, so
// init fails the container if any part of it fails.
type Plan struct {
	Version int

	// Args and Env are bytes because JSON would replace what is not UTF-8.
	Args, Env [][]byte
	// Program, if set, is executed in place of Args[0].
	Program string
	Reports bool // whether the payload gets ReportFD
	Door    bool
	Cwd     string
	// Secrets says that the descriptor [Secrets] has some. The plan is a file, so they are not in it.
	Secrets bool `json:",omitempty"`

	// UID and GID are the payload's. Zero keeps init's own.
	UID, GID uint32
	Groups   []uint32 `json:",omitempty"`
	// Namespaces says that init was started in its own. It then builds a root
	// of Mounts. Otherwise Landlock, if set, confines the payload to them.
	Namespaces  bool
	Landlock    bool
	Mounts      []Mount
	Hostname    string
	HostNetwork bool
	Seccomp     bool
	// Image lies under that root. Shared paths are mounted last, and then Hidden paths are covered.
	Image  *Mount       `json:",omitempty"`
	Shared []SharedPath `json:",omitempty"`
	Hidden []string     `json:",omitempty"`
	// Reusable lets init keep its namespaces for a plan that [Plan.Follows] this one.
	Reusable bool

	// Cgroup is the path of the payload's group, if any.
	Cgroup string
	// Memory and Pids are the container's limits; zero is none. Init enforces
	// those that the cgroup does not.
	Memory, Pids         int64
	PollMemory, PollPids bool
	// UserProcesses is the payload's RLIMIT_NPROC, unless it is zero.
	UserProcesses uint64

	// Tethered ends the container when the agent hangs up.
	Tethered bool

	Timeout, Grace time.Duration
	LogLimit       int64
	// LogFolder is the name of the folder for the logs, in that of the descriptor [Logs].
	LogFolder   string
	Scratch     int64
	ScratchDirs []string

	// Layers is kept for an agent that adopts the container.
	Layers []string

	fds     []int // as they arrived on AgentFD
	secrets []secret.Value
}

// A Mount shows the payload a file or folder of the host.
type Mount struct {
	Source, Target string
	Writable       bool
	// Inode tells a folder that is not the system's from a later one at the same path.
	Inode uint64 `json:",omitempty"`
	// Device marks a device file, which the payload may open.
	Device bool `json:",omitempty"`
}

// A SharedPath is a mount of files that others may change. Device and Inode say what Source must be.
type SharedPath struct {
	Source, Target string
	Writable       bool
	Device, Inode  uint64
}

// A Cause is why a container was ended, if its payload did not just finish.
type Cause string

// The causes.
const (
	Stopped    Cause = "stopped"
	OverTime   Cause = "time"
	OverMemory Cause = "memory"
	OverPids   Cause = "pids"
	OverDisk   Cause = "disk"
)

// A Report is what a payload knows and an exit code cannot say. A payload may
// write several: the fields that a later one sets replace the earlier values.
type Report struct {
	OutOfMemory bool `json:",omitempty"`
	// Message says why it failed.
	Message string `json:",omitempty"`
	// Warning is for the node's operator, and does not mean that it failed.
	Warning string `json:",omitempty"`
}

// Usage is what init has measured.
type Usage struct {
	CPU                time.Duration
	Memory, PeakMemory int64
	Pids               int64
	// Scratch is the peak. Freed is how far below it the last measurement was, and Files what that counted.
	Scratch      int64
	Freed, Files int64 `json:",omitempty"`
	// Fresh marks the answer to AskScratch.
	Fresh bool `json:",omitempty"`
}

// Exit is the content of the exit file.
type Exit struct {
	Version int
	Code    int
	Signal  int
	Cause   Cause
	Message string
	Warning string `json:",omitempty"`
	Wall    time.Duration
	Usage   Usage
	// Stdout and Stderr count the bytes that the payload wrote to each.
	Stdout, Stderr int64
}

// Decode reads a plan or an exit file, and refuses another version's.
func Decode(data []byte, into any) error {
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil {
		return err
	}
	if header.Version != Version {
		return fmt.Errorf("it has format %d, and this release reads format %d: use the release that wrote it", header.Version, Version)
	}
	return json.Unmarshal(data, into)
}
