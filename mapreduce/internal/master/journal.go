package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

const (
	pageSize = 16 << 10
	// maxPages leaves room for the committer's keys in what an application may save.
	maxPages = 1000
	// saveDelay gathers records into one write. A job that ends sooner saves nothing.
	saveDelay = 500 * time.Millisecond
)

// A saveFunc stores a value for later masters, or with nil removes it.
type saveFunc func(ctx context.Context, key string, value []byte) error

func pageKey(number int) string { return fmt.Sprintf("journal/%04d", number) }

// A journal tells later masters what this one has got done. It is a stream of
// records, cut into pages that are saved in order, so what a later master reads is
// always a prefix: a state that the job really was in.
type journal struct {
	save saveFunc
	news chan struct{} // signals that there are unsaved records

	mu   sync.Mutex
	page int          // the number of the first page that is not yet full and saved
	tail bytes.Buffer // the stream from the start of that page
}

// readJournal returns the complete records in the saved pages, and the bytes that hold them.
func readJournal(saved map[string][]byte) (records []*mapreducev1.Record, stream []byte) {
	for number := 0; len(stream) == number*pageSize; number++ {
		stream = append(stream, saved[pageKey(number)]...)
	}
	rest := bytes.NewReader(stream)
	for {
		start := len(stream) - rest.Len()
		record := &mapreducev1.Record{}
		if protodelim.UnmarshalFrom(rest, record) != nil {
			return records, stream[:start]
		}
		records = append(records, record)
	}
}

// openJournal continues after stream, and removes the saved pages beyond it.
func openJournal(ctx context.Context, save saveFunc, saved map[string][]byte, stream []byte) (*journal, error) {
	j := &journal{save: save, news: make(chan struct{}, 1), page: len(stream) / pageSize}
	j.tail.Write(stream[j.page*pageSize:])
	for number := len(saved); number > j.page; number-- {
		if saved[pageKey(number)] != nil {
			if err := save(ctx, pageKey(number), nil); err != nil {
				return nil, err
			}
		}
	}
	return j, nil
}

// add queues a record for saving, or drops it if the journal is full.
func (j *journal) add(record *mapreducev1.Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.page >= maxPages {
		return
	}
	_, _ = protodelim.MarshalTo(&j.tail, record) // It cannot fail: its strings came from valid messages.
	select {
	case j.news <- struct{}{}:
	default:
	}
}

// start saves records in the background, until stop is called.
func (j *journal) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { j.keep(ctx) })
	return func() {
		cancel()
		keeper.Wait()
	}
}

// keep saves records until ctx ends. A failure costs only reruns, if this master dies.
func (j *journal) keep(ctx context.Context) {
	var warn sync.Once
	for {
		select {
		case <-j.news:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(saveDelay):
		case <-ctx.Done():
			return
		}
		if err := j.flush(ctx); err != nil && ctx.Err() == nil {
			warn.Do(func() { slog.Warn("if this master dies, the next may run finished tasks again", "error", err) })
		}
	}
}

func (j *journal) flush(ctx context.Context) error {
	for j.page < maxPages {
		j.mu.Lock()
		page := bytes.Clone(j.tail.Bytes()[:min(j.tail.Len(), pageSize)])
		j.mu.Unlock()
		if err := j.save(ctx, pageKey(j.page), page); err != nil || len(page) < pageSize {
			return err
		}
		j.mu.Lock()
		j.page++
		j.tail.Next(pageSize)
		j.mu.Unlock()
	}
	return errors.New("its journal is full")
}
