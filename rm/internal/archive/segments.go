package archive

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Short logs are gathered in memory, and stored many to an object: a segment. Its name has the
// lowest and the highest number of its containers, so a reader opens few.

const (
	segmentFormat = 1
	fullSegment   = 256 << 10
	maxGathered   = 64 << 20
	// MaxShortLog bounds the two streams of a log that [Archive.AddLog] takes.
	MaxShortLog = 16 << 10
)

// A ShortLog is the output of one container, and the node that sent it.
type ShortLog struct {
	*pb.ContainerLog
	Container ids.Container
	Node      string
}

func (l ShortLog) charge() int64 { return int64(proto.Size(l.ContainerLog)) }

// gathered holds the logs that are not stored yet.
type gathered struct {
	saving sync.Mutex

	mu    sync.Mutex
	logs  map[ids.Application][]ShortLog
	sizes map[ids.Application]int64
	total int64
}

func segmentFolder(id ids.Application) string { return id.String() + "/segments" }

// AddLog takes a log, for [Archive.SaveLogs] to store. It does no I/O. Routine is as in [Logs].
func (a *Archive) AddLog(log ShortLog, routine bool) error {
	g, app, size := &a.gathered, log.Container.Application, log.charge()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.total+size > maxGathered {
		return ErrFull
	}
	if err := a.reserve(app, size, routine); err != nil {
		return err
	}
	g.logs[app], g.sizes[app], g.total = append(g.logs[app], log), g.sizes[app]+size, g.total+size
	return nil
}

// Gathering lists the applications that have logs to store, and says of each whether they fill a segment.
func (a *Archive) Gathering() map[ids.Application]bool {
	g := &a.gathered
	g.mu.Lock()
	defer g.mu.Unlock()
	full := make(map[ids.Application]bool, len(g.sizes))
	for app := range maps.Keys(g.sizes) {
		full[app] = g.sizes[app] >= fullSegment
	}
	return full
}

// SaveLogs stores what has been gathered of an application. It returns the logs that it stored, also when it fails.
func (a *Archive) SaveLogs(ctx context.Context, app ids.Application) (stored []ShortLog, _ error) {
	g := &a.gathered
	g.saving.Lock()
	defer g.saving.Unlock()
	g.mu.Lock()
	logs := g.logs[app]
	g.mu.Unlock()
	for len(stored) < len(logs) {
		segment := &state.LogSegment{Format: segmentFormat}
		lowest, highest, size := int64(math.MaxInt64), int64(0), int64(0)
		for _, log := range logs[len(stored):] {
			if size >= fullSegment {
				break
			}
			segment.Logs, size = append(segment.Logs, log.ContainerLog), size+log.charge()
			lowest, highest = min(lowest, log.Container.Number), max(highest, log.Container.Number)
		}
		data, err := proto.Marshal(segment)
		if err == nil {
			name := fmt.Sprintf("%s/%d-%d-%s%s", segmentFolder(app), lowest, highest, rand.Text(), logSuffix)
			err = a.store.Put(ctx, name, bytes.NewReader(data))
		}
		if err != nil {
			return stored, err
		}
		a.account(app, charge(int64(len(data)))-size)
		g.drop(app, len(segment.Logs), size)
		stored = logs[:len(stored)+len(segment.Logs)]
	}
	return stored, nil
}

// drop forgets an application's oldest logs.
func (g *gathered) drop(app ids.Application, count int, size int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.logs[app], g.sizes[app], g.total = g.logs[app][count:], g.sizes[app]-size, g.total-size
	if len(g.logs[app]) == 0 {
		delete(g.logs, app)
		delete(g.sizes, app)
	}
}

// findShortLog fails with [fs.ErrNotExist] if the log is neither gathered nor in a segment.
func (a *Archive) findShortLog(ctx context.Context, id ids.Container) (*pb.ContainerLog, error) {
	g := &a.gathered
	g.mu.Lock()
	logs := g.logs[id.Application]
	g.mu.Unlock()
	if i := slices.IndexFunc(logs, func(l ShortLog) bool { return l.Container == id }); i >= 0 {
		return logs[i].ContainerLog, nil
	}
	var names []string
	err := a.store.List(ctx, segmentFolder(id.Application), func(name string, _ int64) error {
		var lowest, highest int64
		if n, _ := fmt.Sscanf(path.Base(name), "%d-%d-", &lowest, &highest); n == 2 && lowest <= id.Number && id.Number <= highest {
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		segment, err := a.readSegment(ctx, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A sweep may just have removed it.
			return nil, err
		}
		for _, log := range segment.GetLogs() {
			if log.ContainerId == id.String() {
				return log, nil
			}
		}
	}
	return nil, fs.ErrNotExist
}

func (a *Archive) readSegment(ctx context.Context, name string) (*state.LogSegment, error) {
	r, err := a.store.Get(ctx, name, 0, objects.ToEnd)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	segment := new(state.LogSegment)
	data, err := io.ReadAll(io.LimitReader(r, 2*fullSegment))
	if err == nil {
		err = proto.Unmarshal(data, segment)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return segment, checkFormat(name, segment.Format, segmentFormat)
}
