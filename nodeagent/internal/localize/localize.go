// Package localize brings what a launch names to the node: blobs, copied or
// unpacked into a working directory, and wasm modules, compiled once. Whether
// the launch may use them is for the caller to decide.
package localize

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
)

// A Source is where one container's blobs come from.
type Source struct {
	// User is whom the cache counts them against.
	User string
	// Open opens a blob, with the container's rights.
	Open func(ctx context.Context, digest string) (io.ReadCloser, error)
}

// A Compiler prepares a folder that holds a module, as sandbox.Runtime.Compile does.
type Compiler func(ctx context.Context, moduleDir string) error

// An Engine is one way to compile modules.
type Engine struct {
	// Name says what the compiled code is valid for.
	Name    func() string
	Compile Compiler
}

// A Localizer serves all the containers of a node.
type Localizer struct {
	// Wasmtime is nil on a node without that engine. Set it before the first call.
	Wasmtime *Engine
	// Unpack must be set before the first archive or image.
	Unpack Unpacker

	cache     *cache.Cache
	wazero    Engine
	compilers chan struct{} // a slot for each compilation that may run

	mu       sync.Mutex
	failures map[string]failure // by cache entry
}

// New returns a Localizer that runs at most parallel compilations at once.
// compile and engine are the [Engine] wazero.
func New(c *cache.Cache, compile Compiler, parallel int, engine func() string) *Localizer {
	return &Localizer{
		cache: c, wazero: Engine{sync.OnceValue(engine), compile}, compilers: make(chan struct{}, parallel),
		failures: map[string]failure{},
	}
}

const blobFile = "blob"

// withBlob calls use with a blob, which is fetched if the cache lacks it.
func (l *Localizer) withBlob(ctx context.Context, source Source, digest string, use func(*os.File) error) error {
	entry, err := l.cache.Get(ctx, "blob-"+digest, source.User, func(dir string) error {
		_, err := rpc.Retry(ctx, func() (struct{}, error) {
			return struct{}{}, l.download(ctx, source, digest, filepath.Join(dir, blobFile))
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("fetch blob %.12s: %s", digest, rpc.Message(err))
	}
	defer entry.Release()
	f, err := os.Open(filepath.Join(entry.Dir, blobFile))
	if err != nil {
		return err
	}
	defer f.Close()
	if err = use(f); err != nil && ctx.Err() == nil {
		l.cache.Verify(entry)
	}
	return err
}

func (l *Localizer) download(ctx context.Context, source Source, digest, path string) error {
	body, err := source.Open(ctx, digest)
	if err != nil {
		return err
	}
	defer body.Close()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	h, limit := sha256.New(), l.cache.Limit()
	n, err := io.Copy(io.MultiWriter(f, h), io.LimitReader(body, int64(limit)+1))
	closeErr := f.Close()
	switch {
	case err != nil || closeErr != nil:
		return errors.Join(err, closeErr)
	case resource.Bytes(n) > limit:
		return fmt.Errorf("it is larger than the node's whole cache of %v (retention.cache_size)", limit)
	case hex.EncodeToString(h.Sum(nil)) != digest:
		return errors.New("what arrived does not match the digest; upload it again")
	}
	return nil
}

// A cancellable stops a long copy when its context ends.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (r cancellable) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p)
}
