package rm

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// watchInterval is how often the files of certificates are read. Reading them, unlike waiting for
// events, also notices a link that is swapped, as certbot and Kubernetes do.
const watchInterval = 2 * time.Second

// A watcher loads files again and again. A load that fails leaves the earlier one in force.
type watcher struct {
	mu   sync.Mutex
	load func() error
}

func (w *watcher) reload() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.load()
}

// run reloads until ctx ends, and reports each fault once.
func (w *watcher) run(ctx context.Context, log *slog.Logger) {
	var reported string
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchInterval):
		}
		switch err := w.reload(); {
		case err == nil:
			reported = ""
		case err.Error() != reported:
			reported = err.Error()
			log.Error("the certificate in force stays", "error", err)
		}
	}
}

// watch calls load now, at intervals, and at each [Server.ReloadCertificates].
func (s *Server) watch(log *slog.Logger, load func() error) error {
	if err := load(); err != nil {
		return err
	}
	w := &watcher{load: load}
	s.watchers = append(s.watchers, w)
	s.workers.Go(func() { w.run(s.background, log) })
	return nil
}

// ReloadCertificates reads the files of certificates now. Faulty ones leave the earlier ones in force.
func (s *Server) ReloadCertificates() (err error) {
	for _, w := range s.watchers {
		err = errors.Join(err, w.reload())
	}
	return err
}
