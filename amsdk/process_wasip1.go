package amsdk

import (
	"context"
	"net/http"
)

// WASI has no signals, and Go's wait for one is a busy loop there.
func untilSignalled() (context.Context, context.CancelFunc) {
	return context.WithCancel(context.Background())
}

// A guest runs nowhere but in a container.
func defaultClient() (*http.Client, error) { return containerClient() }
