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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

const (
	// handedFile marks the logs that need not be sent again.
	handedFile = "handed-over"
	// courierPause keeps the sending out of a short application's way, and spaces retries.
	courierPause = time.Second
	sendTimeout  = 5 * time.Minute
)

// A Courier hands the logs of ended containers to the ResourceManager, so that
// they outlive the node. It does nothing until it has a limit.
type Courier struct {
	store Store
	log   *slog.Logger
	limit atomic.Int64
	added chan struct{}

	mu      sync.Mutex
	waiting []ids.Container
	byApp   map[ids.Application]int
}

// NewCourier returns a courier for the logs in store.
func NewCourier(store Store, log *slog.Logger) *Courier {
	return &Courier{store: store, log: log, added: make(chan struct{}, 1), byApp: map[ids.Application]int{}}
}

// SetLimit says how many bytes of each stream are wanted.
func (c *Courier) SetLimit(bytes int64) { c.limit.Store(bytes) }

// Add queues the logs of a container that has ended, unless they are empty: its status says so.
func (c *Courier) Add(id ids.Container) {
	if c.limit.Load() <= 0 || len(c.store.Empty(id)) == len(streams) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, id)
	c.byApp[id.Application]++
	select {
	case c.added <- struct{}{}:
	default:
	}
}

// Waiting returns how many containers' logs are queued, and their applications.
func (c *Courier) Waiting() (containers int, applications []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.byApp {
		applications = append(applications, id.String())
	}
	return len(c.waiting), applications
}

// Run sends what an earlier agent left, and then what is added, until ctx ends.
func (c *Courier) Run(ctx context.Context, manager connect.HTTPClient, live func(ids.Container) bool) {
	if c.limit.Load() > 0 {
		c.addLeftovers(live)
	}
	for failing := false; ; {
		if !failing {
			select {
			case <-ctx.Done():
			case <-c.added:
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(courierPause):
		}
		err := c.Flush(ctx, manager)
		if err != nil && !failing && ctx.Err() == nil {
			c.log.Warn("cannot hand logs to the history; will go on trying", "error", rpc.Message(err))
		}
		failing = err != nil
	}
}

// addLeftovers passes over what it cannot read.
func (c *Courier) addLeftovers(live func(ids.Container) bool) {
	dirs, _ := fs.Glob(os.DirFS(c.store.Root), "application_*/container_*")
	for _, dir := range dirs {
		if id, err := ids.ParseContainer(filepath.Base(dir)); err == nil && !live(id) {
			if _, err := os.Stat(filepath.Join(c.store.Dir(id), handedFile)); errors.Is(err, fs.ErrNotExist) {
				c.Add(id)
			}
		}
	}
}

// Flush sends all that is queued, up to the first failure that may pass. It must not overlap with Run.
func (c *Courier) Flush(ctx context.Context, manager connect.HTTPClient) error {
	for {
		c.mu.Lock()
		batch := slices.Clone(c.waiting[:min(len(c.waiting), 1)])
		c.mu.Unlock()
		if len(batch) == 0 {
			return nil
		}
		id := batch[0]
		err := c.send(ctx, manager, id)
		if ctx.Err() != nil || rpc.Transient(err) {
			return errors.Join(err, ctx.Err())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.log.Debug("logs stay on the node only", "container", id, "cause", rpc.Message(err))
		}
		_ = os.WriteFile(filepath.Join(c.store.Dir(id), handedFile), nil, 0o600) // without it they are only sent again
		c.mu.Lock()
		c.waiting = c.waiting[1:]
		c.byApp[id.Application]--
		if c.byApp[id.Application] == 0 {
			delete(c.byApp, id.Application)
		}
		c.mu.Unlock()
	}
}

func (c *Courier) send(ctx context.Context, manager connect.HTTPClient, id ids.Container) error {
	var bodies [len(streams)]io.Reader
	var sizes [len(streams)]int64
	for i, stream := range streams {
		f, err := os.Open(filepath.Join(c.store.Dir(id), fileOf[stream]))
		if err != nil {
			return err
		}
		defer f.Close()
		size, err := f.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		bodies[i], sizes[i] = abridge(f, size, c.limit.Load())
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
	return io.MultiReader(io.NewSectionReader(log, 0, half), strings.NewReader(note), io.NewSectionReader(log, size-half, half)), 2*half + int64(len(note))
}
