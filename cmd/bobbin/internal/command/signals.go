package command

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// ErrInterrupted is the cause of a context that SIGINT or SIGTERM has ended.
var ErrInterrupted = errors.New("interrupted")

// Interruptible returns a context that ends on SIGINT or SIGTERM.
func Interruptible() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signalled, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(signalled, func() { cancel(ErrInterrupted) })
	return ctx, stop
}

// OutliveTerminal is for commands with something to clean up. A closed pipe only
// fails their writes, and a closed terminal ends the returned context.
func OutliveTerminal(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
