package rm

import (
	"net/http"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/rm/internal/service"
	"github.com/bobbin-run/bobbin/rm/internal/ui"
)

type (
	// A Framework turns the jobs that users describe into submissions.
	Framework = service.Framework
	// UserBlobs are those of the user for whom a [Framework] works.
	UserBlobs = service.UserBlobs
)

// A Job is what a user asks for on the web UI's page that runs a bundle.
type Job = ui.Job

// newUI returns the web UI, which calls whichever service is active.
func (s *Server) newUI(options Options) http.Handler {
	gate := func(w http.ResponseWriter, r *http.Request) {
		if active := s.active.Load(); active != nil && active.Leading() {
			active.ServeHTTP(w, r)
		} else {
			rpc.WriteError(w, r,
				rpc.Errorf(connect.CodeUnavailable, "this ResourceManager has become a standby; reload the page"))
		}
	}
	return ui.New(ui.Config{Gate: http.HandlerFunc(gate), Prepare: options.PrepareJob, Log: options.Log})
}
