//go:build !wasip1

package amsdk

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func untilSignalled() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
}
