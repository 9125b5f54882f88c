package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// onlyPart makes the folder output, and names the one file in it.
func onlyPart(output string) (string, error) {
	return filepath.Join(output, "part-0"), os.Mkdir(output, 0o755)
}

// countPlainly runs in this process, so it does not even pay for starting one.
func countPlainly(j job, output string) (float64, error) {
	part, err := onlyPart(output)
	if err != nil {
		return 0, err
	}
	runtime.GC()
	return timed(func() error {
		in, err := os.Open(j.input)
		if err != nil {
			return err
		}
		defer in.Close()
		out, err := os.Create(part)
		if err != nil {
			return err
		}
		return errors.Join(e2e.CountWords(out, in), out.Close())
	})
}

var sortFlags = []string{fmt.Sprint("--parallel=", cores), fmt.Sprintf("--buffer-size=%dM", totalMiB)}

func (b *bench) sortPlainly(j job, output string) (float64, error) {
	part, err := onlyPart(output)
	if err != nil {
		return 0, err
	}
	cmd := exec.Command("sort", append(sortFlags, "--output", part, j.input)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "TMPDIR="+b.dir)
	return timeCommand(cmd)
}

var xargsFlags = []string{fmt.Sprint("-P", cores), "-n1", noOp}

func noOpsByXargs(n int) (float64, error) {
	cmd := exec.Command("xargs", xargsFlags...)
	cmd.Stdin = strings.NewReader(strings.Repeat("x\n", n))
	return timeCommand(cmd)
}
