package rm

import (
	"cmp"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/internal/archive"
	"github.com/bobbin-run/bobbin/rm/internal/service"
)

// History bounds what is kept of ended applications, beside limits.ended_applications.
// Their tasks and logs lie in the folder "history" among the blobs.
type History struct {
	// MaxAge is how long after its end an application is forgotten.
	MaxAge time.Duration `yaml:"max_age,omitempty"`
	// MaxSize bounds all tasks and logs. Those of the oldest applications go first; their reports stay.
	MaxSize resource.Bytes `yaml:"max_size,omitempty"`
	// Log bounds each stream of a container: of a longer one, the start and the end are kept.
	Log resource.Bytes `yaml:"log,omitempty"`
	// LogsPerApplication bounds an application's logs together. Further ones stay on their nodes only.
	LogsPerApplication resource.Bytes `yaml:"logs_per_application,omitempty"`
}

func (h History) withDefaults() History {
	h.MaxAge = cmp.Or(h.MaxAge, 30*24*time.Hour)
	h.MaxSize = cmp.Or(h.MaxSize, 10*resource.GiB)
	h.LogsPerApplication = cmp.Or(h.LogsPerApplication, min(resource.GiB, h.MaxSize/4))
	h.Log = cmp.Or(h.Log, min(16*resource.MiB, h.LogsPerApplication/4))
	return h
}

func (h History) validate() error {
	return cmp.Or(
		atLeast(h.MaxAge, time.Second, "max_age"),
		atLeast(h.MaxSize, max(resource.MiB, h.LogsPerApplication), "max_size"),
		atLeast(h.LogsPerApplication, max(64*resource.KiB, 4*h.Log), "logs_per_application"),
		atLeast(h.Log, resource.KiB, "log"),
	)
}

func (c *Config) history() service.History {
	return service.History{
		Limits: archive.Limits{Total: c.History.MaxSize, LogsPerApplication: c.History.LogsPerApplication},
		MaxAge: c.History.MaxAge,
	}
}
