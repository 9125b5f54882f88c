package service

import (
	"net/http"

	"github.com/bobbin-run/bobbin/rm/internal/backup"
)

// backup sends the state and the blobs. A zip ends with its index, so the
// receiver can tell one that was cut short.
func (s *Service) backup(w http.ResponseWriter, r *http.Request) error {
	s.record(callerOf(r.Context()), action(r), "", nil)
	w.Header().Set("Content-Type", "application/zip")
	if err := backup.Write(w, s.config.Store, s.config.Blobs, s.config.TempDir); err != nil {
		s.config.Log.Warn("could not send a backup", "error", err)
		panic(http.ErrAbortHandler)
	}
	return nil
}
