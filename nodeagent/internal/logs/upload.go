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
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// sentFile marks the logs that need not be sent again.
	sentFile = "handed-over"
	// uploadPause delays uploads, so that they do not slow a short application. It also spaces retries.
	uploadPause = time.Second
	sendTimeout = 5 * time.Minute

	// A log of up to shortLog bytes goes with a heartbeat, which takes up to offerSize of them.
	// It is uploaded after all if the ResourceManager has not settled it within settleWait.
	shortLog   = 16 << 10
	offerSize  = 128 << 10
	settleWait = 45 * time.Second
)

// An Uploader sends the logs of ended containers to the ResourceManager, so that
// they outlive the node. It does nothing until it has a limit.
type Uploader struct {
	store Store
	log   *slog.Logger
	limit atomic.Int64
	added chan struct{}

	mu        sync.Mutex
	due       map[ids.Container]time.Time // when to upload each log that waits
	unoffered []ids.Container
	byApp     map[ids.Application]int
}

// NewUploader returns an uploader for the logs in store.
func NewUploader(store Store, log *slog.Logger) *Uploader {
	return &Uploader{
		store: store,
		log:   log,
		added: make(chan struct{}, 1),
		byApp: map[ids.Application]int{},
		due:   map[ids.Container]time.Time{},
	}
}

// SetLimit says how many bytes of each stream are wanted.
func (u *Uploader) SetLimit(bytes int64) { u.limit.Store(bytes) }

// Add queues the logs of a container that has ended, unless they are empty: its status says so.
func (u *Uploader) Add(id ids.Container, sizes Sizes) {
	size, limit := sizes[0]+sizes[1], u.limit.Load()
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, queued := u.due[id]; queued || limit <= 0 || size == 0 {
		return
	}
	u.due[id] = time.Now()
	if size <= min(shortLog, limit) {
		u.due[id], u.unoffered = time.Now().Add(settleWait), append(u.unoffered, id)
	}
	u.byApp[id.Application]++
	select {
	case u.added <- struct{}{}:
	default:
	}
}

// Offer returns short logs for a heartbeat to carry, each once.
func (u *Uploader) Offer() (logs []*pb.ContainerLog) {
	for size := 0; size < offerSize; {
		u.mu.Lock()
		if len(u.unoffered) == 0 {
			u.mu.Unlock()
			break
		}
		id := u.unoffered[0]
		u.unoffered = u.unoffered[1:]
		u.mu.Unlock()
		stdout, outErr := readPage(filepath.Join(u.store.Dir(id), fileOf[streams[0]]), 0, shortLog)
		stderr, errErr := readPage(filepath.Join(u.store.Dir(id), fileOf[streams[1]]), 0, shortLog)
		if outErr == nil && errErr == nil && stdout.Size+stderr.Size > 0 {
			log := &pb.ContainerLog{ContainerId: id.String(), Stdout: stdout.Data, Stderr: stderr.Data}
			logs, size = append(logs, log), size+proto.Size(log)
		}
	}
	return logs
}

// Settle takes logs off the queue, and marks them so that no later agent sends them again.
func (u *Uploader) Settle(containers []string) {
	for _, name := range containers {
		id, _ := ids.ParseContainer(name)
		u.mu.Lock()
		_, queued := u.due[id]
		if queued {
			delete(u.due, id)
			u.byApp[id.Application]--
			if u.byApp[id.Application] == 0 {
				delete(u.byApp, id.Application)
			}
		}
		u.mu.Unlock()
		if queued {
			_ = os.WriteFile(filepath.Join(u.store.Dir(id), sentFile), nil, 0o600) // without it they are only sent again
		}
	}
}

// Waiting returns how many containers' logs are queued, and their applications.
func (u *Uploader) Waiting() (containers int, applications []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for id := range u.byApp {
		applications = append(applications, id.String())
	}
	return len(u.due), applications
}

// Run sends what an earlier agent left, and then what is added, until ctx ends.
func (u *Uploader) Run(ctx context.Context, manager connect.HTTPClient, live func(ids.Container) bool) {
	if u.limit.Load() > 0 {
		u.addLeftovers(live)
	}
	failing := false
	for {
		if waiting, _ := u.Waiting(); waiting == 0 {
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
		err := u.sendDue(ctx, manager, time.Now())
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
				u.Add(id, u.store.Sizes(id))
			}
		}
	}
}

// Flush sends all that is queued, up to the first transient failure. It must not overlap with Run.
func (u *Uploader) Flush(ctx context.Context, manager connect.HTTPClient) error {
	return u.sendDue(ctx, manager, time.Now().Add(settleWait))
}

func (u *Uploader) sendDue(ctx context.Context, manager connect.HTTPClient, by time.Time) error {
	for _, id := range u.dueBy(by) {
		err := u.send(ctx, manager, id)
		if ctx.Err() != nil || rpc.Transient(err) {
			return errors.Join(err, ctx.Err())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			u.log.Debug("logs stay on the node only", "container", id, "cause", rpc.Message(err))
		}
		u.Settle([]string{id.String()})
	}
	return nil
}

// dueBy lists the containers whose logs are to be uploaded by some time, the earliest first.
func (u *Uploader) dueBy(by time.Time) (due []ids.Container) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for id, at := range u.due {
		if !at.After(by) {
			due = append(due, id)
		}
	}
	slices.SortFunc(due, func(a, b ids.Container) int { return u.due[a].Compare(u.due[b]) })
	return due
}

func (u *Uploader) send(ctx context.Context, manager connect.HTTPClient, id ids.Container) error {
	var bodies [len(streams)]io.Reader
	sizes := u.store.Sizes(id)
	if sizes == (Sizes{}) {
		return fs.ErrNotExist // They have expired.
	}
	for i, stream := range streams {
		bodies[i] = http.NoBody
		if sizes[i] == 0 {
			continue
		}
		f, err := os.Open(filepath.Join(u.store.Dir(id), fileOf[stream]))
		if err != nil {
			return err
		}
		defer f.Close()
		bodies[i], sizes[i] = abridge(f, sizes[i], u.limit.Load())
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	url := fmt.Sprintf("%s/logs/%v?stdout=%d", rpc.ManagerURL, id, sizes[0])
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, io.MultiReader(bodies[:]...))
	if err != nil {
		return err
	}
	request.ContentLength = sizes[0] + sizes[1]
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
