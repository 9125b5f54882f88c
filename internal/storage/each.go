package storage

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each calls do for all items, several at a time, and starts no more after an error.
func Each[T any](items []T, do func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(16)
	for _, item := range items {
		if failed.Err() == nil {
			group.Go(func() error { return do(item) })
		}
	}
	return group.Wait()
}
