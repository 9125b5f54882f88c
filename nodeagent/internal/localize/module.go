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

const failureMemory = 30 * time.Second

// Module returns the folder of a compiled module. If the node has compiled it
// before, that reads neither the blob nor the module.
func (l *Localizer) Module(ctx context.Context, source Source, m *pb.Module) (*cache.Entry, error) {
	digest, err := l.moduleDigest(ctx, source, m)
	if err != nil {
		return nil, err
	}
	name := "module-" + digest + "-" + l.engine()
	return l.cache.Get(ctx, name, source.User, func(dir string) error {
		if err := l.recentFailure(name); err != nil {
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
		if err = l.compile(ctx, dir); err != nil && ctx.Err() == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.failures[name] = failure{err, time.Now()}
		}
		return err
	})
}

func (l *Localizer) recentFailure(name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.failures, func(_ string, f failure) bool { return time.Since(f.at) > failureMemory })
	return l.failures[name].err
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
