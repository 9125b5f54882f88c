package runcmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/mapreduce"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// listedFolders is this machine's disk, and remembers the folders that were listed.
type listedFolders struct {
	storage.Local
	paths []string
}

func (l *listedFolders) List(path string) ([]storage.Entry, error) {
	l.paths = append(l.paths, path)
	return l.Local.List(path)
}

// listInputs finds here just the files that a master would.
func listInputs(inputs []mapreduce.Input) (files []mapreduce.InputFile, folders []string, err error) {
	disk := &listedFolders{}
	files, err = mapreduce.ListInputs(disk, inputs)
	return files, disk.paths, err
}

// upload sends the inputs as a packfile, and returns its digest.
func (t *transfer) upload(ctx context.Context, c *client.Client, inputs []mapreduce.Input) (string, error) {
	files, folders, err := listInputs(inputs)
	if err != nil {
		return "", err
	}
	var unique []mapreduce.InputFile
	var size int64
	seen := map[string]bool{}
	for _, file := range files {
		if !seen[file.Path] {
			seen[file.Path] = true
			unique = append(unique, file)
			size += file.Size
		}
	}
	if err := checkUpload(ctx, c, len(unique), size); err != nil {
		return "", err
	}
	meter := t.inv.startMeter("Uploading", len(unique), size)
	defer meter.stop()
	store := &outbox{blobs: blobs{ctx: ctx, client: c}, sent: &t.sent, renewed: time.Now()}
	packer, err := packfile.NewPacker(store)
	if err != nil {
		return "", err
	}
	defer packer.Close()
	for _, file := range unique {
		packer.Begin(file.Path)
		if err := cmp.Or(context.Cause(ctx), copyFile(io.MultiWriter(packer, meter), file)); err != nil {
			return "", fmt.Errorf("upload %s: %w", file.Path, command.Cause(err))
		}
	}
	p, err := packer.Finish()
	if err != nil {
		return "", fmt.Errorf("upload the input: %w", err)
	}
	p.Folders = folders
	return p.Save(store)
}

func checkUpload(ctx context.Context, c *client.Client, files int, size int64) error {
	me, err := c.Service.Whoami(ctx, &pb.WhoamiRequest{})
	const advice = "put it in S3, in HDFS or on the nodes' own disk (--remote-paths)"
	switch {
	case err != nil:
		return err
	case files > packfile.MaxFiles || size > packfile.MaxBytes:
		return fmt.Errorf("the input is %v in %s, and an upload is limited to %v in %d: %s",
			resource.Bytes(size), human.Count(files, "file"), resource.Bytes(packfile.MaxBytes), packfile.MaxFiles, advice)
	case size > me.StorageQuotaBytes:
		return fmt.Errorf("the input is %v, and your quota on the cluster is %v (limits.storage_per_user): %s",
			resource.Bytes(size), resource.Bytes(me.StorageQuotaBytes), advice)
	}
	return nil
}

// copyFile leaves out what was added to the file after it was listed.
func copyFile(to io.Writer, file mapreduce.InputFile) error {
	from, err := os.Open(file.Path)
	if err != nil {
		return err
	}
	defer from.Close()
	n, err := io.Copy(to, io.LimitReader(from, file.Size))
	if err == nil && n < file.Size {
		return errors.New("it has shrunk meanwhile")
	}
	return err
}

// download puts an application's output at target.Path, whole or not at all.
func (inv *invocation) download(ctx context.Context, c *client.Client, report *pb.ApplicationReport, target storage.Target) error {
	store := blobs{ctx: ctx, client: c, application: report.Id}
	p, err := packfile.Load(store, report.GetProgress().GetResult())
	if connect.CodeOf(err) == connect.CodeNotFound {
		return fmt.Errorf("the output of %s is gone: it was fetched before, or has expired (timeouts.unused_blob)", report.Id)
	} else if err != nil {
		return fmt.Errorf("download the output: %w", err)
	}
	target.Owner, target.Staging = "client", storage.Join(storage.Dir(target.Path), ".bobbin-staging-"+rand.Text()[:12])
	output := storage.TreeOutput(storage.Local{}, target)
	if _, err = output.Begin(); err == nil {
		store.meter = inv.startMeter("Downloading", len(p.Files), p.Size())
		err = p.Unpack(store, output)
		store.meter.stop()
	}
	if err = errors.Join(err, output.Clean()); err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("download the output: %w", err))
	}
	return nil
}

const releasePatience = 10 * time.Second

// release frees the user's quota, also after an interrupt.
func (inv *invocation) release(ctx context.Context, c *client.Client, request *pb.ReleaseBlobsRequest) {
	if request.ApplicationId == "" && len(request.Digests) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releasePatience)
	defer cancel()
	if _, err := c.Service.ReleaseBlobs(ctx, request); err != nil {
		inv.Console.Note("The job's files stay on the cluster until they expire: %v", err)
	}
}

// blobs is a cluster as a [packfile.Store].
type blobs struct {
	ctx         context.Context
	client      *client.Client
	application string
	meter       *meter // counts what is read, if set
}

func (b blobs) Put(blob *io.SectionReader) (string, error) {
	return b.client.Upload(b.ctx, blob, blob.Size())
}

func (b blobs) Get(digest string, offset int64) (io.ReadCloser, error) {
	body, err := b.client.OpenBlob(b.ctx, b.application, digest, offset)
	if err != nil || b.meter == nil {
		return body, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(body, b.meter), body}, nil
}

// An outbox remembers the blobs that it has sent.
type outbox struct {
	blobs
	sent    *[]string
	renewed time.Time
}

// renewEvery is well within the time after which a cluster would drop an unused
// blob to make room for the next.
const renewEvery = 20 * time.Second

func (o *outbox) Put(blob *io.SectionReader) (string, error) {
	if time.Since(o.renewed) > renewEvery {
		o.renewed = time.Now()
		for _, digest := range *o.sent {
			if err := o.client.TouchBlob(o.ctx, digest); err != nil {
				return "", err
			}
		}
	}
	digest, err := o.blobs.Put(blob)
	if digest != "" { // It may have arrived, even after an error.
		*o.sent = append(*o.sent, digest)
	}
	return digest, err
}

// A meter shows how far a transfer is: on a live line of a terminal, or else in a message now and then.
type meter struct {
	console     *render.Console
	title       string
	done, total int64
	next        time.Time
}

const (
	meterRedraw = 100 * time.Millisecond
	meterRepeat = 10 * time.Second
)

func (inv *invocation) startMeter(verb string, files int, size int64) *meter {
	inv.Console.Note("%s %s (%v).", verb, human.Count(files, "file"), resource.Bytes(size))
	return &meter{console: inv.Console, title: verb, total: size, next: time.Now().Add(time.Second)}
}

func (m *meter) Write(p []byte) (int, error) {
	m.done = min(m.done+int64(len(p)), m.total)
	if now := time.Now(); now.After(m.next) {
		line := fmt.Sprintf("%s: %d%% of %v", m.title, m.done*100/max(m.total, 1), resource.Bytes(m.total))
		if m.console.Size != nil {
			m.console.Show([]string{line})
			m.next = now.Add(meterRedraw)
		} else {
			m.console.Note("%s", line)
			m.next = now.Add(meterRepeat)
		}
	}
	return len(p), nil
}

func (m *meter) stop() { m.console.Settle(nil) }
