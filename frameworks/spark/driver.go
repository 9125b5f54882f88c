package spark

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// stopGrace is how long a driver has to end after SIGTERM.
const stopGrace = 4 * time.Second

// A Driver is a job, and where its spark-submit runs.
type Driver struct {
	Job
	Install *Install
	// Host is the address at which executors reach it.
	Host           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	plugin, dir string
}

// RunMaster is the built-in master, which runs the driver in its own container. It reads the job from standard input.
func RunMaster(ctx context.Context) error {
	return amsdk.Run(ctx, amsdk.Options{}, func(ctx context.Context, m *amsdk.Master) error {
		d := &Driver{
			Install: &Install{Home: os.Getenv("BOBBIN_ARCHIVE_SPARK"), JavaHome: os.Getenv("BOBBIN_ARCHIVE_JAVA"), Python: "python3"},
			Stdout:  os.Stdout, Stderr: os.Stderr, dir: driverFolder,
		}
		err := cmp.Or(json.NewDecoder(os.Stdin).Decode(&d.Job), os.MkdirAll(d.dir, 0o700))
		if err == nil {
			d.plugin, err = filepath.Abs(pluginFolder)
		}
		if err == nil {
			d.Host, err = hostOf(ctx, m, os.Getenv("BOBBIN_NODE"))
		}
		if err != nil {
			return err
		}
		return d.run(ctx, m, "SPARK_LOCAL_DIRS="+os.TempDir(), "SPARK_SUBMIT_OPTS=-Djava.io.tmpdir="+os.TempDir())
	})
}

// RunDriver runs a driver on this machine, as the master of the unmanaged application that [Job.Submission] described.
func RunDriver(ctx context.Context, options amsdk.Options, d Driver) (err error) {
	if d.plugin, err = d.Install.plugin(ctx); err != nil {
		return err
	}
	return amsdk.Run(ctx, options, func(ctx context.Context, m *amsdk.Master) error { return d.run(ctx, m) })
}

// The counter in which a report has the driver's exit status.
const statusGroup, statusCounter = "driver", "exit status"

// ExitStatus returns that of an application's driver, or zero if the driver did not fail by itself.
func ExitStatus(report *pb.ApplicationReport) int {
	for _, counter := range report.GetProgress().GetCounters() {
		if counter.GetGroup() == statusGroup && counter.GetName() == statusCounter {
			return int(counter.GetValue())
		}
	}
	return 0
}

// run returns the application's verdict, once the driver has ended.
func (d *Driver) run(ctx context.Context, m *amsdk.Master, env ...string) error {
	private, err := tempdir.New("bobbin-spark-")
	if err != nil {
		return err
	}
	defer private.Remove() //nolint:errcheck // What it holds is of no use once the driver has ended.
	settings, socket := filepath.Join(private.Path, "settings"), filepath.Join(private.Path, "socket")
	text := d.defaults(d.plugin) + "spark.authenticate.secret=" + rand.Text() + rand.Text() + "\n" + d.Properties
	if err := os.WriteFile(settings, []byte(text), 0o600); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := os.Chmod(socket, 0o600); err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p := newPool(m, rand.Text())
	cmd := d.command(ctx, settings)
	cmd.Env = slices.Concat([]string{"SPARK_LOCAL_IP=" + d.Host}, os.Environ(), env, d.variables(), []string{
		"BOBBIN_SPARK_SOCKET=" + socket, "BOBBIN_SPARK_UI_KEY=" + p.uiKey, "BOBBIN_APPLICATION_ID=" + m.Attempt().Application,
	})
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", d.Program, err)
	}
	served := make(chan error)
	go func() {
		err := p.serve(ctx, listener)
		stop(err)
		served <- err
	}()
	err = cmd.Wait()
	if !d.Interactive {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // what the driver has left, if anything
	}
	stop(errDriverEnded)
	if failure := <-served; !errors.Is(failure, errDriverEnded) {
		return failure
	}
	if cmd.ProcessState.Success() {
		return nil
	}
	status := cmd.ProcessState.ExitCode()
	if ended, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); ended.Signaled() {
		status = 128 + int(ended.Signal())
	}
	m.SetProgress(&amsdk.Progress{Counters: []*amsdk.Counter{{Group: statusGroup, Name: statusCounter, Value: int64(status)}}})
	return fmt.Errorf("the Spark driver failed: %w", err)
}

var errDriverEnded = errors.New("the driver has ended")

func (d *Driver) command(ctx context.Context, settings string) *exec.Cmd {
	args := []string{"--master", "spark-bobbin", "--deploy-mode", "client", "--properties-file", settings}
	// Spark reads its own options only up to the first of Spark SQL's.
	for _, ofSQL := range []bool{false, true} {
		for _, o := range d.Options {
			if isSQL := !strings.HasPrefix(o.Flag, "--") || strings.HasPrefix(o.Flag, "--hive") || o.Flag == "--database"; isSQL != ofSQL {
				continue
			}
			args = append(args, o.Flag)
			if o.Value != nil {
				args = append(args, *o.Value)
			}
		}
	}
	cmd := exec.CommandContext(ctx, "bash", slices.Concat([]string{filepath.Join(d.Install.Home, "bin", d.Program)}, args, d.Args)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = d.dir, d.Stdin, d.Stdout, d.Stderr, stopGrace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !d.Interactive}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

func (d *Driver) variables() []string {
	env := []string{"SPARK_HOME=" + d.Install.Home, "JAVA_HOME=" + d.Install.JavaHome}
	if d.Setting("spark.pyspark.python") == "" {
		// Executors find the packed environment first on their PATH.
		env = append(env, "PYSPARK_DRIVER_PYTHON="+cmp.Or(os.Getenv("PYSPARK_DRIVER_PYTHON"), d.Install.Python), "PYSPARK_PYTHON=python3")
	}
	return env
}

func hostOf(ctx context.Context, m *amsdk.Master, node string) (string, error) {
	places, err := m.Places(ctx)
	if i := slices.IndexFunc(places, func(p amsdk.Place) bool { return p.Node == node }); i >= 0 {
		return places[i].Host, nil
	}
	return "", cmp.Or(err, fmt.Errorf("node %s takes no work now", node))
}
