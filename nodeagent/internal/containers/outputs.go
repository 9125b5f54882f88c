package containers

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// maxOutputEntries bounds the files and folders among one container's outputs.
const maxOutputEntries = 100_000

// deliverOutputs lets a container complete only once its outputs are safe from
// the loss of this node. An agent that detaches leaves that to the next.
func (c *Container) deliverOutputs(o outcome) (_ outcome, detached bool) {
	if o.reason != pb.ExitReason_EXIT_REASON_COMPLETED || len(c.launch.GetOutputs()) == 0 {
		return o, false
	}
	ctx, cancel := context.WithTimeoutCause(c.ctx, fetchTimeout, errSlowFetch)
	defer cancel()
	digest, err := c.storeOutputs(ctx)
	why := c.stopRequest()
	switch {
	case err == nil:
		o.output = digest
	case why != nil:
		o.reason, o.diagnostics = why.Reason, why.Diagnostics
	case c.m.attached.Err() != nil:
		return outcome{}, true
	default:
		o.reason, o.diagnostics = pb.ExitReason_EXIT_REASON_FAILED, printable("its outputs could not be kept: "+rpc.Message(err))
	}
	return o, false
}

func (c *Container) storeOutputs(ctx context.Context) (string, error) {
	work, err := os.OpenRoot(sandbox.WorkDir(c.dir()))
	if err != nil {
		return "", err
	}
	defer work.Close()
	temp, err := os.CreateTemp(c.dir(), "outputs-") // It goes with the container's folder.
	if err != nil {
		return "", err
	}
	defer temp.Close()
	hash := sha256.New()
	p := packer{
		work: work, archive: zip.NewWriter(io.MultiWriter(temp, hash)),
		limit: min(c.scratch(), c.m.config.Limits.Files), packed: map[string]bool{},
	}
	for _, name := range c.launch.GetOutputs() {
		if err := p.pack(ctx, path.Clean(name)); err != nil {
			return "", err
		}
	}
	if err := p.archive.Close(); err != nil {
		return "", err
	}
	size, err := temp.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", err
	}
	digest := hex.EncodeToString(hash.Sum(nil))
	return rpc.Retry(ctx, func() (string, error) {
		return digest, c.m.config.Gateway.PutBlob(ctx, c, digest, io.NewSectionReader(temp, 0, size))
	})
}

// A packer zips part of a working directory that no process can change any more.
type packer struct {
	work         *os.Root
	archive      *zip.Writer
	limit, bytes resource.Bytes
	packed       map[string]bool
}

func (p *packer) pack(ctx context.Context, name string) error {
	info, err := p.work.Lstat(name)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.packed[name]:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the program did not write %.200q", name)
	case err != nil:
		return err
	case len(p.packed) >= maxOutputEntries || len(name) > protocol.MaxPath:
		return fmt.Errorf("the limits are %d files and folders, and %d bytes in a path", maxOutputEntries, protocol.MaxPath)
	}
	p.packed[name] = true
	switch {
	case info.IsDir():
		return p.folder(ctx, name)
	case info.Mode().IsRegular():
		return p.file(name, info)
	}
	return fmt.Errorf("%.200q is a link or a special file; write the file itself", name)
}

func (p *packer) folder(ctx context.Context, name string) error {
	if name != "." {
		if _, err := p.add(name+"/", fs.ModeDir|0o755); err != nil {
			return err
		}
	}
	entries, err := fs.ReadDir(p.work.FS(), name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := p.pack(ctx, path.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) file(name string, info fs.FileInfo) error {
	if resource.Bytes(info.Size()) > p.limit-p.bytes {
		return fmt.Errorf("they are larger than the limit of %v (the container's disk, and the node's limits.files)", p.limit)
	}
	p.bytes += resource.Bytes(info.Size())
	f, err := p.work.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	w, err := p.add(name, 0o644|info.Mode()&0o111)
	if err == nil {
		_, err = io.CopyN(w, f, info.Size())
	}
	return err
}

func (p *packer) add(name string, mode fs.FileMode) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: zip.Store}
	header.SetMode(mode)
	return p.archive.CreateHeader(header)
}
