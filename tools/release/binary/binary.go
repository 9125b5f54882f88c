// Package binary holds the flags with which the bobbin command is built for a
// release, so that benchmarks and tests build the program that users get.
package binary

import (
	"context"
	"fmt"
	"os/exec"
)

// A Build is one compilation of the bobbin command.
type Build struct {
	// Source is the root of a checkout. Empty means the working directory.
	Source string
	// Out is the absolute path of the file to write.
	Out string
	// Version is what "bobbin version" prints. If it is empty, Go derives one from the commit.
	Version string
	// Env holds more variables for the go command, such as GOOS and GOARCH.
	Env []string
}

// Static is the setting that makes the command a static program. It also
// decides which packages the command is made from.
const Static = "CGO_ENABLED=0"

// Run writes the command to b.Out.
func (b Build) Run(ctx context.Context) error {
	linker := "-s -w -X github.com/bobbin-run/bobbin/internal/version.release=" + b.Version
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags="+linker, "-o", b.Out, "./cmd/bobbin")
	cmd.Dir = b.Source
	cmd.Env = append(append(cmd.Environ(), Static), b.Env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}
