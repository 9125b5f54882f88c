//go:build linux

// Command qemu runs the tests that need a kernel of their own: real cgroup v2
// controllers, memory hogs, fork bombs.
//
//	go run ./test/qemu [-run REGEXP] [-v] [PACKAGE...]
//
// It runs the Test functions in files behind the build tag "guest", as root in
// an emulated machine, and fails unless each of them passes; a skip is a
// failure. It needs qemu-system-x86_64, a static busybox, cargo and, unless -kernel is
// given, apt.
//
// The guest has busybox and bobbin on its PATH, cgroup2 at /sys/fs/cgroup, a
// disk at /tmp, loopback, and no Go. /bin/runner is the Wasmtime runner. BOBBIN_GUEST=1 tells a test that it may
// change or exhaust the machine. A test's working directory holds its package's testdata, and
// whatever lines such as this one in its guest files have put there:
//
//	//guest:prepare go run ./cmd/bobbin build ./examples/wordcount -o $OUT/job.bobbin
//
// Those commands run on the host, at the module's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

func main() {
	var (
		pattern = flag.String("run", "", "run only the tests that match this `regexp`")
		kernel  = flag.String("kernel", "", "boot this `image`, not Debian's cloud kernel")
		verbose = flag.Bool("v", false, "show the guest's whole console")
		timeout = flag.Duration("timeout", 40*time.Minute, "give up after this long")
	)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithTimeoutCause(ctx, *timeout, fmt.Errorf("not done after %v", *timeout))
	err := run(ctx, flag.Args(), *pattern, *kernel, *verbose)
	cancel()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "qemu:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, packages []string, pattern, kernel string, verbose bool) error {
	began := time.Now()
	filter, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(emulator); err != nil {
		return fmt.Errorf("%w: install qemu-system-x86", err)
	}
	busybox, err := findBusybox()
	if err != nil {
		return err
	}
	module, err := command(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return err
	}
	suites, err := findSuites(ctx, module, packages, filter)
	if err != nil {
		return err
	}
	if len(suites) == 0 {
		return errors.New("no guest test matches")
	}
	if kernel == "" {
		if kernel, err = fetchKernel(ctx); err != nil {
			return fmt.Errorf("fetch a kernel (run `apt-get update`, or give -kernel): %w", err)
		}
	}

	if kernel, err = filepath.Abs(kernel); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "bobbin-qemu-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	image := filepath.Join(work, "initramfs")
	if err := buildImage(ctx, image, module, busybox, suites); err != nil {
		return err
	}
	console := newConsole(suites, os.Stdout, verbose)
	if err := errors.Join(boot(ctx, kernel, image, filepath.Join(work, "disk"), console), console.verdict()); err != nil {
		if !verbose {
			fmt.Print(console.transcript.String())
		}
		return err
	}
	fmt.Printf("ok: %d tests in %v\n", len(console.passed), time.Since(began).Round(time.Second))
	return nil
}

// command returns a program's output. An error holds what it complained of.
func command(ctx context.Context, dir string, argv ...string) (string, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, complaint.String())
	}
	return strings.TrimSpace(string(out)), nil
}
