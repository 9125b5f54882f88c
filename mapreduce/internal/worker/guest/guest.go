// Package guest runs a job's code against an [abi.Host]: as a wasm module in this process,
// or as a child process. It believes nothing that either says.
package guest

import (
	"io"
	"io/fs"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Config says what a job's code is given.
type Config struct {
	Memory         resource.Bytes // for the guest
	Container      resource.Bytes // the --memory that Memory is a part of
	Record         resource.Bytes // the largest that the host takes
	Stdout, Stderr io.Writer
	Env            []string // KEY=VALUE
	Secrets        fs.FS    // if set, a module sees it at [secret.Dir]
}
