package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/tetratelabs/wazero"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/transport"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/secret"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/sandbox"
)

const pageSize = 64 * resource.KiB

// A Job is a loaded module.
type Job struct {
	module *wasm.Module
	config Config
}

// Load reads a folder that [wasm.Compile] has prepared.
func Load(ctx context.Context, dir string, config Config) (*Job, error) {
	module, err := sandbox.LoadModule(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := exportHost(ctx, module.Runtime); err != nil {
		return nil, errors.Join(err, module.Close(ctx))
	}
	return &Job{module, config}, nil
}

// Close frees the module.
func (j *Job) Close(ctx context.Context) error { return j.module.Close(ctx) }

// Run runs the program in a fresh instance. The error says why it crashed.
func (j *Job) Run(ctx context.Context, host abi.Host, seed [32]byte) error {
	if err := j.checkVersion(); err != nil {
		return err
	}
	var crash crashLog
	config := wazero.NewModuleConfig().WithArgs("job").
		WithStdout(notAFile{j.config.Stdout}).WithStderr(io.MultiWriter(&crash, j.config.Stderr)).
		WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithRandSource(rand.NewChaCha8(seed)).
		// A Go guest collects seldom while it has room, and hard as it nears its limit.
		WithEnv("GOGC", "200").WithEnv("GOMEMLIMIT", strconv.FormatInt(int64(j.softLimit()), 10))
	for _, entry := range j.config.Env {
		key, value, _ := strings.Cut(entry, "=")
		config = config.WithEnv(key, value)
	}
	if j.config.Secrets != nil {
		config = config.WithFSConfig(wazero.NewFSConfig().WithFSMount(j.config.Secrets, secret.Dir))
	}

	ctx = context.WithValue(ctx, importsKey{}, &imports{Calls: transport.Calls{Host: host}})
	instance, err := j.module.Instantiate(ctx, config, j.config.Memory)
	if errors.Is(err, wasm.ErrOutOfMemory) {
		return fmt.Errorf("%w: raise --memory", err)
	} else if err != nil {
		return err
	}
	defer instance.Close(ctx)

	status, err := instance.Start(ctx)
	switch {
	case errors.Is(err, wasm.ErrOutOfMemory):
		return j.config.exhausted(&crash, "it peaked at "+instance.MemorySize().String()+" and asked for more than")
	case err != nil && crash.cause == "":
		trap, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("the job crashed: %s", trap)
	case err != nil || status != 0:
		return crash.exit(fmt.Sprint("exited with status ", status))
	}
	return nil
}

// softLimit leaves room for what the collector does not count or cannot avoid:
// the module's own data, and gaps in a heap that never shrinks.
func (j *Job) softLimit() resource.Bytes {
	room := j.config.Memory
	for _, memory := range j.module.Compiled.ExportedMemories() {
		room -= resource.Bytes(memory.Min()) * pageSize
	}
	return max(room*2/3, 0)
}

// notAFile keeps the runtime from letting a guest change the descriptor's flags.
type notAFile struct{ io.Writer }

func (j *Job) checkVersion() error {
	for _, f := range j.module.Compiled.ImportedFunctions() {
		module, _, _ := f.Import()
		if module != abi.Module && strings.HasPrefix(module, abi.ModulePrefix) {
			return fmt.Errorf("the job was built for guest ABI %.40q and this cluster runs %q: "+
				"build it with the cluster's version of bobbin", module, abi.Module)
		}
	}
	return nil
}
