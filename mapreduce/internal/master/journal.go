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
	// saveDelay gathers records into one write, and spares a short job any.
	saveDelay = 500 * time.Millisecond
)

func pageKey(number int) string { return fmt.Sprintf("journal/%04d", number) }

// A journal tells later masters what this one has got done. It is a stream of
// records, cut into pages that are saved in order, so what a later master reads is
// always a prefix: a state that the job really was in.
type journal struct {
	save func(ctx context.Context, key string, value []byte) error
	news chan struct{}

	mu   sync.Mutex
	page int          // the first that is not both full and saved
	tail bytes.Buffer // from the start of that page
}

// readJournal returns the whole records among saved pages.
func readJournal(saved map[string][]byte) (records []*mapreducev1.Record, stream []byte) {
	for number := 0; len(stream) == number*pageSize; number++ {
		stream = append(stream, saved[pageKey(number)]...)
	}
	for rest := bytes.NewReader(stream); ; {
		record, whole := &mapreducev1.Record{}, len(stream)-rest.Len()
		if protodelim.UnmarshalFrom(rest, record) != nil {
			return records, stream[:whole]
		}
		records = append(records, record)
	}
}

// openJournal continues after stream, and removes the saved pages beyond it.
func openJournal(ctx context.Context, save func(context.Context, string, []byte) error, saved map[string][]byte, stream []byte) (*journal, error) {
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

// add does not wait. A journal that is full takes no more.
func (j *journal) add(record *mapreducev1.Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.page >= maxPages {
		return
	}
	_, _ = protodelim.MarshalTo(&j.tail, record) // its text came in messages, and a buffer takes all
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
