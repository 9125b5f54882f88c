package containers

import (
	"maps"
	"os"
	"path/filepath"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// An occupant is a container that may have files on the node's disks. The manager's lock guards it.
type occupant struct {
	sandbox *sandbox.Container // nil until it has started
	scratch disk.Use           // as last measured
	evicted bool
}

// occupy is called with the manager's lock.
func (c *Container) occupy() {
	c.m.occupants[c] = &occupant{}
	for _, guard := range c.m.guards {
		signal(guard.wake)
	}
}

// noteScratch takes the latest figures of a container that has started.
func (c *Container) noteScratch() {
	size, files := c.sandbox.Scratch()
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	o := c.m.occupants[c]
	o.sandbox, o.scratch = c.sandbox, disk.Use{Size: size, Files: files}
}

// measureScratch has the container's init measure it, since only that sees deleted files.
func (c *Container) measureScratch(o occupant) (use disk.Use, fresh bool) {
	if o.sandbox == nil { // The agent is fetching its files.
		return disk.Measure(c.dir()), true
	}
	fresh = o.sandbox.MeasureScratch()
	select {
	case <-o.sandbox.Done(): // The agent may be packing its outputs.
		use = disk.Measure(c.dir())
		kept := disk.Measure(c.storeDir())
		return disk.Use{Size: use.Size + kept.Size, Files: use.Files + kept.Files}, true
	default:
		use.Size, use.Files = o.sandbox.Scratch()
		return use, fresh
	}
}

// vacate passes what the container has kept to its application.
func (c *Container) vacate() {
	kept := disk.Measure(c.storeDir())
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	delete(c.m.occupants, c)
	if kept.Files > 0 {
		c.app.kept[c.name] = kept
	}
}

// recoverKept measures what the application's ended containers have kept.
func (a *application) recoverKept() {
	listing, _ := os.ReadDir(a.storeDir()) // Most applications keep nothing.
	for _, item := range listing {
		if id, err := ids.ParseContainer(item.Name()); err == nil && !a.m.IsLive(id) {
			kept := disk.Measure(filepath.Join(a.storeDir(), item.Name()))
			a.m.mu.Lock()
			a.kept[item.Name()] = kept
			a.m.mu.Unlock()
		}
	}
}

// evict kills the container at once: in a grace period it would go on writing.
func (c *Container) evict(why string) {
	c.m.mu.Lock()
	o := c.m.occupants[c]
	if o == nil || o.evicted || c.m.live[c.id] == nil {
		c.m.mu.Unlock()
		return
	}
	o.evicted = true
	c.requestStop(newStop(pb.ExitReason_EXIT_REASON_FAILED,
		"over its share of scratch disk: "+why+"; write less, or reserve room with --disk"))
	running := o.sandbox
	c.m.mu.Unlock()
	if running != nil {
		running.Kill()
	}
	c.m.config.Log.Warn("stopped a container that is over its share of the disk", "container", c.name, "cause", why)
}

// evictKept removes what the application's ended containers have kept. It also stops
// its tasks here that reserved no room, which would keep more, and whose reports tell the user.
func (a *application) evictKept(why string) {
	a.m.mu.Lock()
	kept := maps.Clone(a.kept)
	var tasks []*Container
	for c := range a.m.occupants {
		if c.app == a && c != a.master && c.size.Disk == 0 {
			tasks = append(tasks, c)
		}
	}
	ending := a.gone != nil
	a.m.mu.Unlock()
	if ending {
		return
	}
	a.m.config.Log.Warn("removing the kept files of an application that is over its share of the disk", "application", a.id, "cause", why)
	for _, c := range tasks {
		c.evict(why + ", so the application's shuffle data there was removed")
	}
	for name := range kept {
		if err := tempdir.RemoveAll(filepath.Join(a.storeDir(), name)); err != nil {
			a.m.config.Log.Warn("could not remove kept files", "container", name, "error", err)
		}
		a.m.mu.Lock()
		delete(a.kept, name)
		a.m.mu.Unlock()
	}
}

func (m *Manager) evictLogs(user, why string) {
	m.config.Log.Warn("removing the older logs of a user who is over their share of the disk", "cause", why)
	if err := m.config.Sweeper.Halve(user, m.IsLive); err != nil {
		m.config.Log.Warn("could not remove logs", "error", err)
	}
}
