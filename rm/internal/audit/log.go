// Package audit keeps the record of who did what. It does not know what is worth recording.
//
// The cluster has one log, in its state. An entry does not wait for a commit: it goes to the
// ResourceManager's own files at once, and into the state with the next commit that is made anyway,
// or within a second. Whenever a ResourceManager takes over, it adds what its files hold and the
// state never got. That covers a crash, and the files of versions that had only files.
package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const (
	entryPrefix = "audit/"
	// Under progressPrefix is, for each ResourceManager, the time up to which its files are in the state.
	progressPrefix = "audit-progress/"

	flushDelay = time.Second
	// maxJoined is how many writes may join another commit. More would split it in two on etcd.
	maxJoined = 20
)

// Config is what a Log is made from.
type Config struct {
	Files *Files
	// Name tells this ResourceManager's files from those of the others.
	Name string
	// Limit bounds the bytes of the log in the state.
	Limit int64
}

// A Log is the cluster's log, while one ResourceManager is active. It is safe for concurrent use.
type Log struct {
	config Config
	store  state.Store

	loaded  chan struct{} // closed once the entries of the store and of the files are in kept
	loadErr error

	// storing is held during a commit of the log's writes, which keeps them in order.
	storing sync.Mutex

	mu       sync.Mutex
	kept     shares
	unsaved  map[string]proto.Message // by key; nil removes the record
	latest   time.Time                // of the newest entry from this ResourceManager
	caughtUp bool                     // all that the files hold is stored, or in unsaved
}

// New returns the log in a store. It takes entries at once, and can be read once [Log.Run] has loaded it.
func New(config Config, store state.Store) *Log {
	return &Log{
		config: config, store: store, loaded: make(chan struct{}),
		kept: shares{byOwner: map[owner]*share{}}, unsaved: map[string]proto.Message{},
	}
}

// Run loads the log, and then stores what no other commit has carried, until ctx ends.
func (l *Log) Run(ctx context.Context, log *slog.Logger) {
	l.loadErr = l.load(ctx)
	close(l.loaded)
	if l.loadErr != nil && ctx.Err() == nil {
		log.Error("cannot read the audit log", "error", l.loadErr)
	}
	for failing := false; ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-time.After(flushDelay):
		}
		err := l.Flush()
		if err != nil && !failing {
			log.Error("cannot store the audit log; this ResourceManager's files have the entries meanwhile", "error", err)
		}
		failing = err != nil
	}
}

func (l *Log) load(ctx context.Context) error {
	err := l.store.Scan(entryPrefix, func(key string, value []byte) error {
		var stored pb.AuditEntry
		if err := proto.Unmarshal(value, &stored); err != nil {
			return fmt.Errorf("the record %q is damaged: %w", key, err)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.kept.add(entryOf(&stored))
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	var progress timestamppb.Timestamp
	if err := l.store.Get(l.progressKey(), &progress); err != nil && !errors.Is(err, state.ErrNotFound) {
		return err
	}
	err = l.config.Files.replay(progress.AsTime(), func(e Entry) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.add(e.clipped())
		return ctx.Err()
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.caughtUp = err == nil
	return err
}

func (l *Log) progressKey() string { return progressPrefix + l.config.Name }

// Record adds an entry, and gives it the present time. An error is about the files only.
func (l *Log) Record(e Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Time = time.Now().UTC()
	// Entries are ordered by time, so those within one tick of the clock must differ.
	if ahead := l.latest.Sub(e.Time); ahead >= 0 && ahead < time.Millisecond {
		e.Time = l.latest.Add(time.Nanosecond)
	}
	e = e.clipped()
	l.add(e)
	return l.config.Files.append(e)
}

// RecordStopped adds an entry to the log of a cluster in which no ResourceManager is active.
func RecordStopped(store state.Store, e Entry) error {
	e.Time = time.Now().UTC()
	e = e.clipped()
	return store.Commit(state.Write{Key: e.key(), Value: e.message()})
}

// add needs l.mu.
func (l *Log) add(e Entry) {
	if e.Time.After(l.latest) {
		l.latest = e.Time
	}
	if l.kept.add(e) {
		l.unsaved[e.key()] = e.message()
	}
	for l.kept.size > l.config.Limit {
		key := l.kept.evict().key()
		if l.unsaved[key] != nil {
			delete(l.unsaved, key)
		} else {
			l.unsaved[key] = nil
		}
	}
}

// Read returns the last n entries that pass the filter, oldest first.
func (l *Log) Read(ctx context.Context, filter *pb.ReadAuditRequest, n int) (entries []*pb.AuditEntry, err error) {
	select {
	case <-l.loaded:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.loadErr != nil {
		return nil, fmt.Errorf("read the audit log: %w", l.loadErr)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.kept.latest(n, func(e *Entry) bool { return e.matches(filter) }) {
		entries = append(entries, e.message())
	}
	return entries, nil
}

// Flush returns once the entries so far are in the store.
func (l *Log) Flush() error {
	l.storing.Lock()
	defer l.storing.Unlock()
	return l.commit(nil, l.takeUnsaved(math.MaxInt))
}

// takeUnsaved returns the writes that bring the store up to date, unless there are more than limit.
func (l *Log) takeUnsaved(limit int) (writes []state.Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unsaved) == 0 || len(l.unsaved) > limit {
		return nil
	}
	for key, value := range l.unsaved {
		writes = append(writes, state.Write{Key: key, Value: value})
	}
	l.unsaved = map[string]proto.Message{}
	if l.caughtUp { // last, since a commit that fails may have made its first writes
		writes = append(writes, state.Write{Key: l.progressKey(), Value: timestamppb.New(l.latest)})
	}
	return writes
}

// commit needs l.storing. If it fails, the log's own writes wait for the next one.
func (l *Log) commit(others, own []state.Write) error {
	if len(others)+len(own) == 0 {
		return nil
	}
	err := l.store.Commit(slices.Concat(others, own)...)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, w := range own {
			if _, evicted := l.unsaved[w.Key]; !evicted && w.Key != l.progressKey() {
				l.unsaved[w.Key] = w.Value
			}
		}
	}
	return err
}

// Store returns the log's store, changed so that each commit also carries the log's latest entries.
func (l *Log) Store() state.Store { return carrier{l.store, l} }

type carrier struct {
	state.Store
	log *Log
}

func (c carrier) Commit(writes ...state.Write) error {
	if !c.log.storing.TryLock() { // nobody waits for the log
		return c.Store.Commit(writes...)
	}
	defer c.log.storing.Unlock()
	return c.log.commit(writes, c.log.takeUnsaved(maxJoined))
}
