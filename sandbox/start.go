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

	// LogDir gets the files "stdout" and "stderr". It is the container's own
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
	// /tmp and ScratchDirs together. Start creates ScratchDirs if need be.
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
	if err := makeFolders(dir, plan, options.LogDir); err != nil {
		return nil, err
	}
	res := cmp.Or(spec.Linux.Resources, &specs.LinuxResources{})
	r.planUser(plan, spec.Process.User)
	r.planLimits(plan, res)
	plan.Layers = r.layers(plan, res)
	kind := spec.Annotations[kindKey]
	// An init serves only one tenant, and the compiler's uid is shared by all of them.
	plan.Reusable = plan.Namespaces && slices.Contains(plan.Layers, string(LayerUID)) && kind != kindCompile
	if options.Secrets, err = r.planSecrets(kind, options.Secrets); err != nil {
		return nil, err
	}
	if len(options.Secrets) > 0 { // They are in init's memory and in its root, so both end with the container.
		plan.Secrets, plan.Reusable = true, false
	}
	if err := r.checkConfined(plan, kind); err != nil {
		return nil, err
	}
	for _, m := range plan.Mounts {
		if m.Writable && plan.UID != 0 {
			if err := chownTree(m.Source, int(plan.UID), int(plan.GID)); err != nil {
				return nil, err
			}
		}
	}
	if r.cgroups != nil {
		if plan.Cgroup, err = r.cgroups.create(dir, res); err != nil {
			return nil, fmt.Errorf("create the container's cgroup: %w", err)
		}
	}
	c := newContainer(dir, plan)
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

func makeFolders(dir string, plan *pid1.Plan, logDir string) error {
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return err
	}
	mode := os.FileMode(0o700)
	if !plan.Namespaces {
		mode = 0o711 // The payload must pass through it to reach its working directory.
	}
	if err := os.Chmod(dir, mode); err != nil {
		return err
	}
	for _, folder := range append([]string{WorkDir(dir), tempDir(dir), logDir}, plan.ScratchDirs...) {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// launch hands c to an init, and connects to that.
func (r *Runtime) launch(c *Container, options Options) (err error) {
	files := make([]*os.File, pid1.FirstScratch+len(c.plan.ScratchDirs))
	defer func() {
		for _, f := range files {
			if f != options.Door && f != options.AgentDoor {
				f.Close()
			}
		}
	}()
	open := func(at int, how func() (*os.File, error)) {
		if err == nil {
			files[at], err = how()
		}
	}
	open(pid1.Stdin, func() (*os.File, error) { return stdinFile(c.dir, options.Stdin) })
	for i, name := range []string{"stdout", "stderr"} {
		open(pid1.Stdout+i, func() (*os.File, error) {
			return os.OpenFile(filepath.Join(options.LogDir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		})
	}
	unused := files[pid1.Stdin] // Every position needs some descriptor.
	files[pid1.Door], files[pid1.AgentDoor] = cmp.Or(options.Door, unused), cmp.Or(options.AgentDoor, unused)
	open(pid1.Listener, func() (*os.File, error) { return listen(c.dir) })
	open(pid1.Dir, func() (*os.File, error) { return os.Open(c.dir) })
	files[pid1.Cgroup] = unused
	if c.plan.Cgroup != "" {
		open(pid1.Cgroup, func() (*os.File, error) { return os.Open(c.plan.Cgroup) })
	}
	files[pid1.Secrets] = unused
	if c.plan.Secrets {
		open(pid1.Secrets, func() (*os.File, error) { return secretsPipe(options.Secrets) })
	}
	for i, dir := range c.plan.ScratchDirs {
		open(pid1.FirstScratch+i, func() (*os.File, error) { return os.Open(dir) })
	}
	if err != nil {
		return err
	}
	data, err := json.Marshal(c.plan)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(c.dir, pid1.PlanFile), data, 0o600); err != nil {
		return err
	}
	if c.conn, err = dial(c.dir); err != nil {
		return err
	}
	if c.init, err = r.assign(c.plan, files); err != nil {
		c.conn.Close()
	}
	return err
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
