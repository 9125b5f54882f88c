package nodeagent

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/sandbox"
)

// Config is a NodeManager's file. Name, DataDir and the enrolment are required;
// any other value that is zero takes its default, as docs/nodes.md lists them.
type Config struct {
	Name string `yaml:"name"`
	// Listen is a host and port. Port 0 picks a free one.
	Listen string `yaml:"listen,omitempty"`
	// Advertise is the URL at which the cluster reaches this node.
	Advertise string `yaml:"advertise,omitempty"`
	Rack      string `yaml:"rack,omitempty"`
	Label     string `yaml:"label,omitempty"`

	// DataDir and LogDir belong to one agent at a time. Any number of agents of
	// one user may share a CacheDir.
	DataDir  string `yaml:"data_dir"`
	LogDir   string `yaml:"log_dir,omitempty"`
	CacheDir string `yaml:"cache_dir,omitempty"`

	rpc.Enrolment `yaml:",inline"`

	// MetricsTokenHash is the SHA-256 of a credential that opens the metrics and nothing else.
	MetricsTokenHash string `yaml:"metrics_token_hash,omitempty"`

	// Resources is what the node offers. What it leaves out is the host's.
	Resources resource.Resource `yaml:"resources,omitempty"`
	// Devices maps named resources to device files, and so gives their counts.
	Devices map[string]Devices `yaml:"devices,omitempty"`
	// Reserve is the memory that is kept for the agent and the system.
	Reserve resource.Bytes `yaml:"reserve,omitempty"`

	// These are as in [sandbox.Config].
	Isolation     sandbox.Isolation `yaml:"isolation,omitempty" config:"enum"`
	CgroupPath    string            `yaml:"cgroup_path,omitempty"`
	Burst         bool              `yaml:"burst,omitempty"`
	IO            sandbox.IOLimits  `yaml:"io,omitempty"`
	SystemFolders []string          `yaml:"system_folders,omitempty"`
	// Tethered containers die with the agent, even one that is killed or detaches.
	Tethered bool `yaml:"-"`

	UIDs      UIDRange  `yaml:"uids,omitempty"`
	Limits    Limits    `yaml:"limits,omitempty"`
	Health    Health    `yaml:"health,omitempty"`
	Retention Retention `yaml:"retention,omitempty"`
}

// UIDRange holds user ids that nothing else on the host uses. The wasm compiler
// gets the first, and each application one of the others.
type UIDRange struct {
	First uint32 `yaml:"first,omitempty"`
	Count uint32 `yaml:"count,omitempty"`
}

// Limits bound each container, and the work of preparing one.
type Limits struct {
	// Pids is for a launch that names no number, and MaxPids the most that one may name.
	Pids    int64 `yaml:"pids,omitempty"`
	MaxPids int64 `yaml:"max_pids,omitempty"`
	// Disk is the scratch disk of a container that asked for none.
	Disk resource.Bytes `yaml:"disk,omitempty"`
	// Log caps standard output and standard error, each.
	Log resource.Bytes `yaml:"log,omitempty"`
	// Output takes the place of Log for a container whose output is its result.
	Output resource.Bytes `yaml:"output,omitempty"`
	// RunTime bounds every container, unless it is zero.
	RunTime time.Duration `yaml:"run_time,omitempty"`
	// Grace is the time from SIGTERM to SIGKILL.
	Grace time.Duration `yaml:"grace,omitempty"`
	// Files bounds what one launch copies and unpacks into its working directory.
	Files resource.Bytes `yaml:"files,omitempty"`

	// Compilers is how many wasm modules are compiled at once.
	Compilers      int            `yaml:"compilers,omitempty"`
	CompileMemory  resource.Bytes `yaml:"compile_memory,omitempty"`
	CompileTimeout time.Duration  `yaml:"compile_timeout,omitempty"`
}

// Health says when the node should get no new work.
type Health struct {
	Interval time.Duration `yaml:"interval,omitempty"`
	// MinFree is the space that the disks of the node's folders must have left.
	MinFree resource.Bytes `yaml:"min_free,omitempty"`
	// Script is a program and its arguments. The node is unhealthy while it
	// prints a line that starts with ERROR, or takes longer than Timeout.
	Script  []string      `yaml:"script,omitempty"`
	Timeout time.Duration `yaml:"timeout,omitempty"`
}

// Retention bounds what outlives an application.
type Retention struct {
	LogAge    time.Duration  `yaml:"log_age,omitempty"`
	LogSize   resource.Bytes `yaml:"log_size,omitempty"`
	CacheSize resource.Bytes `yaml:"cache_size,omitempty"`
}

// withDefaults fills in all that does not depend on the host's memory or disk.
func (c Config) withDefaults() Config {
	orElse(&c.Listen, ":8041")
	orElse(&c.LogDir, filepath.Join(c.DataDir, "logs"))
	orElse(&c.CacheDir, filepath.Join(c.DataDir, "cache"))
	orElse(&c.Isolation, sandbox.Cgroup)
	orElse(&c.UIDs.First, 1_900_000_000) // above the ranges of subordinate ids and of systemd
	orElse(&c.UIDs.Count, 65536)
	orElse(&c.Limits.Pids, min(1024, cmp.Or(c.Limits.MaxPids, 1024)))
	orElse(&c.Limits.MaxPids, max(16384, c.Limits.Pids))
	orElse(&c.Limits.Disk, 100*resource.GiB)
	orElse(&c.Limits.Log, 64*resource.MiB)
	orElse(&c.Limits.Grace, 5*time.Second)
	orElse(&c.Limits.Files, 8*resource.GiB)
	orElse(&c.Limits.Compilers, min(max(runtime.NumCPU()/4, 2), 4))
	orElse(&c.Limits.CompileMemory, 2*resource.GiB)
	orElse(&c.Limits.CompileTimeout, 5*time.Minute)
	orElse(&c.Health.Interval, 30*time.Second)
	orElse(&c.Health.MinFree, 64*resource.MiB)
	orElse(&c.Health.Timeout, 30*time.Second)
	orElse(&c.Retention.LogAge, 7*24*time.Hour)
	orElse(&c.Retention.LogSize, 4*resource.GiB)
	orElse(&c.Limits.Output, max(c.Retention.LogSize/2, c.Limits.Log)) // so that it can be read before it expires
	orElse(&c.Retention.CacheSize, 10*resource.GiB)
	return c
}

func orElse[T comparable](value *T, fallback T) { *value = cmp.Or(*value, fallback) }

// Validate checks what can be checked without the network or the disk.
func (c *Config) Validate() error {
	full := c.withDefaults()
	size := c.withDevices()
	orElse(&size.Memory, resource.GiB)
	orElse(&size.CPU, resource.Core)
	rackValid := len(c.Rack) <= 200 && !strings.ContainsFunc(c.Rack, isSpaceOrControl)
	return cmp.Or(
		config.At(ids.CheckNode(c.Name), "name"),
		config.At(checkListen(full.Listen), "listen"),
		config.At(checkAdvertise(c.Advertise), "advertise"),
		config.At(require(rackValid, "a rack's name is at most 200 bytes, without spaces"), "rack"),
		config.At(ids.CheckName("label", cmp.Or(c.Label, "none")), "label"),
		config.At(require(c.DataDir != "", "name a folder for the node's data"), "data_dir"),
		config.At(require(filepath.Clean(full.LogDir) != filepath.Clean(c.DataDir), "logs need a folder of their own"), "log_dir"),
		c.Enrolment.Validate(),
		config.At(observe.CheckTokenHash(c.MetricsTokenHash), "metrics_token_hash"),
		config.At(require(c.Certificate != "", "name a file for the node's certificate"), "certificate"),
		config.At(c.validateDevices(), "devices"),
		config.At(protocol.CheckResource(protocol.ToProto(size)), "resources"),
		config.At(checkIsolation(full.Isolation), "isolation"),
		config.At(full.UIDs.check(), "uids"),
		config.At(full.Limits.check(), "limits"),
		config.At(require(full.Health.Interval >= 10*time.Millisecond, "must be at least 10ms"), "health", "interval"),
		config.At(positive(full.Health.Timeout), "health", "timeout"),
		config.At(require(len(c.Health.Script) == 0 || c.Health.Script[0] != "", "name a program"), "health", "script"),
		config.At(positive(full.Retention.LogAge), "retention", "log_age"),
	)
}

func (r UIDRange) check() error {
	const nobody = 65534
	end := uint64(r.First) + uint64(r.Count)
	switch {
	case r.First < 1000 || end > math.MaxInt32 || r.Count < 2:
		return fmt.Errorf("give at least 2 ids between 1000 and %d", math.MaxInt32)
	case r.First <= nobody+1 && end > nobody:
		return fmt.Errorf("the range must leave out %d and %d, which the system uses", nobody, nobody+1)
	case r.First <= ids.LastDerivedID && end > ids.FirstDerivedID:
		return fmt.Errorf("the range must leave out %d to %d, which are for users without a Unix account",
			ids.FirstDerivedID, ids.LastDerivedID)
	}
	return nil
}

func (l Limits) check() error {
	return cmp.Or(
		config.At(positive(l.MaxPids), "max_pids"),
		config.At(require(l.Pids > 0 && l.Pids <= l.MaxPids, "must be from 1 to max_pids"), "pids"),
		config.At(require(l.RunTime >= 0, "must not be negative"), "run_time"),
		config.At(positive(l.Grace), "grace"),
		config.At(positive(l.Compilers), "compilers"),
		config.At(positive(l.CompileTimeout), "compile_timeout"),
	)
}

func checkListen(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%.80q must be a host and a port, like 10.0.0.5:8041 or :8041", address)
	}
	return nil
}

func checkAdvertise(address string) (err error) {
	if address != "" {
		_, err = rpc.ParseAddress(address)
	}
	return err
}

func checkIsolation(isolation sandbox.Isolation) error {
	switch isolation {
	case sandbox.Cgroup, sandbox.Monitor, sandbox.Auto:
		return nil
	}
	return fmt.Errorf("%.80q is not one of cgroup, monitor and auto", isolation)
}

func isSpaceOrControl(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

func positive[T ~int | ~int64](n T) error { return require(n > 0, "must be above zero") }

func require(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}
