//go:build !wasip1

package amsdk

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/bobbin-run/bobbin/amsdk/internal/link"
)

func untilSignalled() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
}

func defaultClient() (*http.Client, error) {
	application := os.Getenv("BOBBIN_ATTACH")
	if application == "" {
		return containerClient()
	}
	config, err := link.Load(os.Getenv("BOBBIN_CLUSTER"))
	if err != nil {
		return nil, fmt.Errorf("an unmanaged master needs a client file in BOBBIN_CLUSTER: %w", err)
	}
	cluster, err := link.New(config)
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: cluster.Attach(application)}, nil
}
