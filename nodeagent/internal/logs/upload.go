package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

const (
	// sentFile marks the logs that need not be sent again.
	sentFile = "handed-over"
	// uploadPause delays uploads, so that they do not slow a short application. It also spaces retries.
	uploadPause = time.Second
	sendTimeout = 5 * time.Minute
)

// An Uploader sends the logs of ended containers to the ResourceManager, so that
// they outlive the node. It does nothing until it has a limit.
type Uploader struct {
	store Store
	log   *slog.Logger
	limit atomic.Int64
	added chan struct{}

	mu      sync.Mutex
	waiting []ids.Container
	byApp   map[ids.Application]int
}

// NewUploader returns an uploader for the logs in store.
func NewUploader(store Store, log *slog.Logger) *Uploader {
	return &Uploader{store: store, log: log, added: make(chan struct{}, 1), byApp: map[ids.Application]int{}}
}

// SetLimit says how many bytes of each stream are wanted.
func (u *Uploader) SetLimit(bytes int64) { u.limit.Store(bytes) }

// Add queues the logs of a container that has ended, unless they are empty: its status says so.
func (u *Uploader) Add(id ids.Container) {
	if u.limit.Load() <= 0 || len(u.store.Empty(id)) == len(streams) {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waiting = append(u.waiting, id)
	u.byApp[id.Application]++
	select {
	case u.added <- struct{}{}:
	default:
	}
}

// Waiting returns how many containers' logs are queued, and their applications.
func (u *Uploader) Waiting() (containers int, applications []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for id := range u.byApp {
		applications = append(applications, id.String())
	}
	return len(u.waiting), applications
}

// Run sends what an earlier agent left, and then what is added, until ctx ends.
func (u *Uploader) Run(ctx context.Context, manager connect.HTTPClient, live func(ids.Container) bool) {
	if u.limit.Load() > 0 {
		u.addLeftovers(live)
	}
	failing := false
	for {
		if !failing {
			select {
			case <-ctx.Done():
			case <-u.added:
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(uploadPause):
		}
		err := u.Flush(ctx, manager)
		if err != nil && !failing && ctx.Err() == nil {
			u.log.Warn("cannot send logs to the history; will go on trying", "error", rpc.Message(err))
		}
		failing = err != nil
	}
}

// addLeftovers passes over what it cannot read.
func (u *Uploader) addLeftovers(live func(ids.Container) bool) {
	dirs, _ := fs.Glob(os.DirFS(u.store.Root), "application_*/container_*")
	for _, dir := range dirs {
		if id, err := ids.ParseContainer(filepath.Base(dir)); err == nil && !live(id) {
			if _, err := os.Stat(filepath.Join(u.store.Dir(id), sentFile)); errors.Is(err, fs.ErrNotExist) {
				u.Add(id)
			}
		}
	}
}

// Flush sends all that is queued, up to the first transient failure. It must not overlap with Run.
func (u *Uploader) Flush(ctx context.Context, manager connect.HTTPClient) error {
	for {
		id, ok := u.first()
		if !ok {
			return nil
		}
		err := u.send(ctx, manager, id)
		if ctx.Err() != nil || rpc.Transient(err) {
			return errors.Join(err, ctx.Err())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			u.log.Debug("logs stay on the node only", "container", id, "cause", rpc.Message(err))
		}
		_ = os.WriteFile(filepath.Join(u.store.Dir(id), sentFile), nil, 0o600) // without it they are only sent again
		u.mu.Lock()
		u.waiting = u.waiting[1:]
		u.byApp[id.Application]--
		if u.byApp[id.Application] == 0 {
			delete(u.byApp, id.Application)
		}
		u.mu.Unlock()
	}
}

// first returns the container that has waited longest, and leaves it in the queue.
func (u *Uploader) first() (id ids.Container, ok bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.waiting) == 0 {
		return id, false
	}
	return u.waiting[0], true
}

func (u *Uploader) send(ctx context.Context, manager connect.HTTPClient, id ids.Container) error {
	var bodies [len(streams)]io.Reader
	var sizes [len(streams)]int64
	for i, stream := range streams {
		f, err := os.Open(filepath.Join(u.store.Dir(id), fileOf[stream]))
		if err != nil {
			return err
		}
		defer f.Close()
		size, err := f.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		bodies[i], sizes[i] = abridge(f, size, u.limit.Load())
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	url := fmt.Sprintf("%s/logs/%v?stdout=%d", rpc.ManagerURL, id, sizes[0])
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, io.MultiReader(bodies[:]...))
	if err != nil {
		return err
	}
	request.ContentLength = sizes[0] + sizes[1]
	if request.ContentLength == 0 {
		request.Body = http.NoBody
	}
	response, err := manager.Do(request)
	if err != nil {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	defer response.Body.Close()
	return rpc.ResponseError(response)
}

// abridge returns at most limit bytes of a log: its start, a note and its end.
func abridge(log io.ReaderAt, size, limit int64) (io.Reader, int64) {
	if size <= limit {
		return io.NewSectionReader(log, 0, size), size
	}
	const noteRoom = 128
	half := max(0, limit-noteRoom) / 2
	note := fmt.Sprintf("\n[bobbin: %d bytes left out of the history (history.log)]\n", size-2*half)
	head, tail := io.NewSectionReader(log, 0, half), io.NewSectionReader(log, size-half, half)
	return io.MultiReader(head, strings.NewReader(note), tail), 2*half + int64(len(note))
}
