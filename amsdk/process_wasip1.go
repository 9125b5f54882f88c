package amsdk

import (
	"context"
)

// WASI has no signals, and Go's wait for one is a busy loop there.
func untilSignalled() (context.Context, context.CancelFunc) {
	return context.WithCancel(context.Background())
}

// A guest runs nowhere but in a container.
func attached() (*Container, error) { return nil, nil }
