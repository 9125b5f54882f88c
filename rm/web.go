package rm

import (
	"net/http"

	"github.com/bobbin-run/bobbin/rm/internal/service"
	"github.com/bobbin-run/bobbin/rm/internal/ui"
)

type (
	// A Framework turns the jobs that users describe into submissions.
	Framework = service.Framework
	// UserBlobs are those of the user for whom a [Framework] works.
	UserBlobs = service.UserBlobs
)

// PlanType is the type of an application that only plans a job. The web UI runs those to check its form, and does not list them.
const PlanType = ui.PlanType

// newUI returns the web UI, which calls whichever service is active.
func (s *Server) newUI(options Options) http.Handler {
	config := ui.Config{Log: options.Log, Active: func() ui.Manager {
		if active := s.active.Load(); active != nil && active.Leading() {
			return active
		}
		return nil
	}}
	if options.Framework != nil {
		config.Options = options.Framework.Options
	}
	return ui.New(config)
}
