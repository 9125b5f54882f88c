package localize

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/untar"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
)

// An Unpacker fills a folder from archives, as sandbox.Runtime.Unpack does.
type Unpacker func(ctx context.Context, dir string, archives []io.Reader, options untar.Options) error

// Archive returns the folder that holds what a tar does, whose pieces are the given blobs. place is
// the path at which containers will see that folder, or empty if that is its own.
//
// The blobs are unpacked as they arrive, and not kept. The folder is named by their digests, and
// appears only once they have all matched, so those who share it all get what they asked for.
func (l *Localizer) Archive(ctx context.Context, source Source, digests []string, place string) (*cache.Entry, error) {
	home, err := filepath.Abs(l.cache.Dir("")) // A cache that has moved holds files that name the old place.
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("tree-%.20x", sha256.Sum256([]byte(strings.Join(digests, "")+cmp.Or(place, home))))
	if place == "" {
		if place, err = filepath.Abs(l.cache.Dir(name)); err != nil {
			return nil, err
		}
	}
	return l.tree(ctx, source, name, [][]string{digests}, untar.Options{Place: place})
}

// Image is [Localizer.Archive] for the layers of an image.
func (l *Localizer) Image(ctx context.Context, source Source, layers []string) (*cache.Entry, error) {
	name := fmt.Sprintf("image-%.20x", sha256.Sum256([]byte(strings.Join(layers, ""))))
	return l.tree(ctx, source, name, slices.Collect(slices.Chunk(layers, 1)), untar.Options{Layered: true})
}

// tree takes the blobs of each archive.
func (l *Localizer) tree(ctx context.Context, source Source, name string, archives [][]string, how untar.Options) (*cache.Entry, error) {
	how.Limit = l.cache.Limit()
	entry, err := rpc.Retry(ctx, func() (*cache.Entry, error) {
		return l.cache.GetTree(ctx, name, source.User, func(dir string) error {
			return l.fillTree(ctx, source, name+source.User, dir, archives, how)
		})
	})
	if err != nil {
		return nil, errors.New(rpc.Message(err))
	}
	return entry, nil
}

// fillTree remembers under key if the archives themselves are at fault.
func (l *Localizer) fillTree(ctx context.Context, source Source, key, dir string, archives [][]string, how untar.Options) error {
	if err := l.recentFailure(key, failureMemory); err != nil {
		return err
	}
	readers := make([]io.Reader, len(archives))
	for i, digests := range archives {
		blobs := &pieces{ctx: ctx, source: source, digests: digests}
		defer blobs.close()
		readers[i] = blobs
	}
	err := l.Unpack(ctx, dir, readers, how)
	cause := context.Cause(ctx)
	for _, blobs := range readers {
		cause = cmp.Or(cause, blobs.(*pieces).failure)
	}
	if cause != nil || err == nil {
		return cause
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures[key] = failure{err, time.Now()}
	return err
}

// pieces reads blobs one after the other, and fails at the end of one that does not match its digest.
type pieces struct {
	ctx     context.Context
	source  Source
	digests []string // from the one that is open on
	body    io.ReadCloser
	hash    hash.Hash
	failure error
}

func (p *pieces) Read(buffer []byte) (n int, err error) {
	for n == 0 && p.failure == nil {
		if len(p.digests) == 0 {
			return 0, io.EOF
		}
		n, p.failure = p.readPiece(buffer)
	}
	return n, p.failure
}

func (p *pieces) readPiece(buffer []byte) (int, error) {
	if p.body == nil {
		body, err := p.source.Open(p.ctx, p.digests[0])
		if err != nil {
			return 0, err
		}
		p.body, p.hash = body, sha256.New()
	}
	n, err := p.body.Read(buffer)
	p.hash.Write(buffer[:n])
	if err != io.EOF {
		return n, err
	}
	p.close()
	if hex.EncodeToString(p.hash.Sum(nil)) != p.digests[0] {
		return n, fmt.Errorf("what arrived does not match the digest %.12s; upload it again", p.digests[0])
	}
	p.digests = p.digests[1:]
	return n, nil
}

func (p *pieces) close() {
	if p.body != nil {
		p.body.Close()
		p.body = nil
	}
}
