package localize

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
)

// maxWindow bounds the memory for one zstd stream. It is what the zstd program allows by default.
const maxWindow = 128 << 20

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
	var entry *cache.Entry
	_, err = rpc.Retry(ctx, func() (_ struct{}, err error) {
		entry, err = l.cache.GetTree(ctx, name, source.User, func(dir string) error {
			return l.unpackArchive(name+source.User, &pieces{ctx: ctx, source: source, digests: digests}, dir, place)
		})
		return struct{}{}, err
	})
	if err != nil {
		return nil, errors.New(rpc.Message(err))
	}
	return entry, nil
}

// unpackArchive remembers under key if the archive itself is at fault.
func (l *Localizer) unpackArchive(key string, blobs *pieces, dir, place string) error {
	if err := l.recentFailure(key, failureMemory); err != nil {
		return err
	}
	defer blobs.close()
	stream, err := decompress(bufio.NewReaderSize(blobs, 256<<10))
	if err == nil {
		err = untar(cancellable{blobs.ctx, stream}, dir, place, l.cache.Limit())
		stream.Close()
	}
	if err == nil {
		_, err = io.Copy(io.Discard, blobs) // The last digest covers what follows the tar too.
	}
	if cause := cmp.Or(context.Cause(blobs.ctx), blobs.failure); cause != nil || err == nil {
		return cause
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures[key] = failure{err, time.Now()}
	return err
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := r.Peek(4); { // The next read returns the same error.
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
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
