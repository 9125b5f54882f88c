package containers

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// leftovers are what an earlier agent left of one application.
type leftovers struct {
	id         ids.Application
	dir        string
	record     *applicationRecord // nil if there is none; all else is then an orphan
	containers map[ids.Container]*containerRecord
	orphans    []string
}

// recover reads every record before it acts on any, so that a folder which it
// cannot understand is left as it was.
func (m *Manager) recover() error {
	if err := disk.MkdirTraversable(m.config.Dir); err != nil {
		return err
	}
	listing, err := os.ReadDir(m.config.Dir)
	if err != nil {
		return err
	}
	var all []leftovers
	for _, item := range listing {
		if id, err := ids.ParseApplication(item.Name()); err == nil {
			l, err := readLeftovers(id, filepath.Join(m.config.Dir, item.Name()))
			if err != nil {
				return err
			}
			all = append(all, l)
		}
	}
	for _, l := range all {
		if err := m.recoverApplication(l); err != nil {
			return err
		}
	}
	return nil
}

func readLeftovers(id ids.Application, dir string) (leftovers, error) {
	l := leftovers{id: id, dir: dir, containers: map[ids.Container]*containerRecord{}}
	record := new(applicationRecord)
	found, err := readRecord(filepath.Join(dir, applicationFile), record)
	if err != nil {
		return l, err
	} else if found {
		l.record = record
	}
	listing, err := os.ReadDir(dir)
	if err != nil {
		return l, err
	}
	known := map[string]bool{}
	for _, item := range listing {
		name, isRecord := strings.CutSuffix(item.Name(), recordSuffix)
		id, err := ids.ParseContainer(name)
		if err != nil || !isRecord || l.record == nil {
			continue
		}
		record := new(containerRecord)
		found, err := readRecord(filepath.Join(dir, item.Name()), record)
		if err != nil {
			return l, err
		}
		if record.Version == 1 {
			record.Launch, _ = os.ReadFile(filepath.Join(dir, name+launchSuffix)) // It is gone once the container has ended.
		}
		if found {
			known[name], l.containers[id] = true, record
		}
	}
	for _, item := range listing {
		if name, _, _ := strings.Cut(item.Name(), "."); strings.HasPrefix(name, "container_") && !known[name] {
			l.orphans = append(l.orphans, filepath.Join(dir, item.Name()))
		}
	}
	return l, nil
}

func (m *Manager) recoverApplication(l leftovers) error {
	if l.record == nil {
		l.orphans = append(l.orphans, l.dir)
	}
	for _, path := range l.orphans {
		m.removeOrWarn(path)
	}
	if l.record == nil {
		return nil
	}
	m.mu.Lock()
	app := m.application(l.id)
	app.saved, app.uid, app.policy = l.record, l.record.UID, policy{Policy: l.record.Policy.Message}
	app.user, app.forgotten = l.record.User, l.record.Forgotten
	for _, path := range l.record.Temporary {
		app.temporary[path] = true
	}
	for id := range l.containers {
		app.attempt = max(app.attempt, id.Attempt)
	}
	m.mu.Unlock()
	for id, record := range l.containers {
		if err := m.adopt(app, id, record); err != nil {
			return err
		}
	}
	app.recoverKept()
	return nil
}

// adopt carries on from wherever the container had got to.
func (m *Manager) adopt(app *application, id ids.Container, record *containerRecord) error {
	status := record.Status.Message
	if status == nil {
		status = &pb.ContainerStatus{}
	}
	m.mu.Lock()
	c := m.add(app, id, status)
	c.recovered = true
	if record.Stop != nil {
		c.requestStop(record.Stop)
	}
	m.mu.Unlock()
	if status.GetState() == pb.ContainerState_CONTAINER_STATE_ENDED {
		m.removeOrWarn(c.dir())
		return nil
	}

	running, agentDoor, err := m.config.Runtime.Adopt(c.dir())
	_, torn := errors.AsType[*json.SyntaxError](err) // The agent died while it wrote the sandbox's plan.
	if err != nil && !torn && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if agentDoor != nil {
		defer agentDoor.Close()
	}
	c.sandbox, c.launch = running, decodeLaunch(record.Launch)
	preparing := status.GetState() == pb.ContainerState_CONTAINER_STATE_LOCALIZING && record.Boot == bootID()
	if preparing && running != nil && neverStarted(running) {
		m.removeOrWarn(c.dir())
		c.sandbox = nil
	}
	var remaining []step
	switch {
	case c.launch != nil && c.sandbox == nil && preparing:
		remaining = steps
	case c.launch == nil, c.sandbox == nil:
		c.Stop(pb.ExitReason_EXIT_REASON_NODE_LOST, "its node restarted, and could not find it again")
	}
	if c.sandbox != nil {
		c.resume(record, agentDoor)
	}
	m.workers.Go(func() { c.run(remaining) })
	return nil
}

// neverStarted reports whether an agent died after it had made the sandbox, and
// before it had started its init.
func neverStarted(c *sandbox.Container) bool {
	c.Usage() // It returns once init has answered, or is known to be gone.
	select {
	case <-c.Done():
		exit, _ := c.Wait(context.Background())
		return lacksExitRecord(exit)
	default:
		return false
	}
}

// resume takes back what the agent's process held for a container that has started.
func (c *Container) resume(record *containerRecord, agentDoor *os.File) {
	c.adopted = true
	c.m.mu.Lock()
	c.reserve()
	c.devices = c.sandbox.Devices()
	c.m.mu.Unlock()
	if c.Status().GetState() != pb.ContainerState_CONTAINER_STATE_RUNNING {
		c.markRunning(timestamppb.Now())
	}
	for _, name := range record.Modules {
		if cache := c.m.config.Cache; cache != nil {
			// The entry may have been evicted while no agent held it. A payload that has loaded it runs on.
			if module, err := cache.Pin(name); err == nil {
				c.modules = append(c.modules, module)
			}
		}
	}
	if err := c.serveDoor(agentDoor); err != nil {
		c.Stop(pb.ExitReason_EXIT_REASON_NODE_LOST, err.Error())
	}
}

// decodeLaunch returns nil unless data is a whole launch.
func decodeLaunch(data []byte) *pb.Launch {
	launch := new(pb.Launch)
	if proto.Unmarshal(data, launch) != nil || protocol.CheckLaunch(launch) != nil {
		return nil
	}
	return launch
}

func (m *Manager) removeOrWarn(path string) {
	if err := RemoveOrphan(m.config.Runtime, path); err != nil {
		m.config.Log.Warn("could not remove what an earlier agent left", "path", path, "error", err)
	}
}

// RemoveOrphan removes path, and first kills the container whose folder it is, if any.
func RemoveOrphan(runtime *sandbox.Runtime, path string) error {
	c, agentDoor, err := runtime.Adopt(path)
	if err != nil {
		return tempdir.RemoveAll(path)
	}
	if agentDoor != nil {
		agentDoor.Close()
	}
	return c.Remove()
}
