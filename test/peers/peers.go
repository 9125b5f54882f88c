// Package peers installs and starts the real servers that tagged tests and
// benchmarks run against. They are installed once, outside the repository, and
// listen on 127.0.0.1 only. A tool that is missing is an error, never a reason to skip.
package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// CacheVariable names the folder for installs, instead of bobbin-peers in the user's cache folder.
const CacheVariable = "BOBBIN_PEERS"

const (
	loopback     = "127.0.0.1"
	startTimeout = 3 * time.Minute
)

// install returns the named folder of the cache, after fill has succeeded in it once.
func install(name string, fill func(dir string) error) (string, error) {
	cache := os.Getenv(CacheVariable)
	if cache == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w: set %s", err, CacheVariable)
		}
		cache = filepath.Join(base, "bobbin-peers")
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	lock, err := os.Create(dir + ".lock") // The tests of several packages run at once.
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	done := filepath.Join(dir, ".installed")
	if _, err := os.Stat(done); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.WriteFile(done, nil, 0o644)
}

// Cached returns a folder of generated data, which is kept beside the installs. Only the first call for a name calls fill.
func Cached(name string, fill func(dir string) error) (string, error) {
	return install("data-"+name, func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		return fill(dir)
	})
}

// fromCondaForge makes an environment at prefix. The args are packages, and options for micromamba.
func fromCondaForge(ctx context.Context, prefix string, args ...string) error {
	create := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"}
	return Run(exec.CommandContext(ctx, "micromamba", append(create, args...)...))
}

// Run runs cmd to its end. An error holds the last of its output.
func Run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, tail(output))
	}
	return nil
}

func tail(output []byte) []byte { return output[max(len(output)-4000, 0):] }

// FreeAddresses returns n different addresses on 127.0.0.1 that nothing listens on.
func FreeAddresses(n int) (addresses []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// A Process is a server that ends with the program that started it.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd, with its output in the file log.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	file, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr, cmd.Dir, cmd.SysProcAttr = file, file, filepath.Dir(log), cmp.Or(cmd.SysProcAttr, tethered())
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd, log, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Await reports an early end, with the log.
	}()
	return p, nil
}

// Await returns once ready succeeds, or the process has ended.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-p.exited:
			err = errors.New("it exited")
		case <-ctx.Done():
		}
		output, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s did not start: %w\n%s", filepath.Base(p.log), err, tail(output))
	}
}

// Pid returns the id of the process.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stop kills the process and waits for it. A nil Process is stopped already.
func (p *Process) Stop() {
	if p != nil {
		_ = p.cmd.Process.Kill() // It fails only if the process has ended.
		<-p.exited
	}
}

// request sends no body, and returns that of the answer.
func request(ctx context.Context, transport http.RoundTripper, method, url string) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, tail(body))
	}
	return body, err
}
