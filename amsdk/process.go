//go:build !wasip1

package amsdk

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/bobbin-run/bobbin/amsdk/client"
)

func untilSignalled() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
}

func defaultClient() (*http.Client, error) {
	application := os.Getenv("BOBBIN_ATTACH")
	if application == "" {
		return containerClient()
	}
	config, err := client.Load(os.Getenv("BOBBIN_CLUSTER"))
	if err != nil {
		return nil, fmt.Errorf("an unmanaged master needs a client file in BOBBIN_CLUSTER: %w", err)
	}
	c, err := client.New(config)
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: c.Attach(application)}, nil
}
