package core

import "github.com/bobbin-run/bobbin/rm/internal/scheduler"

// SetAside returns the room that is reserved for each application, by its id.
func (c *Core) SetAside() map[string]scheduler.SetAside { return c.scheduler.SetAside() }
