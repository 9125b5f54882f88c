package runcmd

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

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
