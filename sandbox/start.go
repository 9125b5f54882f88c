package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/inplace"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/secret"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// Options are the parts of a container that an OCI spec has no words for.
type Options struct {
	// Stdin is all of the payload's standard input.
	Stdin []byte
	// Door becomes the payload's descriptor 3. AgentDoor is its peer, which init
	// holds open for Adopt. Give both or neither; the caller still closes them.
	Door, AgentDoor *os.File
	// Secrets go to the payload without touching a disk, and are hidden in its logs and its Exit.
	Secrets []secret.Value

	// LogDir gets the files "stdout" and "stderr", each once it is written to. It is the container's own
	// folder if empty; any other outlives Remove.
	LogDir string
	// LogLimit caps each of the two, at 64 MiB if zero. A log that is cut says
	// so, and ends with the last 64 KiB of the stream.
	LogLimit resource.Bytes

	// Timeout bounds the run time, unless it is zero.
	Timeout time.Duration
	// Grace is the time from SIGTERM to SIGKILL, 5 seconds if zero.
	Grace time.Duration

	// Scratch bounds, unless it is zero, the disk space of the working directory,
	// /tmp and ScratchDirs together. ScratchDirs need not exist yet.
	Scratch     resource.Bytes
	ScratchDirs []string
}

const (
	defaultLogLimit = 64 * resource.MiB
	defaultGrace    = 5 * time.Second
)

// Start starts a container in dir, a folder that is the container's alone. It
// returns once init runs: a payload that cannot be started, such as a program
// that does not exist, shows in the Exit. The spec's writable mounts are handed
// to the payload's user. After an error, dir is the caller's to remove.
func (r *Runtime) Start(dir string, spec *specs.Spec, options Options) (*Container, error) {
	if (options.Door == nil) != (options.AgentDoor == nil) {
		return nil, errors.New("start a container: give both ends of the door, or neither")
	}
	if options.LogLimit < 0 || options.Grace < 0 {
		return nil, errors.New("start a container: the log limit and the grace period cannot be negative")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(filepath.Join(dir, pid1.PlanFile)); err == nil {
		return nil, fmt.Errorf("%s already holds a container: adopt or remove it first", dir)
	}
	plan, err := r.plan(spec, options)
	if err != nil {
		return nil, err
	}
	options.LogDir = cmp.Or(options.LogDir, dir)
	plan.LogFolder = filepath.Base(options.LogDir)
	if !plan.Namespaces {
		if err := makeFolders(dir, plan); err != nil {
			return nil, err
		}
	}
	res := cmp.Or(spec.Linux.Resources, &specs.LinuxResources{})
	exactUser := spec.Annotations[exactUserKey] != ""
	if !exactUser {
		r.planUser(plan, spec.Process.User)
	} else if err := r.planExactUser(plan, spec.Process.User); err != nil {
		return nil, err
	}
	r.planLimits(plan, res)
	plan.Layers = r.layers(plan, res)
	kind := spec.Annotations[kindKey]
	// An init serves only one tenant, and a helper's uid is shared by all of them. Nor does it outlast a grant.
	plan.Reusable = plan.Namespaces && slices.Contains(plan.Layers, string(LayerUID)) && kind != kindHelper &&
		!exactUser && plan.CanBeEmptied()
	if options.Secrets, err = r.planSecrets(kind, options.Secrets); err != nil {
		return nil, err
	}
	if len(options.Secrets) > 0 { // They are in init's memory and in its root, so both end with the container.
		plan.Secrets, plan.Reusable = true, false
	}
	if err := r.checkConfined(plan, kind, exactUser); err != nil {
		return nil, err
	}
	if r.cgroups != nil {
		if plan.Cgroup, err = r.cgroups.create(dir, res); err != nil {
			return nil, fmt.Errorf("create the container's cgroup: %w", err)
		}
	}
	c := r.newContainer(dir, plan)
	if err = r.launch(c, options); err == nil {
		if err = r.watch(c); err != nil {
			c.abandon()
		}
	}
	if err != nil {
		if plan.Cgroup != "" {
			_, releaseErr := releaseCgroup(plan.Cgroup)
			err = errors.Join(err, releaseErr)
		}
		return nil, fmt.Errorf("start the container's init: %w", err)
	}
	return c, nil
}

// makeFolders may be repeated. It gives the writable folders to the plan's user, if that has one yet.
func makeFolders(dir string, plan *pid1.Plan) error {
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return err
	}
	mode := os.FileMode(0o700)
	if !plan.Namespaces {
		mode = 0o711 // The payload must pass through it to reach its working directory.
	}
	err := errors.Join(os.Chmod(dir, mode), os.MkdirAll(WorkDir(dir), 0o700), os.MkdirAll(tempDir(dir), 0o700))
	for _, m := range plan.Mounts {
		if err == nil && m.Writable && plan.UID != 0 {
			err = chownTree(m.Source, int(plan.UID), int(plan.GID))
		}
	}
	return err
}

// launch hands c to an idle init, or else to a new one.
func (r *Runtime) launch(c *Container, options Options) error {
	idle := r.takeIdle(func(idle *idleInit) bool { return idle.suits(c) })
	if idle != nil && !idle.waits() {
		idle.stop()
		idle = nil
	}
	if idle == nil {
		if err := makeFolders(c.dir, c.plan); err != nil {
			return err
		}
	} else if err := idle.moveIn(c.dir, c.plan); err != nil {
		idle.stop()
		return err
	}
	stored := *c.plan
	if idle != nil { // It has the mounts already, and only devices matter to the next agent.
		stored.Mounts = slices.DeleteFunc(slices.Clone(stored.Mounts), func(m pid1.Mount) bool { return !m.Device })
	}
	data, err := json.Marshal(stored)
	if err == nil {
		err = inplace.Write(filepath.Join(c.dir, pid1.PlanFile), data)
	}
	if err == nil {
		err = r.handOver(c, options, idle)
	}
	if idle != nil && err != nil {
		idle.stop()
	}
	return err
}

// handOver sends c's descriptors to the idle init, or to a new one if that is nil.
func (r *Runtime) handOver(c *Container, options Options, idle *idleInit) (err error) {
	files := make([]*os.File, pid1.FirstScratch+len(c.plan.ScratchDirs))
	var opened []*os.File
	defer func() {
		for _, f := range opened {
			f.Close()
		}
		if err != nil && c.conn != nil {
			c.conn.Close()
		}
	}()
	open := func(at int, how func() (*os.File, error)) {
		if err == nil {
			files[at], err = how()
			opened = append(opened, files[at])
		}
	}
	open(pid1.Stdin, func() (*os.File, error) { return stdinFile(c.dir, options.Stdin) })
	for at := range files {
		files[at] = files[pid1.Stdin] // Every position needs some descriptor.
	}
	if options.Door != nil {
		files[pid1.Door], files[pid1.AgentDoor] = options.Door, options.AgentDoor
	}
	open(pid1.Logs, func() (*os.File, error) { return openFolder(filepath.Dir(options.LogDir)) })
	open(pid1.Dir, func() (*os.File, error) { return openFolder(c.dir) })
	open(pid1.Control, func() (far *os.File, err error) {
		c.conn, far, err = door.StreamPair()
		return far, err
	})
	if c.plan.Cgroup != "" {
		open(pid1.Cgroup, func() (*os.File, error) { return os.Open(c.plan.Cgroup) })
	}
	if c.plan.Secrets {
		open(pid1.Secrets, func() (*os.File, error) { return secretsPipe(options.Secrets) })
	}
	for i, dir := range c.plan.ScratchDirs {
		files[pid1.FirstScratch+i] = files[pid1.Dir]
		if filepath.Dir(dir) != c.dir {
			open(pid1.FirstScratch+i, func() (*os.File, error) { return openFolder(filepath.Dir(dir)) })
		}
	}
	if err == nil && idle != nil {
		c.init = idle.initProcess
		return idle.send(files)
	}
	open(pid1.Listener, func() (*os.File, error) { return listen(c.dir) })
	if err == nil {
		c.init, err = r.startInit(c, files)
	}
	return err
}

// openFolder makes the folder if need be.
func openFolder(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, os.ErrNotExist) && os.MkdirAll(path, 0o700) == nil {
		return os.Open(path)
	}
	return f, err
}

// stdinFile returns a deleted file that holds content. A pipe would need the agent
// to stay alive and write to it.
func stdinFile(dir string, content []byte) (*os.File, error) {
	if len(content) == 0 {
		return os.Open(os.DevNull)
	}
	path := filepath.Join(dir, "stdin")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// Any uid may open it again as /dev/stdin.
	if err := errors.Join(os.Remove(path), f.Chmod(0o444)); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// listen makes init's control socket, so that it can be dialled before init runs.
func listen(dir string) (file *os.File, err error) {
	err = withShortPath(dir, func(short string) error {
		path := filepath.Join(short, pid1.ControlFile)
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		if err := os.Chmod(path, 0o600); err != nil {
			return err
		}
		file, err = listener.File()
		return err
	})
	return file, err
}

func dial(dir string) (conn *net.UnixConn, err error) {
	err = withShortPath(dir, func(short string) error {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(short, pid1.ControlFile)})
		return err
	})
	return conn, err
}
