package localize

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A failure is remembered for a while, so that a hundred containers do not each
// spend minutes on a module that cannot be compiled.
type failure struct {
	err error
	at  time.Time
}

const (
	failureMemory = 30 * time.Second
	// refusalMemory is how long Wasmtime is not tried again on a module that may go to wazero instead.
	refusalMemory = time.Hour
)

var errNoWasmtime = errors.New("it needs the engine wasmtime, which this node does not have: see `bobbin doctor` there")

// Module returns the folder of a compiled module. If the node has compiled it
// before, that reads neither the blob nor the module.
func (l *Localizer) Module(ctx context.Context, source Source, m *pb.Module) (*cache.Entry, error) {
	digest, err := l.moduleDigest(ctx, source, m)
	if err != nil {
		return nil, err
	}
	switch engine := m.GetEngine(); {
	case engine == protocol.Wasmtime && l.Wasmtime == nil:
		return nil, errNoWasmtime
	case engine == protocol.Wasmtime:
		return l.compiled(ctx, source, m, digest, *l.Wasmtime)
	case engine == "" && l.Wasmtime != nil:
		refused := errors.Is(l.recentFailure(l.Wasmtime.entry(digest), refusalMemory), wasm.ErrNotForWasmtime)
		if refused {
			break
		}
		if entry, err := l.compiled(ctx, source, m, digest, *l.Wasmtime); !errors.Is(err, wasm.ErrNotForWasmtime) {
			return entry, err
		}
	}
	return l.compiled(ctx, source, m, digest, l.wazero)
}

// entry is the name under which the cache holds a module that e has compiled.
func (e Engine) entry(digest string) string { return "module-" + digest + "-" + e.Name() }

func (l *Localizer) compiled(ctx context.Context, source Source, m *pb.Module, digest string, engine Engine) (*cache.Entry, error) {
	name := engine.entry(digest)
	return l.cache.Get(ctx, name, source.User, func(dir string) error {
		if err := l.recentFailure(name, failureMemory); err != nil {
			return err
		}
		f, err := os.Create(filepath.Join(dir, wasm.ModuleFile))
		if err != nil {
			return err
		}
		got, err := l.copyModule(ctx, source, m, f)
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
		if got != digest {
			return errors.New("the node's copy of the module changed while it was read; try again")
		}
		select {
		case l.compilers <- struct{}{}:
			defer func() { <-l.compilers }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err = engine.Compile(ctx, dir); err != nil && ctx.Err() == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.failures[name] = failure{err, time.Now()}
		}
		return err
	})
}

func (l *Localizer) recentFailure(name string, within time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.failures, func(_ string, f failure) bool { return time.Since(f.at) > refusalMemory })
	if f := l.failures[name]; time.Since(f.at) <= within {
		return f.err
	}
	return nil
}

// moduleDigest returns the SHA-256 of the module itself, so that bundles which
// differ only in their other files share one compilation.
func (l *Localizer) moduleDigest(ctx context.Context, source Source, m *pb.Module) (string, error) {
	if m.GetMember() == "" {
		return m.GetDigest(), nil
	}
	const file = "digest"
	name := fmt.Sprintf("member-%x", sha256.Sum256([]byte(m.GetDigest()+m.GetMember())))
	entry, err := l.cache.Get(ctx, name, source.User, func(dir string) error {
		digest, err := l.copyModule(ctx, source, m, io.Discard)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, file), []byte(digest), 0o600)
	})
	if err != nil {
		return "", err
	}
	defer entry.Release()
	l.cache.Verify(entry) // 64 bytes
	digest, err := os.ReadFile(filepath.Join(entry.Dir, file))
	if err != nil {
		return "", err
	}
	return string(digest), ids.CheckDigest(string(digest))
}

// copyModule writes the module to w and returns its digest.
func (l *Localizer) copyModule(ctx context.Context, source Source, m *pb.Module, w io.Writer) (string, error) {
	h := sha256.New()
	err := l.withBlob(ctx, source, m.GetDigest(), func(blob *os.File) error {
		var module io.Reader = blob
		if m.GetMember() != "" {
			member, err := openMember(blob, m.GetMember())
			if err != nil {
				return err
			}
			defer member.Close()
			module = member
		}
		n, err := io.Copy(io.MultiWriter(w, h), io.LimitReader(cancellable{ctx, module}, int64(wasm.MaxModuleSize)+1))
		switch {
		case err != nil:
			return fmt.Errorf("extract it: %w", err)
		case resource.Bytes(n) > wasm.MaxModuleSize:
			return fmt.Errorf("it is larger than the limit of %v", wasm.MaxModuleSize)
		case m.GetMember() == "" && hex.EncodeToString(h.Sum(nil)) != m.GetDigest():
			return errors.New("the node's copy of it is damaged; try again")
		}
		return nil
	})
	return hex.EncodeToString(h.Sum(nil)), err
}
