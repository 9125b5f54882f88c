package cache

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/bobbin-run/bobbin/internal/retry"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
)

// lockPath locks what path names, without waiting. If that was renamed or
// removed before the lock was had, the error is disk.ErrLocked too.
func lockPath(path string, flag int, exclusive bool) (*os.File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err := disk.TryLock(f, exclusive); err != nil {
		f.Close()
		return nil, err
	}
	locked, err1 := f.Stat()
	named, err2 := os.Stat(path)
	if err1 != nil || err2 != nil || !os.SameFile(locked, named) {
		disk.Unlock(f)
		return nil, disk.ErrLocked
	}
	return f, nil
}

// awaitLock is lockPath that waits. A wait for a file lock cannot be cancelled, so it polls.
func awaitLock(ctx context.Context, path string, flag int, exclusive bool) (*os.File, error) {
	for range (retry.Backoff{First: time.Millisecond, Longest: 50 * time.Millisecond}).Tries(ctx) {
		if lock, err := lockPath(path, flag, exclusive); !errors.Is(err, disk.ErrLocked) {
			return lock, err
		}
	}
	return nil, context.Cause(ctx)
}

// lockName waits for the right to build name. Goroutines of this process take turns, and so need not poll.
func (c *Cache) lockName(ctx context.Context, name string) (unlock func(), err error) {
	leave, err := c.takeTurn(ctx, name)
	if err != nil {
		return nil, err
	}
	path := c.path(name + lockSuffix)
	lock, err := awaitLock(ctx, path, os.O_RDWR|os.O_CREATE, true)
	if err != nil {
		leave()
		return nil, err
	}
	return func() {
		_ = os.Remove(path) // Trim removes one that is left.
		disk.Unlock(lock)
		leave()
	}, nil
}

// takeTurn waits until no other goroutine of this process is building name.
func (c *Cache) takeTurn(ctx context.Context, name string) (leave func(), err error) {
	mine := make(chan struct{})
	for {
		c.mu.Lock()
		other, busy := c.building[name]
		if !busy {
			c.building[name] = mine
		}
		c.mu.Unlock()
		if !busy {
			break
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.building, name)
		delete(c.verified, name)
		close(mine)
	}, nil
}
