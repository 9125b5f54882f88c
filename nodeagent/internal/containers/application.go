package containers

import (
	"context"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
	"github.com/bobbin-run/bobbin/nodeagent/internal/files"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// policyLife is how long an operator's change may take to reach a node.
	policyLife    = 2 * time.Second
	policyTimeout = 3 * time.Second
	// policyPause follows a failure, so that a ResourceManager that hangs does not
	// hold up every file that is opened.
	policyPause = 15 * time.Second
)

// An application is held from its first container here until it is ordered finished.
type application struct {
	m   *Manager
	id  ids.Application
	dir string

	saving sync.Mutex
	saved  *applicationRecord // guarded by saving
	// refreshing is held by the one caller that asks for a newer policy.
	refreshing sync.Mutex
	failed     time.Time // when a refresh last failed; guarded by refreshing

	// The manager's lock guards the rest.
	containers map[ids.Container]*Container
	leases     map[string][]*Container // the first of each has its turn
	master     *Container              // the latest, perhaps ended
	attempt    int32                   // the highest that the node has heard of
	user       string                  // empty in the record of an older agent, until the next launch
	kept       map[string]disk.Use     // the files of its ended containers, by container
	uid        uint32                  // zero until a launch is accepted
	policy     policy
	temporary  map[string]bool
	remembered int    // len(containers) after the last search for old ones
	forgotten  serial // of the newest container that has been forgotten
	// gone is made when the removal of its files begins, and closed when that ends.
	gone chan struct{}
}

type policy struct {
	*pb.Policy
	asked time.Time
}

func (p policy) stale() bool { return time.Since(p.asked) > policyLife }

// application returns the application with that id, and adds it if the node does not hold it yet.
func (m *Manager) application(id ids.Application) *application {
	if m.apps[id] == nil {
		m.apps[id] = &application{
			m: m, id: id, dir: filepath.Join(m.config.Dir, id.String()),
			containers: map[ids.Container]*Container{}, leases: map[string][]*Container{},
			temporary: map[string]bool{}, kept: map[string]disk.Use{},
		}
	}
	return m.apps[id]
}

func (a *application) storeDir() string { return filepath.Join(a.dir, "store") }

// OpenStore opens the files that an application's containers have kept on this node.
func (m *Manager) OpenStore(id ids.Application) (*os.Root, error) {
	m.mu.Lock()
	app := m.apps[id]
	m.mu.Unlock()
	if app != nil {
		if store, err := os.OpenRoot(app.storeDir()); !errors.Is(err, os.ErrNotExist) {
			return store, err
		}
	}
	return nil, rpc.Errorf(connect.CodeNotFound, "node %s holds no files of %v", m.config.Node, id)
}

// admitAttempt refuses an attempt that a later one has replaced, and else remembers it.
func (a *application) admitAttempt(attempt int32) error {
	if attempt < a.attempt {
		return rpc.Errorf(connect.CodePermissionDenied, "attempt %d of %v has been superseded by attempt %d", attempt, a.id, a.attempt)
	}
	a.attempt = attempt
	return nil
}

// addLaunch records a launch's temporary paths and policy, and gives the application its uid if it has none.
func (a *application) addLaunch(p policy, grants []*pb.PathGrant) (err error) {
	temporary := maps.Clone(a.temporary)
	for _, grant := range grants {
		if grant.GetTemporary() {
			temporary[grant.GetPath()] = true
		}
	}
	if len(temporary) > maxTemporary {
		return rpc.Errorf(connect.CodeResourceExhausted, "an application may have at most %d temporary paths on a node", maxTemporary)
	}
	if a.uid == 0 {
		if a.uid, err = a.m.freeUID(a.id); err != nil {
			return err
		}
	}
	a.temporary = temporary
	if p.asked.After(a.policy.asked) {
		a.policy = p
	}
	return nil
}

// freeUID starts its search at a hash, so that agents which share a host and a
// range seldom give one uid to two applications.
func (m *Manager) freeUID(id ids.Application) (uint32, error) {
	taken := map[uint32]bool{}
	for _, app := range m.apps {
		taken[app.uid] = true
	}
	start := crc32.ChecksumIEEE([]byte(id.String())) % m.config.UIDs
	for i := range m.config.UIDs {
		if uid := m.config.FirstUID + (start+i)%m.config.UIDs; !taken[uid] {
			return uid, nil
		}
	}
	return 0, rpc.Errorf(connect.CodeResourceExhausted,
		"node %s holds as many applications as it has user ids; raise uids.count", m.config.Node)
}

func (m *Manager) fetchPolicy(ctx context.Context, id ids.Application) (policy, error) {
	ctx, cancel := context.WithTimeout(ctx, policyTimeout)
	defer cancel()
	asked := time.Now()
	response, err := m.config.Tracker.GetPolicy(ctx, &pb.GetPolicyRequest{ApplicationId: id.String()})
	if err == nil {
		return policy{response.GetPolicy(), asked}, nil
	}
	code := connect.CodeFailedPrecondition
	if rpc.Transient(err) || connect.CodeOf(err) == connect.CodeAborted {
		code = connect.CodeUnavailable
	}
	return policy{}, rpc.Errorf(code, "node %s cannot learn what %v may do: %s", m.config.Node, id, rpc.Message(err))
}

// currentPolicy is for running containers, which carry on under the last policy
// while the ResourceManager is away.
func (a *application) currentPolicy() *pb.Policy {
	a.refreshing.Lock()
	defer a.refreshing.Unlock()
	a.m.mu.Lock()
	p := a.policy
	a.m.mu.Unlock()
	if !p.stale() || time.Since(a.failed) < policyPause {
		return p.Policy
	}
	fresh, err := a.m.fetchPolicy(a.m.attached, a.id)
	if err != nil {
		a.failed = time.Now()
		return p.Policy
	}
	a.m.mu.Lock()
	a.policy = fresh
	a.m.mu.Unlock()
	if err := a.save(); err != nil {
		a.m.config.Log.Warn("could not record a policy", "application", a.id, "error", err)
	}
	return fresh.Policy
}

// save writes the application's record, if that has changed.
func (a *application) save() error {
	a.saving.Lock()
	defer a.saving.Unlock()
	a.m.mu.Lock()
	record := &applicationRecord{
		Version: formatVersion, UID: a.uid, Policy: stored[*pb.Policy]{a.policy.Policy}, Temporary: slices.Sorted(maps.Keys(a.temporary)),
		Forgotten: a.forgotten, User: a.user,
	}
	a.m.mu.Unlock()
	if a.saved != nil && a.saved.equal(record) {
		return nil
	}
	if err := disk.MkdirTraversable(a.dir); err != nil {
		return err
	}
	if record.User != "" {
		if err := a.m.config.Logs.SetUser(a.id, record.User); err != nil {
			return err
		}
	}
	err := writeRecord(filepath.Join(a.dir, applicationFile), record)
	if err == nil {
		a.saved = record
	}
	return err
}

// finish stops an application's containers, and removes its files once they have ended.
func (m *Manager) finish(app *application, why *stop, withTemporary bool) {
	if app.gone != nil {
		return
	}
	app.gone = make(chan struct{})
	containers := slices.Collect(maps.Values(app.containers))
	for _, c := range containers {
		c.requestStop(why)
	}
	signal(m.changed)
	m.workers.Go(func() {
		defer close(app.gone)
		for _, c := range containers {
			<-c.done
		}
		if slices.ContainsFunc(containers, func(c *Container) bool { return c.detached }) {
			return // The next agent is given the same order.
		}
		if err := app.removeFiles(withTemporary); err != nil {
			m.config.Log.Warn("could not remove all of an application's files", "application", app.id, "error", err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.apps, app.id)
	})
}

// removeFiles removes temporary paths with no more rights than the application last had.
func (a *application) removeFiles(withTemporary bool) (err error) {
	a.m.mu.Lock()
	last, temporary := a.policy.Policy, a.temporary
	a.m.mu.Unlock()
	if withTemporary {
		for path := range temporary {
			view := files.NewView([]*pb.PathGrant{{Path: path, Write: true}}, func() *pb.Policy { return last }, a.m.config.Private, "")
			if failure := view.RemoveAll(path); failure != nil {
				err = errors.Join(err, &os.PathError{Op: "remove", Path: path, Err: failure})
			}
		}
	}
	return errors.Join(err, tempdir.RemoveAll(a.dir))
}
